package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/internal/score"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes/quantize"
)

// Layers are compared on a few samples, and on the start of a language model's.
const (
	layerSamples = 4
	layerTokens  = 128
)

// Layer compares one tensor of the tested model with the reference's of the same name. It stands
// for all the nodes since the last such tensors.
type Layer struct {
	Name    string   `json:"name"` // of the first source node
	Tensor  string   `json:"tensor"`
	Op      string   `json:"op"`
	Sources []string `json:"sources"`
	// Cosine and SQNR include the errors of earlier layers.
	Cosine float64 `json:"cosine"`
	SQNR   float64 `json:"sqnr_db"`
	// OwnSQNR is measured with the reference's tensors as the layer's inputs. For a
	// concatenation it is that of the worst operand.
	OwnSQNR float64 `json:"own_sqnr_db"`
	// The rest is set if the layer's own error is more than its number formats explain.
	Cause  Cause  `json:"cause,omitempty"`
	Detail string `json:"detail,omitempty"`
	Remedy string `json:"remedy,omitempty"`
}

// probe gathers what is measured of one of the tested model's tensors.
type probe struct {
	value            *ir.Value
	matched          bool // with a tensor of the reference
	accumulated, own score.Signal
	operands         []score.Signal // of a concatenation
	evidence
}

// tracer runs both models on a sample while it watches their tensors. The tested model runs
// twice: as it is, for the accumulated errors; and with each tensor overwritten by the
// reference's as soon as it is measured, so that what is measured next is a layer's own error.
type tracer struct {
	Options
	testedBases, referenceBases map[string]quantize.Basis

	padding  *quantize.Padding
	watching bool
	isolated bool
	want     map[string]recording // the reference's tensors, as the source has them
	// latest holds the tested model's tensors that a Convert is yet to read.
	latest    map[*ir.Value][]float32
	converted map[*ir.Value]bool
	probes    map[*ir.Value]*probe
}

type recording struct {
	shape  []int
	values []float32
}

func compareLayers(ctx context.Context, o Options) (_ []Layer, err error) {
	t := &tracer{Options: o, latest: map[*ir.Value][]float32{}, converted: map[*ir.Value]bool{}, probes: map[*ir.Value]*probe{}}
	if _, t.testedBases, err = quantize.ReportOf(o.Tested); err != nil {
		return nil, err
	}
	if _, t.referenceBases, err = quantize.ReportOf(o.Reference); err != nil {
		return nil, err
	}
	for _, e := range slices.Concat(o.Tested.Entries, o.Reference.Entries) {
		quantize.NameValues(e.Graph)
		for _, n := range e.Graph.Nodes {
			if n.Op.Name() == (op.Convert{}).Name() {
				t.converted[n.In[0]] = true
			}
		}
	}
	reference, err := o.Native(t.record)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, reference.Close()) }()
	tested, err := o.Native(t.compare)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, tested.Close()) }()
	if err := t.trace(ctx, pair{newSide(o.Tested, tested), newSide(o.Reference, reference)}); err != nil {
		return nil, err
	}
	return t.layers(), nil
}

func (t *tracer) trace(ctx context.Context, p pair) error {
	count := min(layerSamples, t.Data.Len())
	if t.Tested.Language != nil {
		count = 1
	}
	defer t.Progress("Comparing layers", 1, 1)
	for i := range count {
		t.Progress("Comparing layers", int64(i), int64(count))
		s, err := t.Data.Sample(ctx, i*t.Data.Len()/count)
		if err != nil {
			return err
		}
		t.want, t.padding = map[string]recording{}, s.Padding
		for run, side := range []*side{p.reference, p.tested, p.tested} {
			t.isolated = run == 2
			if err := t.run(ctx, side, s); err != nil {
				return fmt.Errorf("%s: %w", s.Name, err)
			}
		}
	}
	return nil
}

// run watches one step. A language model's first tokens go unwatched: their huge activations
// would drown those of all others.
func (t *tracer) run(ctx context.Context, s *side, sample quantize.Sample) error {
	if t.watching = s.model.Language == nil; t.watching {
		for _, e := range s.model.Entries {
			for i, v := range e.Graph.Inputs {
				t.keep(v, numbers(sample.Inputs[i]))
			}
		}
		_, err := s.run(ctx, sample.Inputs)
		return err
	}
	if len(sample.Tokens) <= model.FirstPositions {
		return nil
	}
	session, err := s.session()
	if err == nil {
		_, err = session.Feed(ctx, sample.Tokens[:model.FirstPositions])
	}
	if err == nil {
		t.watching = true
		rows := min(layerTokens, t.Tested.Language.Chunk, t.Reference.Language.Chunk, len(sample.Tokens)-model.FirstPositions)
		_, err = session.Feed(ctx, sample.Tokens[model.FirstPositions:][:rows])
	}
	return err
}

func holdsReals(v *ir.Value, t *ir.Tensor) bool {
	return v.Plain().DType.IsFloat() && t.Items == nil && t.Len() > 0
}

func (t *tracer) record(v *ir.Value, tensor *ir.Tensor) {
	if basis := t.referenceBases[v.Name]; t.watching && holdsReals(v, tensor) && !basis.Hidden {
		r := recording{slices.Clone(tensor.Shape), numbers(tensor)}
		basis.ToSource(r.values, r.shape)
		t.want[v.Name] = r
	}
}

func (t *tracer) keep(v *ir.Value, values []float32) {
	if t.converted[v] {
		t.latest[v] = values
	}
}

// counterpart returns the reference's tensor for v. The tested one may have more rows, if it
// is padded to a fixed size.
func (t *tracer) counterpart(v *ir.Value, shape []int) (recording, bool) {
	r, ok := t.want[v.Name]
	padded := ok && t.Tested.Language != nil && len(shape) == 2 && len(r.shape) == 2 && shape[1] == r.shape[1] && shape[0] > r.shape[0]
	_, isConvert := ir.DefinedBy[op.Convert](v)
	return r, ok && !t.testedBases[v.Name].Hidden && (padded || slices.Equal(shape, r.shape)) && (!isConvert || v.Quant == nil || t.Tested.Language == nil)
}

func (t *tracer) compare(v *ir.Value, tensor *ir.Tensor) {
	if !t.watching || !holdsReals(v, tensor) {
		return
	}
	if t.probes[v] == nil {
		t.probes[v] = &probe{value: v}
	}
	p, got, basis := t.probes[v], numbers(tensor), t.testedBases[v.Name]
	want, matched := t.counterpart(v, tensor.Shape)
	if !matched {
		if _, converts := ir.DefinedBy[op.Convert](v); converts && t.isolated && len(t.latest[v.Def.In[0]]) == len(got) {
			p.weigh(v, recording{tensor.Shape, t.latest[v.Def.In[0]]}, t.padding)
		} else if t.isolated {
			p.countAtTop(v, got)
		}
		t.keep(v, got)
		return
	}
	p.matched, got = true, got[:len(want.values)]
	basis.ToSource(got, want.shape)
	signal := &p.accumulated
	if t.isolated {
		signal = &p.own
		p.compareOperands(want, got)
		ideal := recording{want.shape, slices.Clone(want.values)}
		basis.FromSource(ideal.values, ideal.shape)
		p.weigh(v, ideal, t.padding)
		overwrite(tensor, v.Type, ideal.values)
		t.keep(v, numbers(tensor))
	}
	t.padding.Spans(want.shape, func(from, to int) { signal.Add(want.values[from:to], got[from:to]) })
}

// compareOperands measures each part of a concatenation by itself: a small one can be lost
// altogether while the whole still looks exact.
func (p *probe) compareOperands(want recording, got []float32) {
	concat, ok := ir.DefinedBy[op.Concat](p.value)
	axis, err := ir.Axis(concat.Axis, len(want.shape))
	if !ok || err != nil || slices.ContainsFunc(p.value.Def.In, func(v *ir.Value) bool { return !v.Dim(axis).Known() }) {
		return
	}
	if p.operands == nil {
		p.operands = make([]score.Signal, len(p.value.Def.In))
	}
	inner, whole := ir.Count(want.shape[axis+1:]), ir.Count(want.shape[axis:])
	for start := 0; start < len(got); start += whole {
		at := start
		for i, operand := range p.value.Def.In {
			end := min(at+operand.Dim(axis).Size*inner, start+whole)
			p.operands[i].Add(want.values[at:end], got[at:end])
			at = end
		}
	}
}

// layers lists the matched tensors of the first entry that ran.
func (t *tracer) layers() []Layer {
	var spans []span
	for _, e := range t.Tested.Entries {
		for i, n := range e.Graph.Nodes {
			for _, v := range n.Out {
				if p := t.probes[v]; p != nil && p.matched {
					spans = append(spans, t.spanOf(e, i, p))
				}
			}
		}
		if spans != nil {
			break
		}
	}
	return diagnose(spans)
}

// span is a matched tensor with the nodes that lead to it from other matched ones.
type span struct {
	*probe
	nodes []*ir.Node // in order
	// around holds the probes of all that those nodes read and make.
	around []*probe
	onHTP  bool
}

func (t *tracer) spanOf(e *model.Entry, index int, p *probe) span {
	s := span{probe: p, around: []*probe{p}, onHTP: isOnHTP(e, index)}
	seen := map[*ir.Node]bool{}
	var visit func(n *ir.Node)
	visit = func(n *ir.Node) {
		seen[n] = true
		for _, v := range n.In {
			if before := t.probes[v]; before != nil {
				if s.around = append(s.around, before); !before.matched && !seen[v.Def] {
					visit(v.Def)
				}
			}
		}
		s.nodes = append(s.nodes, n)
	}
	visit(p.value.Def)
	return s
}

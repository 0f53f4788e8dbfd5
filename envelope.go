package seam

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/internal/system/memory"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/passes/numerics"
	"github.com/seam/seam/passes/probe"
	quantizer "github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/runtime/engine"
)

const (
	// probedCopies is how many times over an entry's weights are in memory while it runs beside its float graph.
	probedCopies = 5
	// heldWeightBytes is the size up to which a constant remembers its contents anyway.
	heldWeightBytes = 64 << 10
	// heldSampleBytes bounds the calibration samples that are decoded only once.
	heldSampleBytes = 128 << 20
	// A language model is surveyed on this many tokens of the built-in text, or on this many of the user's windows.
	surveyedTokens, surveyedWindows = 128, 16
)

func openNative(e *model.Entry, observe func(*ir.Value, *ir.Tensor)) (model.Runner, func(), error) {
	native, err := engine.New(engine.Options{Observe: observe})
	if err != nil {
		return nil, nil, err
	}
	runner, err := native.Load(e)
	if err != nil {
		return nil, nil, errors.Join(err, native.Close())
	}
	return runner, func() { _ = native.Close() }, nil
}

// holdWeights makes each of a model's weights once, where probing is going to load them several times.
func holdWeights(m *model.Model, o *Options) {
	graphs, bytes := slices.Collect(maps.Values(o.Quantization.calibration.Floats)), 0
	for _, e := range m.Entries {
		graphs, bytes = append(graphs, e.Graph), max(bytes, e.WeightBytes())
	}
	if (!o.Target.FP16 && len(graphs) == len(m.Entries)) || memory.Need("probing", probedCopies*bytes) != nil {
		return
	}
	held := map[*ir.Constant]*ir.Value{}
	for _, g := range graphs {
		g.Walk(func(g *ir.Graph) {
			for _, n := range g.Nodes {
				for i, v := range n.In {
					if v.IsConst() && v.Bytes() > heldWeightBytes {
						if held[v.Const] == nil {
							held[v.Const] = loadedOnce(v)
						}
						n.In[i] = held[v.Const]
					}
				}
			}
		})
	}
}

func loadedOnce(v *ir.Value) *ir.Value {
	return ir.ConstValue(v.Name, ir.LazyConstant(v.Type, sync.OnceValues(func() ([]byte, error) {
		t, err := v.Const.Load()
		if err != nil {
			return nil, err
		}
		return t.Data, nil
	})))
}

// examine gives the entries of a placed model their envelopes, unless it has to add to kept. source is the model before
// it was narrowed and placed.
func examine(ctx context.Context, placed, source *model.Model, o *Options, narrowed []numerics.Narrowed, kept numerics.Kept, last bool,
) (notes []model.Note, settled bool, err error) {
	c := o.Quantization.calibration
	for i, e := range placed.Entries {
		s := probe.Subject{Entry: e, Unplaced: source.Entries[i].Graph, Narrowed: narrowed[i], Kept: kept, Last: last, Engine: openNative}
		if s.Float = c.Floats[i]; s.Float != nil {
			s.Tolerance = c.Tolerance
		} else if s.Float = s.Unplaced; !probe.Needed(e) && narrowed[i].Notes == nil {
			continue
		}
		s.Unaffordable = memory.Need("probing", probedCopies*e.WeightBytes()) != nil
		if c.Data != nil {
			s.Samples = samplesOf(ctx, c.Data, i)
		}
		o.Progress("Finding the envelope", int64(i), int64(len(placed.Entries)))
		outcome, err := probe.Examine(ctx, s)
		if e.Envelope = outcome.Envelope; err != nil || e.Envelope == nil {
			return outcome.Notes, false, err
		}
		o.Progress("Finding the envelope", int64(i+1), int64(len(placed.Entries)))
		notes = append(notes, outcome.Notes...)
	}
	return notes, true, nil
}

// samplesOf returns probe.Subject.Samples for one entry.
func samplesOf(ctx context.Context, data quantizer.Data, entry int) func(int, func([]*ir.Tensor) error) error {
	held, bytes := map[int]quantizer.Sample{}, 0
	return func(most int, visit func([]*ir.Tensor) error) (err error) {
		for i := 0; err == nil && most > 0 && i < data.Len(); i++ {
			sample, ok := held[i]
			if !ok {
				if sample, err = data.Sample(ctx, i); err != nil {
					return err
				}
				for _, t := range sample.Inputs {
					bytes += len(t.Data)
				}
				if bytes <= heldSampleBytes {
					held[i] = sample
				}
			}
			if sample.Entry == entry {
				most, err = most-1, visit(sample.Inputs)
			}
		}
		if errors.Is(err, probe.ErrEnough) {
			return nil
		}
		return err
	}
}

// lowerLanguage is lower for a language model. Its inputs are tokens, so where it computes in fp16, text is what
// shows how large its values get.
func lowerLanguage(ctx context.Context, m *model.Model, o *Options) error {
	kept, float, builtIn := numerics.Kept{}, m.Entries[0].Graph.Clone(), o.Quantization.Calibration == ""
	inHalf := o.Target.FP16 && o.Quantization.calibration.Tolerance == 0
	if inHalf {
		text, err := surveyedText(ctx, m, o.Quantization.calibration.Data, builtIn)
		if err != nil {
			return err
		}
		notes, err := probe.SurveyLanguage(ctx, m, text, kept, openNative)
		if err != nil {
			return err
		}
		m.Notes = append(m.Notes, notes...)
	}
	if _, err := narrowAndPlace(ctx, m, o, kept); err != nil || !inHalf {
		return err
	}
	for _, e := range m.Entries {
		if slices.ContainsFunc(e.Plan.Regions, func(r plan.Region) bool { return r.Device == plan.HTP }) {
			e.Envelope = probe.LanguageEnvelope(e, float, builtIn)
		}
	}
	return nil
}

func shareWeights(_ context.Context, m *model.Model, _ *Options) error {
	return probe.ShareWeights(m.Entries)
}

func surveyedText(ctx context.Context, m *model.Model, data quantizer.Data, builtIn bool) (text probe.Text, err error) {
	text.BuiltIn = builtIn
	if builtIn {
		if data, err = dataset.BuiltIn(m, dataset.Options{Limit: 1, Window: min(surveyedTokens, m.Language.Context)}); err != nil || data.Len() == 0 {
			// Without a tokenizer that works, any tokens have to do.
			rng, tokens := rand.New(rand.NewPCG(0, 0)), make([]int32, surveyedTokens)
			for i := range tokens {
				tokens[i] = int32(rng.IntN(m.Entries[0].Graph.Outputs[0].Value.Dim(1).Size))
			}
			return probe.Text{Sequences: [][]int32{tokens}, BuiltIn: true}, nil
		}
	}
	for i := range min(data.Len(), surveyedWindows) {
		sample, err := data.Sample(ctx, i*data.Len()/min(data.Len(), surveyedWindows))
		if err != nil {
			return text, err
		}
		text.Sequences = append(text.Sequences, sample.Tokens)
	}
	return text, nil
}

package bench

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/runtime/session"
)

// Latency is the measurements of a model that takes tensors.
type Latency struct {
	Entry        string  `json:"entry"`
	MadeUpInputs bool    `json:"made_up_inputs"`
	LatencyMS    float64 `json:"latency_ms"`
	LatencyP99MS float64 `json:"latency_p99_ms"`
}

// inference runs one entry on the same inputs each time.
type inference struct {
	Latency
	session *session.Session
	last    model.Call
	inputs  []*ir.Tensor
	times   []time.Duration
}

func newInference(s *Subject, o Options) (*inference, error) {
	if o.PromptTokens > 0 || o.DecodeTokens > 0 || o.Depth > 0 {
		return nil, option.Errorf("this is no language model: leave out ‹prompt-tokens›, ‹decode-tokens› and ‹depth›")
	}
	w := &inference{session: session.New(s.Model, s.Engine), inputs: s.Inputs}
	if w.MadeUpInputs = w.inputs == nil; w.MadeUpInputs {
		signatures, err := w.session.Signatures("")
		if err == nil {
			w.inputs, err = madeUp(signatures[0].Inputs)
		}
		if err != nil {
			return nil, err
		}
	}
	chosen, err := w.session.Choose("", w.inputs)
	if err != nil {
		return nil, err
	}
	w.Entry = chosen.Entry.Name
	return w, w.session.Load("", chosen.Entry)
}

// madeUp returns random real numbers. Integers are 0, which is a valid index into anything, but
// masks and lengths are 1.
func madeUp(inputs []*ir.Value) (tensors []*ir.Tensor, err error) {
	const maxBytes = 1 << 30
	rng := rand.New(rand.NewPCG(1, 2))
	for _, v := range inputs {
		sizes, static := v.Sizes()
		if !static {
			return nil, option.Errorf("input %q is %v, of no fixed size: bind its dimensions with ‹dim›, or give it with ‹input›", v.Name, v.Type)
		}
		if v.Bytes() > maxBytes {
			return nil, option.Errorf("input %q is %v, too large to make up: give it with ‹input›", v.Name, v.Type)
		}
		t, name := ir.NewTensor(v.DType, sizes...), strings.ToLower(v.Name)
		if strings.Contains(name, "mask") || strings.Contains(name, "len") {
			one := ir.FromFloats(v.DType, []float64{1}, 1).Data
			for element := range slices.Chunk(t.Data, len(one)) {
				copy(element, one)
			}
		} else if v.DType.IsFloat() {
			randomize(t, rng)
		}
		tensors = append(tensors, t)
	}
	return tensors, nil
}

// randomize sets a few elements at a time: as float64, all of them could be four times the tensor, and would
// count as the model's peak memory.
func randomize(t *ir.Tensor, rng *rand.Rand) {
	values := make([]float64, 1024)
	for data := range slices.Chunk(t.Data, len(values)*t.DType.Size()) {
		part := &ir.Tensor{DType: t.DType, Shape: []int{len(data) / t.DType.Size()}, Data: data}
		for i := range part.Len() {
			values[i] = rng.Float64()
		}
		part.SetFloats(values[:part.Len()])
	}
}

// call never recomputes for made-up inputs, which say nothing of whether real ones leave the envelope.
func (w *inference) call(ctx context.Context) error {
	w.last.Inputs, w.last.NoRecompute = w.inputs, w.MadeUpInputs
	return w.session.Call(ctx, "", &w.last)
}

func (w *inference) first(ctx context.Context) error {
	err := w.call(ctx)
	if err != nil && w.MadeUpInputs && ctx.Err() == nil {
		return option.Errorf("%w; the inputs were made up, so give real ones with ‹input›", err)
	}
	return err
}

func (w *inference) prepare(context.Context) error { return nil }

func (w *inference) run(ctx context.Context, enter func(string)) error {
	enter("run")
	start := time.Now()
	err := w.call(ctx)
	w.times = append(w.times, time.Since(start))
	return err
}

func (w *inference) report(r *Report) {
	l := w.Latency
	l.LatencyMS, l.LatencyP99MS = percentile(w.times, 50), percentile(w.times, 99)
	r.Latency = &l
}

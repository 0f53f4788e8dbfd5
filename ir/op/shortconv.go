package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
)

func init() { register(WorkProduct, 0, ShortConv{}) }

// maxRecurrentLayers is far above what real models have.
const maxRecurrentLayers = 1 << 12

// Recurrent is an op that keeps a layer of a sequence's kv.State. Its last two operands are the rows'
// positions and sequences. A row at a negative position is padding: it changes nothing, and gives zeros.
type Recurrent interface {
	Recurrence() kv.Recurrence
}

func checkRecurrence(layer int, sizes ...int) error {
	if layer < 0 || layer >= maxRecurrentLayers || slices.Min(sizes) < 1 || slices.Max(sizes) > windowLimit ||
		!fitsTensor(append(sizes, ir.F32.Size())) {
		return fmt.Errorf("layer %d or the sizes %v are out of range", layer, sizes)
	}
	return nil
}

func fitsTensor(sizes []int) bool {
	bytes := ir.Count(sizes)
	return bytes > 0 && bytes <= ir.MaxTensorBytes
}

func float32s(values ...*ir.Value) error {
	return sameDType(append([]*ir.Value{{Type: ir.TypeOf(ir.F32)}}, values...)...)
}

// stagesOf plans a Recurrent op's step.
func stagesOf(cache *kv.Cache, o Recurrent, in []*ir.Tensor) ([]kv.Stage, error) {
	if cache == nil {
		return nil, ir.ErrNoCache
	}
	return cache.Plan(nil, o.Recurrence(), ir.View[int32](in[len(in)-2]), ir.View[int32](in[len(in)-1]))
}

// ShortConv (x, weights, bias, positions, sequences) convolves each channel of x[rows, Width] with the
// rows before it in its sequence. The last row of weights[Taps, Width] is for the row itself. Its state
// is the last Taps-1 rows.
type ShortConv struct{ Layer, Taps, Width int }

// Name implements ir.Op.
func (ShortConv) Name() string { return "short_conv" }

// Recurrence implements Recurrent.
func (o ShortConv) Recurrence() kv.Recurrence {
	return kv.Recurrence{Layer: o.Layer, Data: (o.Taps - 1) * o.Width, Row: o.Width}
}

// Infer implements ir.Op.
func (o ShortConv) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 5, 5); err != nil {
		return nil, err
	}
	width := ir.Fixed(o.Width)
	return one(in[0].Type), errors.Join(
		checkRecurrence(o.Layer, o.Taps, o.Width), float32s(in[:3]...), rowLists(in[3], in[4]),
		hasShape("the operand", in[0], in[3].Dim(0), width),
		hasShape("the weight", in[1], ir.Fixed(o.Taps), width),
		hasShape("the bias", in[2], width))
}

// MACs implements ir.Product.
func (o ShortConv) MACs(n *ir.Node) int64 { return macsPerResult(n, ir.Fixed(o.Taps)) }

// Eval implements ir.Op.
func (ShortConv) Eval(_, _ []*ir.Tensor) error { return ir.ErrNoCache }

// Advance does a stage for the channels from first to just short of end, but for its results. The state and the
// stage's rows of x then follow one another in s.Floats.
func (o ShortConv) Advance(s *kv.Stage, x []float32, first, end int) {
	past, folded := o.Taps-1, s.FoldTo-s.FoldFrom
	row := func(floats []float32, i int) []float32 { return floats[i*o.Width:][first:end] }
	for i := range past {
		switch {
		case s.Clear:
			clear(row(s.Floats, i))
		case i+folded >= past:
			copy(row(s.Floats, i), row(s.Floats, i+s.FoldTo))
		case folded > 0:
			copy(row(s.Floats, i), row(s.Floats, i+folded))
		}
		if s.Save != nil {
			copy(row(s.Save, i), row(s.Floats, i))
		}
	}
	for i := range s.Rows {
		copy(row(s.Floats, past+i), row(x, s.Row+i))
	}
}

// EvalWithCache implements ir.Stateful.
func (o ShortConv) EvalWithCache(cache *kv.Cache, out, in []*ir.Tensor) error {
	stages, err := stagesOf(cache, o, in)
	y, weights, bias := ir.View[float32](out[0]), in[1].Floats(), in[2].Floats()
	for _, s := range stages {
		o.Advance(&s, ir.View[float32](in[0]), 0, o.Width)
		for i := range s.Rows * o.Width {
			sum := bias[i%o.Width]
			for tap := range o.Taps {
				sum += weights[tap*o.Width+i%o.Width] * float64(s.Floats[tap*o.Width+i])
			}
			y[s.Row*o.Width+i] = float32(sum)
		}
	}
	return err
}

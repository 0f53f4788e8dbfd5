package sentence

import (
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// Activations are those of a Dense layer, by the names of PyTorch's classes.
var Activations = map[string]op.Unary{"Tanh": op.Tanh, "ReLU": op.Relu, "GELU": op.Gelu, "SiLU": op.SiLU, "Sigmoid": op.Sigmoid}

// paddingScore keeps padding from being the maximum, and unlike infinity it survives fp16.
const paddingScore = -10000

// Emit applies the head to states[batch, tokens, width], whose mask[batch, tokens] is 1 for a
// token and 0 for the padding after them. Without poolings, states is [batch, width].
func (h Head) Emit(b *ir.Builder, states, mask *ir.Value) *ir.Value {
	e, x := emitter{b, mask}, states
	if len(h.Poolings) > 0 {
		pooled := make([]*ir.Value, len(h.Poolings))
		for i, p := range h.Poolings {
			pooled[i] = e.pool(p, states)
		}
		if x = pooled[0]; len(pooled) > 1 {
			x = e.emit("pool_joined", op.Concat{Axis: 1}, pooled...)
		}
	}
	for i := 0; i < len(h.Layers) && b.Err() == nil; i++ {
		x = e.layer(i, h.Layers[i], x)
	}
	if h.Dimensions > 0 {
		x = e.emit("truncate", op.Slice{}, x, op.Ints(0), op.Ints(h.Dimensions), op.Ints(1))
	}
	return x
}

type emitter struct {
	b    *ir.Builder
	mask *ir.Value
}

func (e emitter) emit(name string, o ir.Op, in ...*ir.Value) *ir.Value {
	e.b.Sources = []string{name}
	v := e.b.Emit(o, in...)
	v.Name = name
	return v
}

func scalar(x float32) *ir.Value { return ir.Const(ir.Scalar(x)) }

func (e emitter) pool(p Pooling, h *ir.Value) *ir.Value {
	tokens, column := op.Ints(1), op.Ints(2)
	total := func(weights *ir.Value) *ir.Value {
		count := e.emit("pool_count", op.Reduce{Fn: op.ReduceSum, KeepDims: true}, weights, tokens)
		return e.emit("pool_divisor", op.Max, count, scalar(1))
	}
	sum := func(weights *ir.Value) *ir.Value {
		weighted := e.emit("pool_masked", op.Mul, h, e.emit("pool_mask", op.Unsqueeze{}, weights, column))
		return e.emit("pool_sum", op.Reduce{Fn: op.ReduceSum}, weighted, tokens)
	}
	positions := func() *ir.Value { // from 1, and 0 in the padding
		return e.emit("pool_positions", op.Mul, e.emit("pool_counted", op.Cumulate{}, e.mask, ir.Const(ir.Scalar(int64(1)))), e.mask)
	}
	switch p {
	case First:
		return e.emit("pool", op.Gather{Axis: 1}, h, ir.Const(ir.Scalar(int64(0))))
	case Max:
		bias := e.emit("pool_bias", op.Mul, e.emit("pool_padding", op.Sub, scalar(1), e.mask), scalar(paddingScore))
		masked := e.emit("pool_masked", op.Add, h, e.emit("pool_mask", op.Unsqueeze{}, bias, column))
		return e.emit("pool", op.Reduce{Fn: op.ReduceMax}, masked, tokens)
	case Mean:
		return e.emit("pool", op.Div, sum(e.mask), total(e.mask))
	case RootMean:
		return e.emit("pool", op.Div, sum(e.mask), e.emit("pool_root", op.Sqrt, total(e.mask)))
	case WeightedMean: // the sum of the positions themselves would pass fp16's range
		weights := e.emit("pool_weights", op.Div, positions(), total(e.mask))
		return e.emit("pool", op.Div, sum(weights), total(weights))
	case Last:
		before := e.emit("pool_before", op.Sub, total(e.mask), scalar(1))
		return sum(e.emit("pool_last", op.Relu, e.emit("pool_past", op.Sub, positions(), before)))
	}
	e.b.Fail(fmt.Errorf("the pooling %q is unknown to this version of Seam", p))
	return h
}

func (e emitter) layer(i int, l Layer, x *ir.Value) *ir.Value {
	name, width := fmt.Sprintf("head.%d", i), x.Dim(-1).Size
	activation, isKnown := Activations[l.Activation]
	switch {
	case l.Kind == Normalize: // the Euclidean length is sqrt(width) times the root mean square
		gain := slices.Repeat([]float32{float32(1 / math.Sqrt(float64(width)))}, max(width, 0))
		return e.emit("unit_length", op.RMSNorm{Axis: -1, Eps: 1e-12}, x, ir.Const(ir.FromSlice(gain)))
	case l.Kind == LayerNorm:
		return e.emit(name, op.LayerNorm{Axis: -1, Eps: 1e-5}, x, e.weight(l.Weight, width), e.weight(l.Bias, width))
	case l.Kind != Dense || !isKnown && l.Activation != "":
		e.b.Fail(fmt.Errorf("the layer %s %s is unknown to this version of Seam", l.Kind, l.Activation))
		return x
	}
	x = e.emit(name, op.Linear{}, x, e.weight(l.Weight, l.Outputs, width), e.weight(l.Bias, l.Outputs))
	if isKnown {
		x = e.emit(name+".act", activation, x)
	}
	return x
}

// weight returns nil for one that the layer lacks.
func (e emitter) weight(data []byte, shape ...int) *ir.Value {
	if data == nil {
		return nil
	}
	if slices.Min(shape) < 1 || len(data) != 4*ir.Count(shape) {
		e.b.Fail(fmt.Errorf("a layer after the pooling has %d weights, where the model's width asks for %v", len(data)/4, shape))
		return nil
	}
	t := ir.NewTensor(ir.F32, shape...)
	copy(t.Data, data)
	return ir.Const(t)
}

package sim

import (
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// drawer builds a random graph over images. Its weights are exact in fp16, so
// that tiling changes no operand.
type drawer struct {
	ir.Builder
	t      *rapid.T
	rng    *rand.Rand
	values []*ir.Value
}

func (d *drawer) number(lo, hi int) int { return rapid.IntRange(lo, hi).Draw(d.t, "n") }

func (d *drawer) flag() bool { return rapid.Bool().Draw(d.t, "flag") }

func (d *drawer) weight(shape ...int) *ir.Value {
	numbers := make([]float64, ir.Count(shape))
	for i := range numbers {
		numbers[i] = float64(d.rng.IntN(17)-8) / 32
	}
	return ir.Const(ir.FromFloats(ir.F32, numbers, shape...))
}

func (d *drawer) divisor(n int) int {
	k := d.number(1, n)
	for n%k != 0 {
		k--
	}
	return k
}

func (d *drawer) window(shape []int) (w op.Window, kernel []int) {
	w.Pads = make([]int, 4)
	for axis, length := range shape[2:] {
		k, dilation := d.number(1, min(3, length)), 1
		if 2*k-1 <= length {
			dilation = d.number(1, 2)
		}
		kernel, w.Dilations, w.Strides = append(kernel, k), append(w.Dilations, dilation), append(w.Strides, d.number(1, 2))
		w.Pads[axis], w.Pads[2+axis] = d.number(0, k-1), d.number(0, k-1)
	}
	return w, kernel
}

var layers = []func(d *drawer, x *ir.Value, s []int) *ir.Value{
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		w, kernel := d.window(s)
		groups := d.divisor(s[1])
		filters := groups * d.number(1, max(12/groups, 1))
		return d.Emit(op.Conv{Window: w, Groups: groups, Act: op.Relu}, x, d.weight(filters, s[1]/groups, kernel[0], kernel[1]), d.weight(filters))
	},
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		w, kernel := d.window(s)
		if w.Dilations = nil; d.flag() {
			return d.Emit(op.MaxPool{Window: w, Kernel: kernel, Ceil: d.flag()}, x)
		}
		return d.Emit(op.AveragePool{Window: w, Kernel: kernel, Ceil: d.flag(), CountPads: d.flag()}, x)
	},
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		n := d.number(1, 70)
		return d.Emit(op.Linear{}, x, d.weight(n, s[3]), d.weight(n))
	},
	func(d *drawer, x *ir.Value, _ []int) *ir.Value { // a residual sum
		other := slices.IndexFunc(d.values, func(v *ir.Value) bool { return v.Equal(x.Type) })
		return d.Emit(op.Add, d.Emit(op.Tanh, x), d.values[other])
	},
	func(d *drawer, x *ir.Value, s []int) *ir.Value { return d.Emit(op.Mul, x, d.weight(s[1], 1, s[3])) },
	func(d *drawer, x *ir.Value, _ []int) *ir.Value { return d.Emit(op.Softmax{Axis: d.number(-2, 3)}, x) },
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		return d.Emit(op.LayerNorm{Axis: d.number(2, 3), Eps: 1}, x, d.weight(s[3]))
	},
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		return d.Emit(op.GroupNorm{Groups: d.divisor(s[1]), Eps: 1}, x, d.weight(s[1]), d.weight(s[1]))
	},
	func(d *drawer, x *ir.Value, _ []int) *ir.Value { return d.Emit(op.Transpose{Perm: d.rng.Perm(4)}, x) },
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		k := d.divisor(s[1] * s[2])
		return d.Emit(op.Reshape{}, x, op.Ints(s[0], k, -1, s[3]))
	},
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		axis := d.number(0, 3)
		return d.Emit(op.Slice{}, x, op.Ints(d.number(0, s[axis]/2)), op.Ints(s[axis]), op.Ints(axis), op.Ints(d.number(1, 3)))
	},
	func(d *drawer, x *ir.Value, _ []int) *ir.Value {
		axis := d.number(1, 3)
		length := x.Dim(axis).Size
		joined := d.Emit(op.Concat{Axis: axis}, x, d.Emit(op.Neg, x))
		parts := d.EmitN(2, op.Split{Axis: axis, Sizes: []int{1, 2*length - 1}}, joined)
		d.values = append(d.values, parts[0])
		return parts[1]
	},
	func(d *drawer, x *ir.Value, _ []int) *ir.Value {
		mean := d.Emit(op.Reduce{Fn: op.ReduceMean, KeepDims: true}, x, op.Ints(d.number(0, 3)))
		shape, _ := x.Sizes()
		return d.Emit(op.Sub, x, d.Emit(op.Expand{}, mean, op.Ints(shape...)))
	},
	func(d *drawer, x *ir.Value, _ []int) *ir.Value {
		scores := d.Emit(op.MatMul{}, x, d.Emit(op.Transpose{Perm: []int{0, 1, 3, 2}}, x))
		return d.Emit(op.MatMul{}, d.Emit(op.Softmax{Axis: -1}, d.Emit(op.Tanh, scores)), x)
	},
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		shared := d.Emit(op.Slice{}, x, op.Ints(0), op.Ints(d.divisor(s[1])), op.Ints(1))
		return d.Emit(op.Attention{Scale: 0.05, Causal: d.flag()}, x, shared, shared, d.weight(s[2], s[2]))
	},
	func(d *drawer, x *ir.Value, _ []int) *ir.Value {
		return d.Emit(op.Pad{Mode: op.PadConstant}, x, op.Ints(0, 0, d.number(0, 2), 0, 0, 0, 0, d.number(0, 2)))
	},
	func(d *drawer, x *ir.Value, s []int) *ir.Value {
		axis := d.number(0, 3)
		return d.Emit(op.Gather{Axis: axis}, x, op.Ints(d.rng.Perm(s[axis])...))
	},
	func(d *drawer, x *ir.Value, _ []int) *ir.Value { return d.Emit(op.Tile{}, x, op.Ints(1, 1, 1, 2)) }, // has no tiles
}

func drawGraph(t *rapid.T) *ir.Graph {
	d := &drawer{t: t, rng: rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))}
	d.values = []*ir.Value{d.Input("x", ir.TypeOf(ir.F32, d.number(1, 2), 13-d.number(1, 12), 21-d.number(1, 20), 21-d.number(1, 20)))}
	for range 7 - d.number(1, 6) {
		x := d.values[len(d.values)-d.number(1, min(2, len(d.values)))]
		if shape, _ := x.Sizes(); x.Elements() < 20_000 && shape[2] < 80 {
			y := layers[d.rng.IntN(len(layers))](d, x, shape)
			d.values = append(d.values, y)
		}
	}
	for i, v := range d.values[1:] {
		if i == len(d.values)-2 || d.number(0, 3) == 3 {
			d.Output("y", v)
		}
	}
	g, err := d.Graph()
	require.NoError(t, err)
	return g
}

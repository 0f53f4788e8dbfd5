package randomgraph

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// Every step is continuous in its floats, or two engines could rightly disagree.
var steps = []step{
	activate, activate, combine, combine, neutral, choose, ranked(1, reduce), ranked(1, softmax),
	ranked(2, transpose), ranked(1, reshape), ranked(1, slice), ranked(1, cutAndJoin), ranked(1, pad), ranked(1, gather), broadcast,
	ranked(1, dense), ranked(1, dense), ranked(1, gatedLayer), ranked(2, product), ranked(2, attend), ranked(1, normalize), gelu, silu,
	ranked(3, convolve), ranked(3, convolve), ranked(3, pool), ranked(3, upsample), branch, repeat,
}

// ranked keeps a step to values of at least the given rank.
func ranked(least int, s func(g *generator, x *ir.Value, shape []int) *ir.Value) step {
	return func(g *generator, x *ir.Value) *ir.Value {
		if shape := g.shapeOf(x); len(shape) >= least {
			return s(g, x, shape)
		}
		return nil
	}
}

var activations = []op.Unary{
	op.Relu, op.Sigmoid, op.Tanh, op.HardSwish, op.Softplus, op.Erf, op.Abs, op.Neg, op.Sin,
	op.Clip(0, 6), op.Clip(-0.5, 0.25), op.LeakyRelu(0.1), op.Elu(1), op.HardSigmoid(0.2, 0.5),
}

func activate(g *generator, x *ir.Value) *ir.Value { return g.emit(pick(g, activations), x) }

// either applies a binary op with its operands in either order.
func (g *generator) either(o op.Binary, a, b *ir.Value) *ir.Value {
	if g.chance(0.5) {
		a, b = b, a
	}
	return g.emit(o, a, b)
}

func combine(g *generator, x *ir.Value) *ir.Value {
	if g.chance(0.15) {
		return g.emit(op.Div, x, g.emit(op.Add, g.emit(op.Abs, g.partner(x)), g.number(0.5)))
	}
	return g.either(pick(g, []op.Binary{op.Add, op.Add, op.Sub, op.Mul, op.Mul, op.Max, op.Min}), x, g.partner(x))
}

// neutral applies a 0 or a 1 that may change nothing, the sign, or only the rank.
func neutral(g *generator, x *ir.Value) *ir.Value {
	shape := slices.Repeat([]int{1}, g.IntN(5))
	return g.either(pick(g, []op.Binary{op.Add, op.Sub, op.Mul}), x, g.constant(ir.FromFloats(ir.F32, []float64{float64(g.IntN(2))}, shape...)))
}

func choose(g *generator, x *ir.Value) *ir.Value {
	return g.emit(op.Where{}, g.emit(op.Less, g.input(g.shapeOf(x)...), g.number(0)), x, g.partner(x))
}

// axis picks one, and may count it from the end.
func (g *generator) axis(shape []int) (given, resolved int) {
	resolved = g.IntN(len(shape))
	return resolved - len(shape)*g.IntN(2), resolved
}

func reduce(g *generator, x *ir.Value, shape []int) *ir.Value {
	o := op.Reduce{Fn: pick(g, []op.Reduction{op.ReduceSum, op.ReduceMean, op.ReduceMax, op.ReduceMin}), KeepDims: g.chance(0.5)}
	return g.emit(o, x, g.ints(g.Perm(len(shape))[:1+g.IntN(min(2, len(shape)))]...))
}

func softmax(g *generator, x *ir.Value, shape []int) *ir.Value {
	axis, _ := g.axis(shape)
	return g.emit(op.Softmax{Axis: axis, Log: g.chance(0.3)}, x)
}

func transpose(g *generator, x *ir.Value, shape []int) *ir.Value {
	for range 1 + g.IntN(2) {
		x = g.emit(op.Transpose{Perm: g.Perm(len(shape))}, x)
	}
	return x
}

func reshape(g *generator, x *ir.Value, shape []int) *ir.Value {
	switch _, axis := g.axis(shape); {
	case g.chance(0.3):
		return g.emit(op.Unsqueeze{}, x, g.ints(axis))
	case shape[axis]%2 == 0:
		shape = slices.Replace(shape, axis, axis+1, -1, 2)
	default:
		shape = slices.Replace(shape, axis, min(axis+2, len(shape)), -1)
	}
	return g.emit(op.Reshape{}, x, g.ints(shape...))
}

func slice(g *generator, x *ir.Value, shape []int) *ir.Value {
	axis, resolved := g.axis(shape)
	step := pick(g, []int{1, 1, 2, -1})
	start := pick(g, []int{0, -1, g.IntN(shape[resolved])})
	return g.emit(op.Slice{}, x, g.ints(start), g.ints(step*pick(g, []int{shape[resolved], 100})), g.ints(axis), g.ints(step))
}

func cutAndJoin(g *generator, x *ir.Value, shape []int) *ir.Value {
	axis, resolved := g.axis(shape)
	cut := g.IntN(shape[resolved] + 1)
	parts := g.emitMany(2, op.Split{Axis: axis, Sizes: []int{cut, shape[resolved] - cut}}, x)
	return g.emit(op.Concat{Axis: axis}, append([]*ir.Value{activate(g, parts[1]), parts[0]}, x)[:2+g.IntN(2)]...)
}

func pad(g *generator, x *ir.Value, shape []int) *ir.Value {
	axis, _ := g.axis(shape)
	mode := pick(g, []op.PadMode{op.PadConstant, op.PadConstant, op.PadEdge, op.PadReflect, op.PadWrap})
	return g.emit(op.Pad{Mode: mode}, x, g.ints(g.IntN(3), g.IntN(3)-1), g.number(float64(g.IntN(2))), g.ints(axis))
}

func gather(g *generator, x *ir.Value, shape []int) *ir.Value {
	axis, resolved := g.axis(shape)
	if g.chance(0.5) {
		return g.emit(op.Gather{Axis: axis}, x, g.constant(ir.Scalar(int64(g.IntN(shape[resolved])))))
	}
	return g.emit(op.Gather{Axis: axis}, x, g.ints(-1, g.IntN(shape[resolved]), 0))
}

// broadcast computes its target from a shape, as exporters do.
func broadcast(g *generator, x *ir.Value) *ir.Value {
	return g.emit(op.Expand{}, g.partner(x), g.emit(op.Concat{}, g.ints(1+g.IntN(2)), g.emit(op.Shape{}, x)))
}

func (g *generator) project(x *ir.Value, depth, width int) *ir.Value {
	y := g.emit(op.MatMul{}, x, g.weight(depth, depth, width))
	if g.chance(0.6) {
		y = g.either(op.Add, y, g.weight(1, width))
	}
	return y
}

func dense(g *generator, x *ir.Value, shape []int) *ir.Value {
	return g.epilogue(g.project(x, shape[len(shape)-1], pick(g, lengths)))
}

// epilogue adds some of what a layer's kernel may take in.
func (g *generator) epilogue(y *ir.Value) *ir.Value {
	for range g.IntN(3) {
		y = pick(g, []step{activate, combine, gelu, silu})(g, y)
	}
	return y
}

func gatedLayer(g *generator, x *ir.Value, shape []int) *ir.Value {
	depth, width := shape[len(shape)-1], pick(g, lengths)
	return g.either(op.Mul, pick(g, []step{silu, gelu})(g, g.project(x, depth, width)), g.project(x, depth, width))
}

func product(g *generator, x *ir.Value, shape []int) *ir.Value {
	last := len(shape) - 1
	shape[last-1], shape[last] = shape[last], pick(g, lengths)
	return g.emit(op.MatMul{}, x, g.input(shape[g.IntN(last):]...))
}

// almost is usually x, and now and then enough unlike it that a pattern must not match.
func (g *generator) almost(x float64) *ir.Value {
	if g.chance(0.08) {
		x *= 1.05
	}
	return g.number(x)
}

func gelu(g *generator, x *ir.Value) *ir.Value {
	var inner *ir.Value
	if g.chance(0.6) {
		inner = g.emit(op.Erf, g.emit(op.Div, x, g.almost(math.Sqrt2)))
	} else {
		cubic := g.either(op.Add, x, g.either(op.Mul, g.emit(op.Pow, x, g.number(3)), g.almost(0.044715)))
		inner = g.emit(op.Tanh, g.either(op.Mul, cubic, g.almost(math.Sqrt(2/math.Pi))))
	}
	factors := []*ir.Value{x, g.almost(0.5), g.either(op.Add, inner, g.almost(1))}
	order := g.Perm(3)
	return g.either(op.Mul, g.emit(op.Mul, factors[order[0]], factors[order[1]]), factors[order[2]])
}

func silu(g *generator, x *ir.Value) *ir.Value {
	return g.either(op.Mul, x, g.emit(pick(g, []op.Unary{op.Sigmoid, op.Sigmoid, op.HardSigmoid(1.0/6, 0.5)}), x))
}

// normalize spells out a layer norm or an RMS norm, usually over the last axis.
func normalize(g *generator, x *ir.Value, shape []int) *ir.Value {
	axis := -1
	if g.chance(0.2) {
		axis, _ = g.axis(shape)
	}
	mean := func(v *ir.Value) *ir.Value {
		return g.emit(op.Reduce{Fn: op.ReduceMean, KeepDims: true}, v, g.ints(axis))
	}
	if g.chance(0.5) {
		x = g.emit(op.Sub, x, mean(x))
	}
	deviation := g.emit(op.Sqrt, g.either(op.Add, mean(g.emit(op.Pow, x, g.number(2))), g.number(0.05)))
	y := g.emit(op.Div, x, deviation)
	if g.chance(0.3) {
		y = g.either(op.Mul, x, g.emit(op.Reciprocal, deviation))
	}
	for _, o := range []op.Binary{op.Mul, op.Add}[:g.IntN(3)] {
		y = g.either(o, y, pick(g, []*ir.Value{g.weight(1, shape[len(shape)-1]), g.partner(y)}))
	}
	return y
}

func attend(g *generator, x *ir.Value, shape []int) *ir.Value {
	steps, depth := shape[len(shape)-2], shape[len(shape)-1]
	heads, size := 1+g.IntN(3), pick(g, lengths)
	inHeads := func(perm ...int) *ir.Value {
		return g.emit(op.Transpose{Perm: perm}, g.emit(op.Reshape{}, g.project(x, depth, heads*size), g.ints(-1, steps, heads, size)))
	}
	q, k, v := inHeads(0, 2, 1, 3), inHeads(0, 2, 3, 1), inHeads(0, 2, 1, 3)
	scores := g.emit(op.Div, g.emit(op.MatMul{}, q, k), g.number(math.Sqrt(float64(size))))
	switch g.IntN(3) {
	case 0:
		scores = g.either(op.Add, scores, g.partner(scores))
	case 1:
		causal := make([]float64, steps*steps)
		for i := range causal {
			if i%steps > i/steps {
				causal[i] = math.Inf(-1)
			}
		}
		scores = g.emit(op.Add, scores, g.constant(ir.FromFloats(ir.F32, causal, steps, steps)))
	}
	return g.emit(op.MatMul{}, g.emit(op.Softmax{Axis: pick(g, []int{-1, -1, 3, 2})}, scores), v)
}

// window returns a random one, and a kernel that its padding is smaller than.
func (g *generator) window(axes int) (w op.Window, kernel []int) {
	w.Pads = make([]int, 2*axes)
	for axis := range axes {
		size := pick(g, []int{1, 2, 3, 3})
		kernel, w.Strides = append(kernel, size), append(w.Strides, pick(g, []int{1, 1, 2}))
		w.Pads[axis], w.Pads[axes+axis] = g.IntN(size), g.IntN(size)
	}
	return w, kernel
}

func convolve(g *generator, x *ir.Value, shape []int) *ir.Value {
	w, kernel := g.window(len(shape) - 2)
	if g.chance(0.2) {
		w.Dilations = slices.Repeat([]int{2}, len(kernel))
	}
	groups := pick(g, []int{1, 1, shape[1], 2 - shape[1]%2})
	filters, channels := groups*pick(g, lengths[:8]), shape[1]/groups
	fanIn := channels * ir.Count(kernel)
	var o ir.Op = op.Conv{Window: w, Groups: groups}
	weightShape := []int{filters, channels}
	if g.chance(0.2) {
		o, weightShape = op.ConvTranspose{Window: w, Groups: groups}, []int{shape[1], filters / groups}
	}
	in := []*ir.Value{x, g.weight(fanIn, append(weightShape, kernel...)...), g.weight(1, filters)}
	y := g.emit(o, in[:2+g.IntN(2)]...)
	if g.chance(0.5) {
		variance := g.emit(op.Abs, g.weight(1, filters))
		y = g.emit(op.BatchNorm{Eps: 0.1}, y, g.weight(1, filters), g.weight(1, filters), g.weight(1, filters), variance)
	}
	return g.epilogue(y)
}

func pool(g *generator, x *ir.Value, shape []int) *ir.Value {
	w, kernel := g.window(len(shape) - 2)
	return g.emit(pick(g, []ir.Op{
		op.MaxPool{Window: w, Kernel: kernel, Ceil: g.chance(0.3)},
		op.AveragePool{Window: w, Kernel: kernel, Ceil: g.chance(0.3), CountPads: g.chance(0.5)},
		op.GroupNorm{Eps: 0.05},
	}), x)
}

func upsample(g *generator, x *ir.Value, shape []int) *ir.Value {
	o := op.Resize{
		Mode:        pick(g, []op.Interpolation{op.InterpolateNearest, op.InterpolateLinear, op.InterpolateCubic}),
		Coordinates: pick(g, []string{"half_pixel", "asymmetric", "align_corners"}),
		Rounding:    "floor", Aspect: "stretch", CubicA: -0.75,
	}
	for axis := 2; axis < len(shape); axis++ {
		shape[axis] = pick(g, []int{2 * shape[axis], shape[axis] + 1, 2})
	}
	return g.emit(o, x, nil, nil, g.ints(shape...))
}

// branch decides on an input, or on a constant.
func branch(g *generator, x *ir.Value) *ir.Value {
	arm := func() *ir.Graph {
		var b ir.Builder
		y := b.Input("x", x.Type)
		if g.chance(0.8) {
			y = b.Emit(pick(g, activations), y)
		}
		b.Output("y", y)
		body, _ := b.Graph()
		return body
	}
	return g.emit(op.If{Then: arm(), Else: arm()}, g.emit(op.Less, pick(g, []*ir.Value{g.input(), g.weight(1)}), g.number(0)), x)
}

// repeat carries a value through a few trips, and reads x in each.
func repeat(g *generator, x *ir.Value) *ir.Value {
	var b ir.Builder
	b.Input("trip", ir.TypeOf(ir.I64))
	b.Output("more", b.Input("condition", ir.TypeOf(ir.Bool)))
	carried, captured := b.Input("carried", x.Type), b.Input("x", x.Type)
	b.Output("next", b.Emit(op.Add, b.Emit(pick(g, activations), carried), captured))
	b.Output("scanned", carried)
	body, _ := b.Graph()
	return pick(g, g.emitMany(2, op.Loop{Body: body, Carried: 1}, g.ints(g.IntN(4)), nil, x, x))
}

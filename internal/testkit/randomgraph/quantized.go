package randomgraph

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// Quantized layers round, so each reads an input of its own and ends in an output: no rounding
// error comes before it, and none is magnified after it.
var quantizedIslands = []func(*generator){staticIsland, staticIsland, dynamicIsland}

const (
	activationScale = 0.0313
	weightScale     = 0.0021
)

func (g *generator) codes(d ir.DType, shape ...int) *ir.Value {
	lo, hi := d.Range()
	lo, hi = max(lo, -1000), min(hi, 1000)
	numbers := make([]float64, ir.Count(shape))
	for i := range numbers {
		numbers[i] = lo + float64(g.IntN(int(hi-lo)+1))
	}
	return g.constant(ir.FromFloats(d, numbers, shape...))
}

// scales returns one scale near the given one, or one for each channel.
func (g *generator) scales(near float64, channels int) *ir.Value {
	if g.chance(0.4) {
		return g.number(near)
	}
	numbers := make([]float64, channels)
	for i := range numbers {
		numbers[i] = near * (0.5 + g.Float64())
	}
	return g.constant(ir.FromFloats(ir.F32, numbers, channels))
}

func (g *generator) rounded(x *ir.Value, d ir.DType) *ir.Value {
	scale, zero := g.number(activationScale*(0.5+g.Float64()/2)), g.codes(d)
	return g.emit(op.DequantizeLinear{To: ir.F32}, g.emit(op.QuantizeLinear{To: d}, x, scale, zero), scale, zero)
}

func (g *generator) storedWeight(axis int, shape ...int) *ir.Value {
	d, scales := pick(g, []ir.DType{ir.I8, ir.I8, ir.U8}), g.scales(weightScale, shape[axis])
	in := []*ir.Value{g.codes(d, shape...), scales}
	if d == ir.U8 {
		in = append(in, g.codes(d, g.shapeOf(scales)...))
	}
	return g.emit(op.DequantizeLinear{To: ir.F32, Axis: axis}, in...)
}

func staticIsland(g *generator) {
	d := pick(g, []ir.DType{ir.U8, ir.U8, ir.I8, ir.U16, ir.I16})
	channels, filters, width := pick(g, lengths), pick(g, lengths[:10]), 3+g.IntN(3)
	operand := func(shape ...int) *ir.Value { return g.rounded(g.input(shape...), d) }
	x := operand(1, channels, 3, width)
	bias := g.emit(op.DequantizeLinear{To: ir.F32}, g.codes(ir.I32, filters), g.number(activationScale*weightScale))
	var y *ir.Value
	switch w, kernel := g.window(2); g.IntN(7) {
	case 0:
		y = g.emit(op.Conv{Window: w}, x, g.storedWeight(0, append([]int{filters, channels}, kernel...)...), bias)
	case 1:
		y = g.emit(op.Conv{Window: w, Groups: channels}, x, g.storedWeight(0, append([]int{channels, 1}, kernel...)...))
	case 2:
		y = g.emit(op.Add, g.emit(op.MatMul{}, x, g.storedWeight(1, width, filters)), bias)
	case 3:
		y = g.emit(op.MatMul{}, x, operand(1, channels, width, 2))
	case 4:
		y = g.emit(pick(g, []op.Binary{op.Add, op.Mul}), x, operand(1, channels, 1, width))
	case 5:
		y = g.emit(op.Concat{Axis: 1}, x, operand(1, 2, 3, width))
	default:
		y = g.emit(pick(g, []ir.Op{op.MaxPool{Window: w, Kernel: kernel}, op.Sigmoid, op.Softmax{Axis: -1}, op.Transpose{}}), x)
	}
	if g.chance(0.4) {
		y = g.emit(pick(g, []op.Unary{op.Relu, op.Clip(-0.5, 1)}), y)
	}
	g.output(g.rounded(y, d), activationScale)
}

func dynamicIsland(g *generator) {
	depth, width := pick(g, lengths), pick(g, lengths)
	d, scales := pick(g, []ir.DType{ir.I8, ir.U8}), g.scales(weightScale, width)
	x := g.emitMany(3, op.DynamicQuantize{}, g.input(pick(g, lengths), depth))
	product := g.emit(op.MatMulInteger{}, x[0], g.codes(d, depth, width), x[2], g.codes(d, g.shapeOf(scales)...))
	y := g.either(op.Mul, g.emit(op.Cast{To: ir.F32}, product), g.either(op.Mul, x[1], scales))
	g.output(g.either(op.Add, y, g.weight(1, width)), activationScale)
}

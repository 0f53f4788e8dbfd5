package onnx

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"DFT": fourierTransform, "STFT": shortTimeTransform, "MelWeightMatrix": melWeights,

		"HannWindow":     cosineWindow(0.5, -0.5),
		"HammingWindow":  hammingWindow,
		"BlackmanWindow": cosineWindow(0.42, -0.5, 0.08),
	})
}

func fourierTransform(n *node) *ir.Value {
	axis := n.maybe(2)
	if n.opset < 20 {
		axis = index(n.int("axis", 1))
	} else if axis == nil {
		axis = index(-2)
	}
	return n.emit(op.DFT{Inverse: n.flag("inverse"), OneSided: n.flag("onesided")}, n.in(0), axis, n.maybe(1))
}

func shortTimeTransform(n *node) *ir.Value {
	signal, window, length := n.in(0), n.maybe(2), n.maybe(3)
	if signal.Rank() == 2 { // PyTorch leaves out the axis of real and imaginary parts
		signal = n.unsqueeze(signal, 2)
	}
	switch {
	case window != nil:
		length = n.length(window, 0)
	case length == nil:
		length = n.length(signal, 1)
	}
	length = n.scalar(n.cast(length, ir.I64))
	starts := n.emit(op.Range{}, index(0), n.add(n.sub(n.length(signal, 1), length), index(1)), n.scalar(n.cast(n.in(1), ir.I64)))
	frames := n.gather(signal, 1, n.add(n.unsqueeze(starts, 1), n.upTo(length)))
	if window != nil {
		frames = n.mul(frames, n.unsqueeze(window, 1))
	}
	return n.emit(op.DFT{OneSided: n.int("onesided", 1) != 0}, frames, index(2))
}

func hammingWindow(n *node) *ir.Value {
	if n.opset < 29 {
		return cosineWindow(25.0/46, -21.0/46)(n)
	}
	return cosineWindow(float64(n.float("alpha", 0.54)), -float64(n.float("beta", 0.46)))(n)
}

// cosineWindow sums the harmonics of the window's period, with the given weights.
func cosineWindow(weights ...float64) func(*node) *ir.Value {
	return func(n *node) *ir.Value {
		period := n.cast(n.in(0), ir.F64)
		if n.int("periodic", 1) == 0 {
			period = n.sub(period, number(period, 1))
		}
		phase, y := n.div(n.cast(n.upTo(n.in(0)), ir.F64), period), number(period, weights[0])
		for k, weight := range weights[1:] {
			y = n.add(y, n.mul(n.emit(op.Cos, n.mul(phase, number(y, 2*math.Pi*float64(k+1)))), number(y, weight)))
		}
		return n.cast(y, n.dtype("output_datatype", ir.F32))
	}
}

// melWeights makes triangles whose corners are spaced evenly in mels, then moved down to
// whole frequency bins.
func melWeights(n *node) *ir.Value {
	wide := func(i int) *ir.Value { return n.scalar(n.cast(n.in(i), ir.F64)) }
	bands, length, rate := wide(0), wide(1), wide(2)
	one, corner := number(bands, 1), number(bands, 700)
	// Mels are a multiple of this logarithm, and the multiple cancels.
	mel := func(hertz *ir.Value) *ir.Value { return n.emit(op.Log, n.add(n.div(hertz, corner), one)) }
	low, count := mel(wide(3)), n.add(bands, number(bands, 2))
	mels := n.add(low, n.mul(n.cast(n.upTo(count), ir.F64), n.div(n.sub(mel(wide(4)), low), count)))
	hertz := n.mul(n.sub(n.emit(op.Exp, mels), one), corner)
	edges := n.emit(op.Floor, n.div(n.mul(hertz, n.add(length, one)), rate))

	left, centre, right := n.slice(edges, 0, 0, -2), n.slice(edges, 0, 1, -1), n.slice(edges, 0, 2, toEnd)
	bins := n.unsqueeze(n.cast(n.upTo(n.add(n.div(length, number(length, 2)), one)), ir.F64), 1)
	slope := func(distance, width *ir.Value) *ir.Value { return n.div(distance, n.emit(op.Max, width, one)) }
	drop := n.emit(op.Max, slope(n.sub(centre, bins), n.sub(centre, left)), slope(n.sub(bins, centre), n.sub(right, centre)))
	return n.cast(n.emit(op.Relu, n.sub(one, drop)), n.dtype("output_datatype", ir.F32))
}

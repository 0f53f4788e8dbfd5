// Package cost prices the HTP's work at a target's rates, in microseconds. It may change in any release.
package cost

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

// The HMX's terms count multiply-adds, padded to its tiles. They go by the width
// of the activations, unless the weights have 4 bits.
const (
	MatrixFP16  target.Term = "matrix_fp16"
	MatrixInt16 target.Term = "matrix_int16"
	MatrixInt8  target.Term = "matrix_int8"
	MatrixInt4  target.Term = "matrix_int4"
)

// The HVX's terms count elements of any format, since published times show no
// steady difference between formats.
const (
	Depthwise   target.Term = "depthwise" // multiply-adds
	Elementwise target.Term = "elementwise"
	Function    target.Term = "function" // exponentials and their like
	Softmax     target.Term = "softmax"
	LongSoftmax target.Term = "long_softmax" // of scores that are too many to stay on chip
	Norm        target.Term = "norm"
	Pool        target.Term = "pool"    // and reductions
	Rescale     target.Term = "rescale" // from one quantized encoding to another
	Transpose   target.Term = "transpose"
	Move        target.Term = "move" // any other change of place
)

// bindMicros is assumed, since no published measurement isolates it.
const bindMicros = 1.0

// Micros is the time that the HMX and the HVX spend on w.
func (w Work) Micros(r *target.Rates) (matrix, vector float64) {
	return r.Micros(w.Matrix, w.MACs), r.Micros(w.Vector, w.Elements)
}

// Node is the time that n adds to a region whose activations stay on chip, and whose weights arrive
// while it computes.
func Node(r *target.Rates, n *ir.Node) float64 {
	if op.KeepsBytes(n.Op) || len(n.Out) == 0 {
		return 0
	}
	shape, _ := n.Out[0].Shape.Bounds()
	matrix, vector := WorkOf(n, shape).Micros(r)
	bytes := 0
	for _, v := range target.Weights(n) {
		bytes += target.ReadBytes(n, v, target.WholeBytes(v))
	}
	return r.StepMicros + max(matrix+vector, r.Micros(target.DRAM, float64(bytes)))
}

// HandOff is the time of making v an input or an output of a call, apart from the DMA. The CPU and the
// HTP share memory, so only floats that change width are copied. The KV cache already has the HTP's
// format, and a float that is only quantized, by its first reader, never becomes fp16.
func HandOff(r *target.Rates, v *ir.Value, reader *ir.Node) (bind, convert float64) {
	_, past := ir.DefinedBy[op.CacheRead](v)
	if v.DType != ir.F32 || past || op.Is(v, op.Convert{}) || (reader != nil && reader.Op == (op.Convert{})) {
		return bindMicros, 0
	}
	return bindMicros, r.Micros(target.HandOff, float64(v.Elements()))
}

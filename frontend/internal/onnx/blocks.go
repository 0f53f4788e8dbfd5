package onnx

import (
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(microsoft, map[string]func(*node) *ir.Value{"MatMulNBits": matMulNBits, "GatherBlockQuantized": gatherBlockQuantized})
}

func matMulNBits(n *node) *ir.Value {
	n.without("weight_prepacked")
	n.passOver("accuracy_level") // it only permits a runtime to round the activations
	if n.nonEmpty(4) != nil {
		refuse("input 4 (%q), g_idx, is not supported: quantize without activation order", n.wire.Inputs[4])
	}
	matrix := layout.Affine{Rows: n.count("N"), Cols: n.count("K"), Bits: n.int("bits", 4), Group: n.count("block_size")}
	weight, x := blockWeight(matrix, n.in(1), n.in(2), n.nonEmpty(3)), n.in(0)
	return n.cast(n.linear(n.cast(x, ir.F32), weight, n.cast(n.maybe(5), ir.F32)), x.DType)
}

func gatherBlockQuantized(n *node) *ir.Value {
	table, scales := n.in(0), n.in(2)
	if table.Rank() != 2 || axisOf(table, n.int("gather_axis", 0)) != 0 || axisOf(table, n.int("quantize_axis", 1)) != 1 {
		refuse("only a matrix can be gathered, with %q 0 and %q 1", "gather_axis", "quantize_axis")
	}
	matrix := layout.Affine{Rows: sizeOf(table, 0), Cols: sizeOf(table, 1), Bits: table.DType.Bits(), Group: n.int("block_size", 128)}
	if n.passOver("bits"); table.DType == ir.U8 { // other types have a width of their own
		matrix.Bits = n.int("bits", 4)
		matrix.Cols *= 8 / max(matrix.Bits, 1)
	}
	return n.cast(n.emit(op.Gather{}, blockWeight(matrix, table, scales, n.nonEmpty(3)), n.in(1)), scales.DType)
}

// blockWeight returns a constant that repacks ONNX Runtime's blocks, exactly, when it is
// loaded. The zero points may be nil.
func blockWeight(matrix layout.Affine, codes, scales, zeros *ir.Value) *ir.Value {
	if !codes.IsConst() || !scales.IsConst() || (zeros != nil && !zeros.IsConst()) {
		refuse("the quantized weight and its parameters must be constants")
	}
	if (matrix.Bits != 2 && matrix.Bits != 4 && matrix.Bits != 8) || !codes.DType.IsInteger() || codes.DType.Size() != 1 {
		refuse("%d-bit codes in a tensor of %v are not supported", matrix.Bits, codes.DType)
	}
	if matrix.Group < 1 || matrix.Rows < 1 {
		fail("a matrix of %d rows cannot have blocks of %d", matrix.Rows, matrix.Group)
	}
	groups := (matrix.Cols + matrix.Group - 1) / matrix.Group
	holds := func(v *ir.Value, perRow int) bool {
		return v == nil || (v.Elements()%matrix.Rows == 0 && v.Elements()/matrix.Rows*codesPerElement(v.DType, matrix.Bits) >= perRow)
	}
	if !holds(codes, matrix.Cols) || !holds(zeros, groups) || scales.Elements() != matrix.Rows*groups {
		fail("the codes, scales or zero points do not fit %d by %d weights in blocks of %d", matrix.Rows, matrix.Cols, matrix.Group)
	}
	// Unsigned 4-bit elements have zero at 0, where all other codes have it in the middle.
	matrix.Symmetric, matrix.HalfScales = zeros == nil && codes.DType != ir.U4, scales.DType == ir.F16
	t := ir.TypeOf(ir.F32, matrix.Rows, matrix.Cols)
	var err error
	if t.Layout, err = matrix.Layout(); err != nil {
		refuse("%w", err)
	}
	sources := []*ir.Constant{codes.Const, scales.Const, nil}
	if zeros != nil {
		sources[2] = zeros.Const
	}
	return ir.ConstValue(codes.Name, ir.Derive(t, func(in []*ir.Tensor) (*ir.Tensor, error) {
		data, err := packBlocks(matrix, groups, in[0], in[1], in[2])
		return &ir.Tensor{Data: data}, err
	}, sources...))
}

// codesPerElement is more than 1 for bytes that pack narrower codes.
func codesPerElement(d ir.DType, bits int) int {
	if d == ir.U8 {
		return 8 / bits
	}
	return 1
}

func packBlocks(matrix layout.Affine, groups int, codes, scales, zeros *ir.Tensor) ([]byte, error) {
	allScales := scales.Floats()
	var realZeros []float64
	if zeros != nil && zeros.DType.IsFloat() {
		realZeros = zeros.Floats()
	}
	return matrix.Pack(func(r int, rowCodes []uint8, rowScales, rowZeros []float32) {
		copy(rowCodes, unsignedRow(matrix, codes, r))
		var zeroCodes []uint8
		if zeros != nil && realZeros == nil {
			zeroCodes = unsignedRow(matrix, zeros, r)
		}
		for g := range groups {
			rowScales[g], rowZeros[g] = float32(allScales[r*groups+g]), 0
			if realZeros != nil {
				rowZeros[g] = float32(realZeros[r*len(realZeros)/matrix.Rows+g])
			} else if zeroCodes != nil {
				rowZeros[g] = float32(zeroCodes[g])
			}
		}
	})
}

// unsignedRow returns one row of codes, a byte each. Signed ones are moved up by half their range.
func unsignedRow(matrix layout.Affine, t *ir.Tensor, r int) []uint8 {
	width := len(t.Data) / matrix.Rows
	row := t.Data[r*width:][:width]
	if t.DType.IsUnsigned() {
		packing := map[int]onnxwire.DataType{4: onnxwire.Uint2, 2: onnxwire.Uint4, 1: onnxwire.Uint8}
		count := codesPerElement(t.DType, matrix.Bits)
		return onnxwire.Unpack(packing[count], row, width*count)
	}
	shifted := make([]uint8, width)
	for i, code := range row {
		shifted[i] = code + 1<<(matrix.Bits-1)
	}
	return shifted
}

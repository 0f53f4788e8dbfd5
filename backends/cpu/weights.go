package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

var panelFormats = map[layout.Name]gemm.Format{layout.F32x32: gemm.F32, layout.F16x32: gemm.F16, layout.BF16x32: gemm.BF16}

// preparedKey identifies what was made from a constant.
type preparedKey struct {
	weight *ir.Constant
	zeros  *ir.Constant
	groups int
}

// prepared returns what prepare makes of a weight, which is kept for all nodes if the weight and its
// zero points are constants.
func prepared[T any](b *Backend, weight, zeros *ir.Value, groups int, prepare func() (T, error)) (T, error) {
	if !weight.IsConst() || (zeros != nil && !zeros.IsConst()) {
		return prepare()
	}
	kept, key := sharedState[map[preparedKey]T](b), preparedKey{weight: weight.Const, groups: groups}
	if zeros != nil {
		key.zeros = zeros.Const
	}
	if made, ok := (*kept)[key]; ok {
		return made, nil
	}
	made, err := prepare()
	if err == nil {
		if *kept == nil {
			*kept = map[preparedKey]T{}
		}
		(*kept)[key] = made
	}
	return made, err
}

// holdsFloats reports whether a weight is F32, plain or in a layout of floats.
func holdsFloats(weight *ir.Value) bool {
	_, blocks := layout.FormatOf(weight.Layout)
	return weight.DType == ir.F32 && !blocks
}

// floatGroups returns the panels of each group of a weight [rows, channels, taps...]. Those of a weight
// that the compiler packed are its own memory.
func (b *Backend) floatGroups(weight *ir.Tensor, groups int) ([]gemm.Weights, error) {
	rows, depth, taps := weight.Shape[0]/groups, ir.Count(weight.Shape[1:]), ir.Count(weight.Shape[2:])
	panels, storedTaps := weight.Layout.Taps()
	if format, ok := panelFormats[panels]; ok && groups == 1 && storedTaps == taps {
		return []gemm.Weights{{Data: weight.Data, Format: format, Rows: rows, Depth: depth}}, nil
	}
	if to := panelsFor[weight.Layout]; weight.Layout != "" && to != "" && groups == 1 && taps == 1 {
		data, err := layout.Interleave(to, weight.Data, rows, depth)
		return []gemm.Weights{{Data: data, Format: panelFormats[to], Rows: rows, Depth: depth}}, err
	}
	read, err := weight.Rows()
	if err != nil {
		return nil, err
	}
	packed, w := make([]gemm.Weights, groups), b.crew().tasks[0].gemm
	filter, panel := make([]float32, depth), make([]float32, gemm.PanelRows*depth)
	for g := range packed {
		packed[g] = gemm.NewWeights(rows, depth)
		for first := 0; first < rows; first += gemm.PanelRows {
			part := packed[g].From(first, min(gemm.PanelRows, rows-first))
			for r := range part.Rows {
				read(g*rows+first+r, filter)
				layout.OrderByTap(panel[r*depth:], filter, taps)
			}
			w.PackRows(&part, panel, depth)
		}
	}
	return packed, nil
}

// holdsCodes reports whether a weight is integers that fit int8, with one scale or one for each row.
func holdsCodes(weight *ir.Value) bool {
	q := weight.Quant
	if q == nil || weight.Layout != "" || !slices.Contains([]ir.DType{ir.I8, ir.U8, ir.I4, ir.U4}, weight.DType) {
		return false
	}
	if q.Steps != nil {
		return weight.DType == ir.I4 && q.Zero == nil
	}
	return q.Block == 0 && (q.Scale.Type.Rank() == 0 || q.Axis == 0)
}

// codeGroups are the panels of each group of a weight of integers, and the scale of each row.
type codeGroups struct {
	panels []gemm.Codes
	scales []float32
}

// packCodes packs a weight [rows, channels, taps...] that holdsCodes, or else one of plain 8-bit
// integers, with its zero points.
func (b *Backend) packCodes(weight, zeros *ir.Tensor, groups int) (c codeGroups, err error) {
	rows, depth, taps := weight.Shape[0]/groups, ir.Count(weight.Shape[1:]), ir.Count(weight.Shape[2:])
	var steps *ir.Tensor
	if q := weight.Quant; q != nil {
		parameters := make([]*ir.Tensor, 3)
		for i, constant := range []*ir.Constant{q.Scale, q.Zero, q.Steps} {
			if constant != nil && err == nil {
				parameters[i], err = constant.Load()
			}
		}
		if err != nil {
			return c, err
		}
		scales := floatsOf(parameters[0])
		c.scales, zeros, steps = slices.Repeat(scales, weight.Shape[0]/len(scales)), parameters[1], parameters[2]
	}
	c.panels = make([]gemm.Codes, groups)
	points, filter := intsOf(zeros), make([]int8, depth)
	for g := range c.panels {
		b.crew().tasks[0].gemm.PackCodes(&c.panels[g], rows, depth, func(r int, dst []int8) int32 {
			r += g * rows
			offset := signedCodes(filter, weight.DType, weight.Data[r*depth:], 1)
			if steps != nil {
				multiplyBySteps(filter, steps.Data[r*steps.Shape[1]:], weight.Quant.Block)
			}
			layout.OrderByTap(dst, filter, taps)
			return zeroPoint(points, r) - offset
		})
	}
	return c, nil
}

// zeroPoint returns entry i of a list that may have one entry for all, or none.
func zeroPoint(points []int, i int) int32 {
	if len(points) == 0 {
		return 0
	}
	return int32(points[i%len(points)])
}

// signedCodes fills dst with integers that are stride apart, less the offset that makes them fit.
func signedCodes(dst []int8, d ir.DType, stored []byte, stride int) (offset int32) {
	if d == ir.U8 {
		offset = -vec.I8.Lowest()
	}
	for i := range dst {
		dst[i] = int8(stored[i*stride] - byte(offset))
	}
	return offset
}

func multiplyBySteps(codes []int8, steps []uint8, block int) {
	for run := range slices.Chunk(codes, block) {
		for i := range run {
			run[i] *= int8(steps[0])
		}
		steps = steps[1:]
	}
}

package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

var panelFormats = map[layout.Name]gemm.Format{
	layout.F32x32: gemm.F32, layout.F16x32: gemm.F16, layout.BF16x32: gemm.BF16, layout.FP8: gemm.FP8,
}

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
	f, blocks := layout.FormatOf(weight.Layout)
	return weight.DType == ir.F32 && (!blocks || f.Float8)
}

// realGroups returns the panels of each group of a weight [rows, channels, taps...] of real numbers. Those
// of a weight that the compiler packed are its own memory.
func (b *Backend) realGroups(v *ir.Value, weight *ir.Tensor, groups int) ([]gemm.Weights, error) {
	return prepared(b, v, nil, groups, func() ([]gemm.Weights, error) {
		rows, panels := weight.Shape[0]/groups, make([]gemm.Weights, groups)
		if holdsCodes(weight.Type()) {
			c, err := b.codeGroups(weight, nil, groups)
			for g := range c.panels {
				panels[g] = gemm.Weights{Rows: rows, Depth: c.panels[g].Depth, Codes: &c.panels[g], Scales: c.scales[g*rows:]}
			}
			return panels, err
		}
		all, err := b.floatPanels(weight)
		for g := range panels {
			panels[g] = all.From(g*rows, rows)
		}
		return panels, err
	})
}

func (b *Backend) floatPanels(weight *ir.Tensor) (gemm.Weights, error) {
	rows, depth, taps := weight.Shape[0], ir.Count(weight.Shape[1:]), ir.Count(weight.Shape[2:])
	panels, storedTaps := weight.Layout.Taps()
	if format, ok := panelFormats[panels]; ok && weight.Quant == nil && storedTaps == taps {
		return gemm.Weights{Data: weight.Data, Format: format, Rows: rows, Depth: depth}, nil
	}
	if to := panelsFor[weight.Layout]; weight.Layout != "" && to != "" && weight.Quant == nil && taps == 1 {
		data, err := layout.Interleave(to, weight.Data, rows, depth)
		return gemm.Weights{Data: data, Format: panelFormats[to], Rows: rows, Depth: depth}, err
	}
	read, err := weight.Rows()
	if err != nil {
		return gemm.Weights{}, err
	}
	packed, filter, panel := gemm.NewWeights(rows, depth), make([]float32, depth), make([]float32, gemm.PanelRows*depth)
	for first := 0; first < rows; first += gemm.PanelRows {
		part := packed.From(first, min(gemm.PanelRows, rows-first))
		for r := range part.Rows {
			read(first+r, filter)
			layout.OrderByTap(panel[r*depth:], filter, taps)
		}
		b.jobRunner().tasks[0].gemm.PackRows(&part, panel, depth)
	}
	return packed, nil
}

var integerPanels = map[ir.DType]layout.Name{ir.I8: layout.I8x32, ir.U8: layout.U8x32, ir.I4: layout.I4x32, ir.U4: layout.U4x32}

// codesLayout returns the layout in which the kernels read a weight of integers, or "" if they read none.
func codesLayout(weight ir.Type) layout.Name {
	sizes, static := weight.Sizes()
	if panels := integerPanels[weight.DType]; panels != "" && static && len(sizes) >= 2 && weight.Elements() > 0 {
		return layout.ByTap(panels, ir.Count(sizes[2:]))
	}
	return ""
}

// readableCodes reports whether a weight is quantized integers, row-major or as the kernels read them.
func readableCodes(weight ir.Type) bool {
	panels := codesLayout(weight)
	return weight.Quant != nil && panels != "" && (weight.Layout == "" || weight.Layout == panels)
}

// holdsCodes reports whether a weight is integers that fit int8, with one scale or one for each row.
func holdsCodes(weight ir.Type) bool {
	q := weight.Quant
	if !readableCodes(weight) {
		return false
	}
	if q.Steps != nil {
		return weight.DType == ir.I4 && q.Zero == nil && q.Block%8 == 0 && weight.Dim(1).Size%q.Block == 0
	}
	return q.Block == 0 && (q.Scale.Type.Rank() == 0 || q.Axis == 0)
}

// codeGroups are the panels of each group of a weight of integers, and the scale of each row.
type codeGroups struct {
	panels []gemm.Codes
	scales []float32
}

// codeGroups takes a weight [rows, channels, taps...] that holdsCodes, or else one of plain 8-bit integers
// with its zero points. The panels of a weight that the compiler packed are its own memory.
func (b *Backend) codeGroups(weight, zeros *ir.Tensor, groups int) (c codeGroups, err error) {
	rows, depth := weight.Shape[0]/groups, ir.Count(weight.Shape[1:])
	all := gemm.Codes{Data: weight.Data, Nibbles: weight.DType.Bits() == 4, Rows: rows, Depth: depth}
	if weight.Layout == "" && weight.Len() > 0 {
		all.Data, err = layout.Interleave(codesLayout(weight.Type()), weight.Data, weight.Shape[0], depth)
	}
	if q := weight.Quant; q != nil && err == nil {
		var scales, steps *ir.Tensor
		if scales, zeros, steps, err = loadEncoding(q); err == nil {
			c.scales = slices.Repeat(floatsOf(scales), weight.Shape[0]/scales.Len())
		}
		if steps != nil {
			all.Factors, all.Block = factorsByPanel(steps), q.Block
		}
	}
	if err != nil {
		return c, err
	}
	points, offset := ir.IntsOf(zeros), map[ir.DType]int32{ir.U8: 128, ir.U4: 8}[weight.DType]
	c.panels = make([]gemm.Codes, groups)
	for g := range c.panels {
		c.panels[g] = all.From(g * rows)
		b.jobRunner().tasks[0].gemm.Complete(&c.panels[g], func(r int) int32 { return zeroPoint(points, g*rows+r) - offset })
	}
	return c, nil
}

func loadEncoding(q *ir.Quant) (scales, zeros, steps *ir.Tensor, err error) {
	load := func(c *ir.Constant) (t *ir.Tensor) {
		if c != nil && err == nil {
			t, err = c.Load()
		}
		return t
	}
	scales, zeros, steps = load(q.Scale), load(q.Zero), load(q.Steps)
	return scales, zeros, steps, err
}

// factorsByPanel orders LPBQ's steps as gemm.Codes takes them.
func factorsByPanel(steps *ir.Tensor) []byte {
	rows, blocks := steps.Shape[0], steps.Shape[1]
	factors := make([]byte, (rows+gemm.PanelRows-1)/gemm.PanelRows*gemm.PanelRows*blocks)
	for first := 0; first < rows; first += gemm.PanelRows {
		vec.TransposeAny(factors[first*blocks:], steps.Data[first*blocks:],
			vec.Block{N: blocks, Rows: min(gemm.PanelRows, rows-first), DstStride: gemm.PanelRows, XStride: blocks})
	}
	return factors
}

// zeroPoint returns entry i of a list that may have one entry for all, or none.
func zeroPoint(points []int, i int) int32 {
	if len(points) == 0 {
		return 0
	}
	return int32(points[i%len(points)])
}

package cost

import (
	"slices"

	"github.com/seam/seam/ir"
)

// The HTP holds a tensor in tiles of 2 KiB: 8 rows, 32 channels, and as many columns as fit.
const (
	tileRows = 8
	lanes    = 32
)

// form is how Qualcomm's compiler holds a value.
type form struct {
	// image says that the second axis, the channels, is held last.
	image bool
	// maker is the ONNX op that made it, for the ops that are fused with the next.
	maker string
}

func sizes(v *ir.Value) []int {
	bounds, _ := v.Shape.Bounds()
	return bounds
}

// size is that of one axis, or 1 if there is no such axis.
func size(v *ir.Value, axis int) int {
	if axis, err := ir.Axis(axis, v.Rank()); err == nil {
		return max(sizes(v)[axis], 1)
	}
	return 1
}

func padded(length, multiple int) float64 {
	return float64((max(length, 1) + multiple - 1) / multiple * multiple)
}

func elementBytes(v *ir.Value) int { return min(max(v.DType.Size(), 1), 2) }

func tileColumns(v *ir.Value) int { return 8 / elementBytes(v) }

// pixels counts those of an image, in whole tiles. A sequence is an image of one row.
func pixels(v *ir.Value) float64 {
	rows := 1
	if v.Rank() > 3 {
		rows = size(v, -2)
	}
	images := v.Elements() / size(v, 1) / rows / size(v, -1)
	return float64(images) * padded(rows, tileRows) * padded(size(v, -1), tileColumns(v))
}

// foldedRows counts rows that are folded into whole tiles.
func foldedRows(rows int, like *ir.Value) float64 { return padded(rows, tileRows*tileColumns(like)) }

// held counts the elements of v, with their padding. Single rows and pixels are not put in tiles.
func held(v *ir.Value, f form) float64 {
	if f.image && v.Elements() > size(v, 1) {
		return pixels(v) * padded(size(v, 1), lanes)
	}
	if rows := v.Elements() / size(v, -1); !f.image && rows >= tileRows && size(v, -1) > 1 {
		return padded(rows, tileRows) * padded(size(v, -1), lanes)
	}
	return float64(v.Elements())
}

// order lists the axes of a value in the order in which they are held.
func (f form) order(rank int) []int {
	axes := make([]int, rank)
	for i := range axes {
		axes[i] = i
	}
	if f.image && rank > 2 {
		return append(slices.Delete(axes, 1, 2), 1)
	}
	return axes
}

// isSequence holds for an image of one row, which leaves most of each tile empty.
func isSequence(v *ir.Value) bool { return size(v, -1) > 1 && (v.Rank() < 4 || size(v, -2) == 1) }

// flat holds for a value that is the same in either form.
func flat(v *ir.Value) bool {
	return v.Rank() < 3 || size(v, 1) == 1 || v.Elements() == size(v, 0)*size(v, 1)
}

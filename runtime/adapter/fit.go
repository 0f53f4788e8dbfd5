package adapter

import (
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/lora"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/rotation"
)

// mostChange bounds an update's norm, as a share of its weight's, where activations have fixed ranges. Those
// were calibrated without the adapter.
const mostChange = 0.25

// A term is what one pair adds to one site.
type term struct {
	*pair
	weight *lora.Weight
	part   lora.Part
}

// fitter is one thread's scratch memory.
type fitter struct {
	down, up  []float32
	rotations map[int]*rotation.Rotation
}

func (f *fitter) rotate(x []float32, width, inner int) {
	if f.rotations == nil {
		f.rotations = map[int]*rotation.Rotation{}
	}
	if f.rotations[width] == nil {
		f.rotations[width] = rotation.New(width)
	}
	f.rotations[width].Apply(x, inner)
}

func (f *fitter) update(site lora.Site, terms []term) (lora.Update, error) {
	u := lora.Update{Rows: site.Rows, Cols: site.Cols}
	for _, t := range terms {
		u.Blocks = append(u.Blocks, lora.Block{Row: t.part.Row, Rows: t.part.Rows(), First: u.Rank, Rank: t.down.rows})
		u.Rank += t.down.rows
	}
	u.Down = panels(u.Rank, u.Cols)
	for i, t := range terms {
		b := &u.Blocks[i]
		f.load(t)
		if err := f.checkSize(t); err != nil {
			return u, err
		}
		f.follow(site.Change, b)
		f.balance(b.Rank)
		if b.Up = panels(b.Rows, b.Rank); !pack(u.Down, b.First, f.down, u.Cols) || !pack(b.Up, 0, f.up, b.Rank) {
			return u, fmt.Errorf("its matrices for %s hold NaN, or numbers too large for fp16: train or convert it again", t.name)
		}
	}
	return u, nil
}

// load reads down whole, and the part's rows of up times the scale.
func (f *fitter) load(t term) {
	rank, cols := t.down.rows, t.down.cols
	f.down, f.up = slices.Grow(f.down[:0], rank*cols)[:rank*cols], slices.Grow(f.up[:0], t.part.Rows()*rank)
	for k := range rank {
		t.down.readRow(k, f.down[k*cols:])
	}
	for _, run := range t.part.Runs {
		for row := range run[1] {
			if row += run[0]; t.order != nil {
				row = t.order.Row(row)
			}
			f.up = f.up[:len(f.up)+rank]
			t.up.readRow(row, f.up[len(f.up)-rank:])
		}
	}
	for i := range f.up {
		f.up[i] *= float32(t.scale)
	}
}

// lengths returns those of down's rows and of up's columns.
func (f *fitter) lengths(rank int) (down, up []float64) {
	down, up = make([]float64, rank), make([]float64, rank)
	for row := range slices.Chunk(f.up, rank) {
		for k, x := range row {
			up[k] += float64(x) * float64(x)
		}
	}
	for k, cols := 0, len(f.down)/rank; k < rank; k++ {
		squares := 0.0
		for _, x := range f.down[k*cols:][:cols] {
			squares += float64(x) * float64(x)
		}
		down[k], up[k] = math.Sqrt(squares), math.Sqrt(up[k])
	}
	return down, up
}

// checkSize takes down's rows to be orthogonal, as they nearly are.
func (f *fitter) checkSize(t term) error {
	if t.weight.Norm == 0 {
		return nil
	}
	down, up := f.lengths(t.down.rows)
	norm := 0.0
	for k := range down {
		norm = math.Hypot(norm, down[k]*up[k])
	}
	if share := norm * math.Sqrt(float64(t.weight.Rows)/float64(t.part.Rows())) / t.weight.Norm; share > mostChange {
		return option.Errorf("it changes %s by %.0f%%, and the calibrated ranges of a quantized model hold up to %.0f%%: "+
			"compile with ‹precision› keep, or %s", t.name, 100*share, 100*mostChange, mergeIt)
	}
	return nil
}

// follow does to the matrices what quantization did to their weight.
func (f *fitter) follow(c lora.Change, b *lora.Block) {
	cols := len(f.down) / b.Rank
	scaleColumns := func(factors []float32) {
		for row := range slices.Chunk(f.down, cols) {
			for i, factor := range factors {
				row[i] *= factor
			}
		}
	}
	if scaleColumns(c.Gain); c.TurnsCols {
		f.rotate(f.down, cols, 1)
	}
	if scaleColumns(c.Factors); c.TurnsRows {
		f.rotate(f.up, b.Rows, b.Rank)
	}
	for row := 0; c.Divisors != nil && row < b.Rows; row++ {
		for k := range b.Rank {
			f.up[row*b.Rank+k] /= c.Divisors[b.Row+row]
		}
	}
}

// balance gives a row of down and its column of up elements of one size, far from both ends of fp16. No row gets
// longer than 1, so that what lies between the two products is no larger than the layer's operand.
func (f *fitter) balance(rank int) {
	down, up := f.lengths(rank)
	cols, rows, inverses := len(f.down)/rank, len(f.up)/rank, make([]float32, rank)
	for k := range rank {
		factor := 0.0
		if down[k] != 0 && up[k] != 0 {
			// A power of two leaves numbers that came as fp16 exact.
			factor = math.Exp2(math.Floor(math.Log2(min(math.Sqrt(up[k]/down[k]*math.Sqrt(float64(cols)/float64(rows))), 1/down[k]))))
			inverses[k] = float32(1 / factor)
		}
		for i := range cols {
			f.down[k*cols+i] *= float32(factor)
		}
	}
	for row := range slices.Chunk(f.up, rank) {
		for k, inverse := range inverses {
			row[k] *= inverse
		}
	}
}

func panels(rows, cols int) []byte {
	return ir.AlignedBytes(2 * cols * ((rows + layout.PanelRows - 1) / layout.PanelRows * layout.PanelRows))
}

// pack stores rows in lora.Layout, from one on, and reports whether all are finite there.
func pack(dst []byte, row int, values []float32, cols int) (finite bool) {
	halves, finite := ir.View[uint16](&ir.Tensor{DType: ir.F16, Shape: []int{len(dst) / 2}, Data: dst}), true
	for ; len(values) > 0; row, values = row+1, values[cols:] {
		lane := halves[row/layout.PanelRows*layout.PanelRows*cols+row%layout.PanelRows:]
		for c, x := range values[:cols] {
			// Loading spends most of its time here, so fp16's normal numbers are rounded in line.
			bits := math.Float32bits(x)
			if size := bits &^ (1 << 31); size >= 0x38800000 && size < 0x477fe000 {
				lane[c*layout.PanelRows] = uint16(bits>>16)&(1<<15) | uint16((size-0x38000000+0xfff+size>>13&1)>>13)
				continue
			}
			half := float16.Fromfloat32(x)
			lane[c*layout.PanelRows], finite = half.Bits(), finite && half.IsFinite()
		}
	}
	return finite
}

package checkpoint

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

// FromCodes returns a weight that a file scatters over several tensors. When it is read, fill gathers each
// row's codes, scales and offsets for layout n, which has no sub-scales.
func FromCodes(name string, shape []int, n layout.Name, fill func(r int, row *layout.Row) error) *Tensor {
	f, _ := layout.FormatOf(n)
	// Until it is repacked, a row is these fields one after another.
	fields := func(row *layout.Row) [][]byte {
		return [][]byte{row.Codes, ir.FromSlice(row.Scales).Data, ir.FromSlice(row.Offsets).Data}
	}
	t := &Tensor{Name: name, Shape: shape, Format: Format{Layout: n}}
	t.Format.Repack = func(data []byte, rows, cols int) ([]byte, error) {
		return layout.PackCodes(n, rows, cols, func(_ int, row *layout.Row) {
			for _, field := range fields(row) {
				data = data[copy(field, data):]
			}
		})
	}
	t.Read = func() ([]byte, error) {
		row := f.NewRow(t.Cols())
		parts := fields(row)
		data := make([]byte, 0, t.Rows()*len(slices.Concat(parts...)))
		for r := range t.Rows() {
			if err := fill(r, row); err != nil {
				return nil, fmt.Errorf("tensor %s, row %d: %w", name, r, err)
			}
			if !isFinite(&f, row) {
				return nil, fmt.Errorf("tensor %s holds a value or a scale that is not finite in row %d: the file is damaged", name, r)
			}
			for _, part := range parts {
				data = append(data, part...)
			}
		}
		return data, nil
	}
	return t
}

func isFinite(f *layout.Format, row *layout.Row) bool {
	if f.Float8 && bytes.IndexByte(row.Codes, 0x7f) >= 0 || f.Float8 && bytes.IndexByte(row.Codes, 0xff) >= 0 { // E4M3's NaNs
		return false
	}
	return !slices.ContainsFunc(row.Scales, func(s float32) bool { return !(math.Abs(float64(s)) <= math.MaxFloat32) })
}

// AsStored returns a weight that has Format.Columns as a matrix of its stored columns.
func (t *Tensor) AsStored() *ir.Constant {
	stored := *t
	stored.Format.Columns = nil
	return stored.Matrix()
}

// inOrder returns a weight that has Format.Columns as float32, with each column in its place.
func (t *Tensor) inOrder() *ir.Constant {
	return ir.Derive(ir.TypeOf(ir.F32, t.Rows(), t.Cols()), func(in []*ir.Tensor) (*ir.Tensor, error) {
		read, err := in[0].Rows()
		if err != nil {
			return nil, err
		}
		out, row := ir.NewTensor(ir.F32, t.Rows(), t.Cols()), make([]float32, t.Cols())
		for r := range t.Rows() {
			read(r, row)
			dst := ir.View[float32](out)[r*len(row):]
			for i, column := range t.Format.Columns {
				dst[column] = row[i]
			}
		}
		return out, nil
	}, t.AsStored())
}

// ErrActOrder refuses a weight that has Format.Columns, where its input cannot be put in that order.
func (t *Tensor) ErrActOrder() error {
	return fmt.Errorf("%s is quantized in act-order (desc_act, actorder), which Seam does not support for experts, "+
		"embeddings and the head: use a model that was quantized without it, or with static groups", t.Name)
}

// UnroundedActivations records that the weights were published with settings that round activations.
func (n *Notes) UnroundedActivations(settings ...string) {
	n.Add("activations-unrounded", "the weights keep their published values, but the rounding of activations "+
		"that goes with them (%s) is not applied; ‹precision› decides how activations are held", strings.Join(settings, ", "))
}

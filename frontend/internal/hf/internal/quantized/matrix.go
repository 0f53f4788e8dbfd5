package quantized

import (
	"cmp"
	"errors"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

// matrix is a quantized weight, however a file packs it. An integer's value is (code - zero point) * scale.
type matrix struct {
	scheme
	name  string
	shape []int // a third axis stacks experts

	codes    func(r int, dst []uint8) // unsigned, for each column
	scale    func(r, group int) float32
	zeros    func(r int, dst []uint8) // for each group; nil if all are in the middle of the codes
	zeroBias int
	order    []int // of the columns, if the groups are not runs of them
}

func (m *matrix) columns() int { return m.shape[len(m.shape)-1] }
func (m *matrix) height() int  { return m.shape[len(m.shape)-2] }
func (m *matrix) allRows() int { return ir.Count(m.shape[:len(m.shape)-1]) }
func (m *matrix) group() int   { return cmp.Or(m.cols, m.columns()) }

// grid returns the number of scales down and across.
func (m *matrix) grid() (down, across int) {
	return m.scaleRow(m.allRows()-1) + 1, ceilDiv(m.columns(), m.group())
}

// scaleRow returns the row of scales that serves row r.
func (m *matrix) scaleRow(r int) int {
	rows := cmp.Or(m.rows, m.height())
	return r/m.height()*ceilDiv(m.height(), rows) + r%m.height()/rows
}

// sortColumns brings together the columns of each group, which act-order scatters.
func (m *matrix) sortColumns(p *parts, indices *stored) {
	if indices == nil {
		return
	}
	p.expect(indices, m.columns())
	groups := indices.integers()
	if p.err != nil || slices.Max(groups) == -1 { // compressed-tensors' mark for none
		return
	}
	order := make([]int, len(groups))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(groups[a], groups[b]) })
	for i, column := range order {
		if groups[column] != i/m.group() {
			p.fail("tensor %s does not put the columns in groups of %d", indices.name, m.group())
			return
		}
	}
	if !slices.IsSorted(order) {
		m.order = order
	}
}

func (m *matrix) isOffCentre() bool {
	_, across := m.grid()
	zeros := make([]uint8, across)
	for r := 0; m.zeros != nil && r < m.allRows(); r++ {
		m.zeros(r, zeros)
		if slices.ContainsFunc(zeros, func(z uint8) bool { return int(z)+m.zeroBias != 1<<(m.bits-1) }) {
			return true
		}
	}
	return false
}

// integerLayouts are in order of size. Their scales are fp32, even for a file's fp16: the CPU rounds activations
// to 8 bits for other layouts, and weight-only quantization does not allow for that.
var integerLayouts = []layout.Name{
	layout.Q4F32, layout.Q5F32, layout.Q4G16F32, layout.Q8F32, layout.Q8G16F32, layout.Q8F32Min, layout.Q8G16F32Min,
}

// format returns the smallest that holds the matrix. Taking the zero point from a code costs one more bit,
// which is less than an offset would, and is exact. Only codes of 8 bits have none to spare.
func (m *matrix) format(centred bool) (f layout.Format) {
	if m.number != integer {
		f, _ = layout.FormatOf(map[number]layout.Name{fp8: layout.FP8, nvfp4: layout.NVFP4F32, mxfp4: layout.MXFP4}[m.number])
		return f
	}
	bits := m.bits
	if m.hasZeros && !centred {
		bits++
	}
	for _, name := range integerLayouts {
		f, _ = layout.FormatOf(name)
		if (f.Bits >= bits || f.Offsets) && m.cols%f.Group == 0 {
			break
		}
	}
	return f
}

func (m *matrix) tensor(centred bool) *checkpoint.Tensor {
	f := m.format(centred)
	t := checkpoint.FromCodes(m.name, m.shape, f.Name, func(r int, row *layout.Row) error { return m.fill(&f, r, row) })
	t.Format.Columns = m.order
	return t
}

func (m *matrix) fill(f *layout.Format, r int, row *layout.Row) error {
	codes := row.Codes[:m.columns()]
	m.codes(r, codes)
	if m.order != nil {
		scattered := slices.Clone(codes)
		for i, column := range m.order {
			codes[i] = scattered[column]
		}
	}
	var zeros []uint8
	if m.zeros != nil {
		zeros = make([]uint8, ceilDiv(len(codes), m.group()))
		m.zeros(r, zeros)
	}
	if m.bits < 8 && (slices.Max(codes)>>m.bits != 0 || zeros != nil && slices.Max(zeros)>>m.bits != 0) {
		return errors.New("a code has more bits than quantization_config says")
	}
	for g := range ceilDiv(len(codes), f.Group) {
		source, zero := g*f.Group/m.group(), 1<<(m.bits-1)
		if row.Scales[g] = m.scale(r, source); zeros != nil {
			zero = int(zeros[source]) + m.zeroBias
		}
		switch {
		case f.Table != nil:
			row.Scales[g] /= 2 // the levels of FP4 are doubled
		case f.Offsets:
			row.Offsets[g] = float32(f.Zero-zero) * row.Scales[g]
		case m.number == integer:
			group := codes[g*f.Group : min((g+1)*f.Group, len(codes))]
			for i := range group {
				group[i] += uint8(f.Zero - zero)
			}
		}
	}
	return nil
}

package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/conv"
	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	bind(func(b *Backend, n *ir.Node, o op.Linear) (Kernel, error) {
		return b.linear(n, productOf(n, o.Act)), nil
	})
	bind(func(b *Backend, n *ir.Node, o op.DynamicLinear) (Kernel, error) {
		return b.linear(n, product{numbers: dynamicCodes, act: functionOf(o.Act)}), nil
	})
}

// numbers is the arithmetic of a product.
type numbers int

const (
	floats       numbers = iota
	staticCodes          // x's type is quantized
	dynamicCodes         // x is F32, and is quantized by its own range
	bareCodes            // x and the weight are plain integers with zero points as operands; the result is I32
)

// product multiplies rows or windows of the first operand by a weight, the second. A bias is the third,
// and a residual the fourth.
type product struct {
	numbers numbers
	act     function
	output  *vec.Encoding

	groups, rows   int
	columns, depth int            // of one group
	windows        *conv.Geometry // nil if the rows are stored as such
	excited        bool           // the rows are excitedRows

	floats  []gemm.Weights
	codes   codeGroups
	bias    []float32 // of a product of codes
	input   vec.Encoding
	padding []byte  // a pixel of zeros
	dynamic *[]byte // the codes of x
}

func productOf(n *ir.Node, act op.Unary) product {
	p := product{act: functionOf(act)}
	if n.In[0].Quant != nil {
		p.numbers = staticCodes
	}
	return p
}

// accepts reports whether p can compute the node, and takes the encodings from its types.
func (p *product) accepts(n *ir.Node) bool {
	x, weight := n.In[0], n.In[1]
	switch p.numbers {
	case floats:
		return (holdsFloats(weight) || holdsCodes(weight.Type)) && plainFloats(n.In[:1], n.In[2:], n.Out)
	case bareCodes:
		p.input.Kind = storageKinds[x.DType]
		return storedPlainly(slices.Concat(n.In, n.Out)...) && perRow(n.Operand(2), 1) && perRow(n.Operand(3), weight.Rank())
	case dynamicCodes:
		return holdsCodes(weight.Type) && p.act.scalar == nil && plainFloats(n.In[:1], n.Out)
	}
	codecs, ok := codecsOf(x, n.Out[0])
	if ok && codecs[1].encoded {
		p.output = &codecs[1].Encoding
	}
	if ok {
		p.input = codecs[0].Encoding
	}
	return ok && holdsCodes(weight.Type) && p.act.scalar == nil && len(n.In) <= 3
}

// perRow reports whether zero points, if present, are one, or one for each entry of the first of several axes.
func perRow(zeros *ir.Value, rank int) bool {
	if zeros == nil {
		return true
	}
	count := zeros.Elements()
	return zeros.Static() && (count == 1 || (rank > 1 && zeros.Rank() == rank && zeros.Dim(0).Size == count))
}

// parameters returns the operands whose contents a plan depends on.
func (p *product) parameters(n *ir.Node) []*ir.Value {
	if p.numbers == floats {
		return n.In[1:2]
	}
	return n.In[1:]
}

func (b *Backend) linear(n *ir.Node, p product) Kernel {
	if !p.accepts(n) {
		return nil
	}
	return b.planned(func(out, in []*ir.Tensor) ([]job, error) {
		p.groups, p.rows = 1, out[0].Len()/in[1].Shape[0]
		return p.plan(b, n, in)
	}, p.parameters(n)...)
}

// dynamicScratch holds the codes of a dynamically quantized operand.
type dynamicScratch []byte

func (p *product) plan(b *Backend, n *ir.Node, in []*ir.Tensor) (jobs []job, err error) {
	p.columns, p.depth = in[1].Shape[0]/p.groups, ir.Count(in[1].Shape[1:])
	if p.numbers == floats {
		p.floats, err = b.realGroups(n.In[1], in[1], p.groups)
	} else {
		err = p.prepareCodes(b, n, in)
	}
	if p.numbers == dynamicCodes {
		p.dynamic = (*[]byte)(sharedState[dynamicScratch](b))
		vec.Scratch(p.dynamic, in[0].Len())
		jobs = quantizeDynamically(in[0].Len(), &p.input, func(*task) []byte { return *p.dynamic })
	}
	if p.windows != nil {
		p.padding = make([]byte, 4*in[1].Shape[1])
		if p.numbers != floats {
			jobs = append(jobs, job{1, 1, p.encodePadding})
		}
	}
	grid := b.divide(p.rows, p.columns, p.depth, p.groups, p.windows != nil || p.excited)
	multiply := job{p.groups * grid.Parts(), ownTask, func(t *task, first, end int) {
		for i := first; i < end; i++ {
			if group, part := i%p.groups, grid.Part(i/p.groups); p.numbers == floats {
				p.multiplyFloats(t, group, part)
			} else {
				p.multiplyCodes(t, group, part)
			}
		}
	}}
	return append(jobs, multiply), err
}

func (p *product) prepareCodes(b *Backend, n *ir.Node, in []*ir.Tensor) (err error) {
	var zeros *ir.Tensor
	var zerosValue *ir.Value
	if p.numbers == bareCodes {
		p.input.Zero, zeros, zerosValue = zeroPoint(ir.IntsOf(ir.Optional(in, 2)), 0), ir.Optional(in, 3), n.Operand(3)
	} else if bias := ir.Optional(in, 2); bias != nil {
		if bias, err = asFloats(bias); err != nil {
			return err
		}
		p.bias = floatsOf(bias)
	}
	p.codes, err = prepared(b, n.In[1], zerosValue, p.groups, func() (codeGroups, error) { return b.codeGroups(in[1], zeros, p.groups) })
	return err
}

func (p *product) encodePadding(t *task, _, _ int) {
	zeros := t.scratch(0, len(p.padding)/4)
	clear(zeros)
	t.vec.Narrow(vec.Encoding{Kind: p.input.Kind, Scale: 1, Zero: p.input.Zero}, p.padding, zeros, vec.Run(len(zeros)))
}

// operand returns a group's rows in x, whose elements have size bytes: as such, or as a source.
func (p *product) operand(t *task, x []byte, size, group int) ([]byte, gemm.Source) {
	if p.excited {
		t.excited = excitedRows{t.vec, vec.As[float32](x), floatsOf(t.in[factorsOperand]), p.depth}
		return nil, &t.excited
	}
	if p.windows == nil {
		return x[group*p.depth*size:], nil
	}
	channels := p.depth / p.windows.Taps()
	t.patches = conv.Patches{Geometry: p.windows, Vec: t.vec, Images: x[min(group*channels*size, len(x)):],
		Size: size, Channels: channels, Pixel: p.groups * channels, Padding: p.padding, Room: &t.staged}
	return nil, &t.patches
}

// fromColumn returns a list from an entry on, or nil if it is absent.
func fromColumn(list []float32, column int) []float32 {
	if list == nil {
		return nil
	}
	return list[column:]
}

func (p *product) multiplyFloats(t *task, group int, part gemm.Part) {
	a, source := p.operand(t, t.in[0].Data, 4, group)
	first, width := group*p.columns, p.groups*p.columns
	y := floatsOf(t.out[0])[first:]
	t.gemm.Multiply(&gemm.Product{
		A: vec.As[float32](a), AStride: p.groups * p.depth, Source: source, B: p.floats[group],
		Bias: fromColumn(floatsOf(ir.Optional(t.in, 2)), first), Act: p.act.Activation,
		Residual: fromColumn(floatsOf(ir.Optional(t.in, 3)), first), ResidualStride: width, C: y, CStride: width,
	}, part)
	for row := part.Row; p.act.scalar != nil && row < part.Row+part.Rows; row++ {
		p.act.applyInPlace(t.vec, y[row*width+part.Column:][:part.Columns])
	}
}

func (p *product) multiplyCodes(t *task, group int, part gemm.Part) {
	x := t.in[0].Data
	if p.dynamic != nil {
		x = *p.dynamic
	}
	a, source := p.operand(t, x, p.input.Kind.Bytes(), group)
	first := group * p.columns
	t.gemm.MultiplyInts(&gemm.IntProduct{
		A: a, AStride: p.groups * p.depth, Source: source, Input: p.input, B: &p.codes.panels[group],
		Scales: fromColumn(p.codes.scales, first), Bias: fromColumn(p.bias, first), Act: p.act.Activation,
		C: t.out[0].Data[first*t.out[0].DType.Size():], CStride: p.groups * p.columns, Output: p.output,
	}, part)
}

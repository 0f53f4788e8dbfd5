package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// excited (x, weight, bias, addend, factors) is a convolution of single pixels, each of which is first multiplied by
// its image's factors, as after a squeeze and excitation. The bias and the addend may be absent. Only Optimize makes it.
type excited struct {
	conv     reordered // of a Conv or a residual
	operands int       // that conv takes
}

const factorsOperand = 4

func (e excited) Name() string { return e.conv.Name() }

func (e excited) Infer(in []*ir.Value) ([]ir.Type, error) { return e.conv.Infer(in[:e.operands]) }

func (e excited) MACs(n *ir.Node) int64 {
	return e.conv.MACs(&ir.Node{In: n.In[:e.operands], Out: n.Out})
}

func (e excited) Eval(out, in []*ir.Tensor) error {
	x, err := evaluate(op.Mul, in[0], in[factorsOperand])
	if err != nil {
		return err
	}
	return e.conv.Eval(out, append([]*ir.Tensor{x}, in[1:e.operands]...))
}

// convolution returns a Conv or a residual's, with the activation that follows everything.
func convolution(o ir.Op) (c op.Conv, is bool) {
	r, adds := o.(residual)
	if !adds {
		c, is = o.(op.Conv)
		return c, is
	}
	c, is = r.op.(op.Conv)
	c.Act = r.act
	return c, is
}

// fuseExcitations keeps the multiplied image out of memory.
func fuseExcitations(g *ir.Graph) {
	users, absorbed := g.Users(), rewrite.Patch{}
	for _, n := range g.Nodes {
		r, _ := n.Op.(reordered)
		c, is := convolution(r.op)
		if !is || c.Groups > 1 || !holdsFloats(n.In[1]) || !plainFloats(n.In[:1], n.In[2:], n.Out) ||
			slices.ContainsFunc(n.In, func(v *ir.Value) bool { return v != nil && !v.Static() }) {
			continue
		}
		mul := n.In[0].Def
		if mul == nil || mul.Op != ir.Op(op.Mul) || len(users[n.In[0]]) != 1 || !plainFloats(mul.In) || !isPointwise(c, n) || n.In[0].Elements() == 0 {
			continue
		}
		image, last := n.In[0].Shape, n.In[0].Rank()-1
		pixel := slices.Concat(image[:1], slices.Repeat(ir.Shape{ir.Fixed(1)}, last-1), image[last:])
		for i, x := range mul.In {
			if factors := mul.In[1-i]; slices.Equal(x.Shape, image) && slices.Equal(factors.Shape, pixel) {
				n.Op, n.Sources, absorbed[mul] = excited{r, len(n.In)}, slices.Concat(mul.Sources, n.Sources), nil
				n.In = []*ir.Value{x, n.In[1], n.Operand(2), n.Operand(3), factors}
				break
			}
		}
	}
	absorbed.Apply(g, "cpu.fuseExcitations")
}

func init() {
	bind(func(b *Backend, n *ir.Node, e excited) (Kernel, error) {
		c, _ := convolution(e.conv.op)
		return b.linear(n, product{act: functionOf(c.Act), excited: true}), nil
	})
}

// excitedRows are the pixels of images times their factors.
type excitedRows struct {
	vec             *vec.Kernels
	images, factors []float32
	channels        int
}

// Gather implements gemm.Source, for rows of floats that follow each other.
func (e *excitedRows) Gather(dst []byte, _, row, rows, k, depth int) {
	pixels := len(e.images) / len(e.factors)
	for to, end := vec.As[float32](dst), row+rows; row < end; {
		count := min(pixels-row%pixels, end-row)
		e.vec.CombineRows(vec.Mul, to, e.images[row*e.channels+k:], e.factors[row/pixels*e.channels+k:], vec.Pairing{N: depth, Rows: count, AStride: e.channels})
		to, row = to[count*depth:], row+count
	}
}

// Locate implements gemm.Source.
func (*excitedRows) Locate(_, _ int) *gemm.Windows { return nil }

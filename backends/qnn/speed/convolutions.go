package speed

import (
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// mostColours is the most channels of what counts as a picture.
const mostColours = 4

// stem computes a Conv of a picture on blocks of pixels, so that the matrix unit has more than three
// channels to work on. Without a stride, it computes a block of results at a time too.
func stem(b builder, n *ir.Node) *ir.Value {
	c, is := convolutionOf(n, 2)
	g := c.window
	if !is || c.Groups > 1 || c.x.Dim(1).Size > mostColours || g.Strides[0] != g.Strides[1] || slices.Max(g.Dilations) > 1 || slices.Min(g.In) < 64 {
		return nil
	}
	colours, filters, stride := c.x.Dim(1).Size, c.out.Dim(1).Size, g.Strides[0]
	side := max(stride, 2)
	results := side / stride // along each side of a block
	wideKernel := slices.Min(g.Kernel) >= 7 || slices.Min(g.Kernel) >= 5 && c.x.DType != ir.U16
	if gains := stride == 2 || stride == 1 && wideKernel || slowToLayOut(c.x); !gains || stride == 1 && filters < lanes {
		return nil
	}
	var kernel, shift [2]int
	pads := make([]int, 4)
	for axis := range 2 {
		pads[axis] = arith.CeilDiv(g.Begin[axis], side)
		shift[axis] = pads[axis]*side - g.Begin[axis]
		kernel[axis] = arith.CeilDiv(shift[axis]+g.Kernel[axis]+side-stride, side)
		pads[2+axis] = g.Out[axis]/results + kernel[axis] - 1 - pads[axis] - g.In[axis]/side
		if g.In[axis]%side != 0 || g.Out[axis]%results != 0 || pads[2+axis] < 0 {
			return nil
		}
	}
	filter, taps := func(r int) int { return r % filters }, kernel[0]*kernel[1]
	shape := []int{filters * results * results, colours * side * side, kernel[0], kernel[1]}
	weight := rearranged(c.weight, shape, filter, func(r, j int) int {
		result, pixel := r/filters, j/taps/colours
		y := j%taps/kernel[1]*side + pixel/side - shift[0] - result/results
		x := j%kernel[1]*side + pixel%side - shift[1] - result%results
		if y < 0 || y >= g.Kernel[0] || x < 0 || x >= g.Kernel[1] {
			return -1
		}
		return (j/taps%colours*g.Kernel[0]+y)*g.Kernel[1] + x
	})
	y := b.as(c.out, op.Conv{Window: op.Window{Pads: pads}, Act: c.Act}, b.inBlocks(c.x, side), weight, withRows(c.bias, shape[0], filter))
	if results == 1 {
		return y
	}
	return b.as(c.out, export.Blocks{Side: results, ToSpace: true}, y)
}

// slowToLayOut holds for a picture that has just been rounded to bytes, in rows of between one and two
// of the HTP's vectors. It would put its channels last faster if they had 16 bits.
func slowToLayOut(x *ir.Value) bool {
	const vectorBytes = 128
	width := x.Dim(3).Size
	return x.DType == ir.U8 && op.Is(x, op.Convert{}) && x.Def.In[0].Quant == nil && x.Dim(1).Size > 1 && width > vectorBytes && width < 2*vectorBytes
}

// inBlocks is a SpaceToDepth, which is done at 16 bits for a picture that is slowToLayOut. The steps there
// are 257 times finer, and rounding twice by an odd factor gives the same byte as rounding once.
func (b builder) inBlocks(x *ir.Value, side int) *ir.Value {
	scale, zero, _ := x.Quant.Scalar()
	if !slowToLayOut(x) {
		return b.as(x, export.Blocks{Side: side}, x)
	}
	const finer = 257
	wide := &ir.Value{Type: ir.Type{DType: ir.U16, Quant: ir.PerTensor(scale/finer, zero*finer)}}
	return b.Stored(b.as(wide, export.Blocks{Side: side}, b.Stored(x.Def.In[0], wide)), x)
}

// grouped returns a Conv of several groups that is not depthwise, and the channels of a group.
func grouped(n *ir.Node) (c convolution, width int, ok bool) {
	if c, ok = convolutionOf(n, 2); !ok {
		return c, 0, false
	}
	width = c.weight.Dim(1).Size
	return c, width, c.Groups > 1 && width > 1
}

// dense computes the groups of c from first on as one, whose weight has zeros between them.
func (b builder) dense(c convolution, first int) *ir.Value {
	shape := sizes(c.weight)
	filters, columns, width := shape[0]/c.Groups, ir.Count(shape[1:]), shape[1]
	shape[0], shape[1] = filters*(c.Groups-first), width*(c.Groups-first)
	row := func(r int) int { return first*filters + r }
	weight := rearranged(c.weight, shape, row, func(r, j int) int {
		if j/columns != r/filters {
			return -1
		}
		return j % columns
	})
	x := b.Slice(c.x, 1, first*width, c.Groups*width)
	return b.as(c.out, op.Conv{Window: c.Window, Act: c.Act}, x, weight, withRows(c.bias, shape[0], row))
}

func denseGroups(b builder, n *ir.Node) *ir.Value {
	if c, _, is := grouped(n); is && c.x.Dim(1).Size <= 8*lanes {
		return b.dense(c, 0)
	}
	return nil
}

// wholeGroups parts the groups that fill the matrix unit's lanes from those left over, which it computes
// as one. Qualcomm's compiler packs narrow groups only if they leave no lane empty.
func wholeGroups(b builder, n *ir.Node) *ir.Value {
	c, width, is := grouped(n)
	if !is || width >= lanes || c.x.Dim(1) != c.out.Dim(1) {
		return nil
	}
	whole := c.Groups
	for whole*width%lanes != 0 {
		whole--
	}
	switch whole {
	case c.Groups:
		return nil
	case 0:
		return b.dense(c, 0)
	}
	o, channels := c.Conv, whole*width
	o.Groups = whole
	first := b.as(c.out, o, b.Slice(c.x, 1, 0, channels), withRows(c.weight, channels, same), withRows(c.bias, channels, same))
	return b.Concat(1, first, b.dense(c, whole))
}

// averageByProduct computes a sliding mean of quantized data as a depthwise Conv, which runs on the matrix
// unit. Its weights are equal, and so exact.
func averageByProduct(b builder, n *ir.Node) *ir.Value {
	o, is := n.Op.(op.AveragePool)
	x := n.In[0]
	if !is || x.Rank() != 4 || x.Quant == nil || n.Out[0].Quant == nil || x.DType != n.Out[0].DType || o.Ceil {
		return nil
	}
	g, err := o.Slide(sizes(x)[2:], o.Kernel, false)
	if err != nil || slices.Max(g.Strides) > 1 || slices.Min(g.Kernel) < 3 || slices.Max(g.Kernel) > 7 ||
		!o.CountPads && slices.Max(slices.Concat(g.Begin, g.End)) > 0 {
		return nil
	}
	channels := x.Dim(1).Size
	weight := bytesOf(1/float32(ir.Count(g.Kernel)), func(int) bool { return true }, channels, 1, g.Kernel[0], g.Kernel[1])
	return b.Emit(op.Conv{Window: o.Window, Groups: channels}, x, weight)
}

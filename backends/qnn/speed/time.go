package speed

import (
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// The HTP stores images in tiles of 8 rows, and takes a sequence for an image of one. These rules give a
// Conv over time a shape that fills the tiles. Each goes by way of [batch, time, channels], so that the
// Transposes between two layers cancel.

// padded returns c's input as [batch, length, channels], with its padding at the start and zeros at the end.
// The zeros are joined on, since a Pad of the end alone may write rubbish.
func (b builder) padded(c convolution, length int) *ir.Value {
	x, begin := b.Transpose(c.x, 0, 2, 1), c.window.Begin[0]
	zeros := func(count int) []*ir.Value {
		if count <= 0 {
			return nil
		}
		if x.Quant != nil && x.DType.IsUnsigned() && c.window.Strides[0] > 1 && begin > 0 && count <= c.window.In[0] {
			// Qualcomm's compiler would make a Pad of a constant, and is slow to regroup the rows of that.
			nothing := decompose.Filled(&ir.Value{Type: ir.TypeOf(x.DType)}, 0)
			return []*ir.Value{b.as(x, op.Mul, b.Slice(x, 1, 0, count), nothing.Retyped(ir.Type{DType: x.DType, Quant: ir.PerTensor(1.0/256, 0)}))}
		}
		_, zero, _ := x.Quant.Scalar()
		codes := decompose.Filled(&ir.Value{Type: ir.TypeOf(x.DType)}, float64(zero), x.Dim(0).Size, count, x.Dim(2).Size)
		return []*ir.Value{codes.Retyped(ir.Type{DType: x.DType, Shape: codes.Shape, Quant: x.Quant})}
	}
	return b.Slice(b.Concat(1, slices.Concat(zeros(begin), []*ir.Value{x}, zeros(length-begin-c.window.In[0]))...), 1, 0, length)
}

// fromImage undoes the folding of a result, and drops what lies past its end.
func (b builder) fromImage(y *ir.Value, c convolution) *ir.Value {
	y = b.Reshape(b.Transpose(y, 0, 2, 3, 1), y.Dim(0).Size, -1, y.Dim(1).Size)
	return b.Transpose(b.Slice(y, 1, 0, c.window.Out[0]), 0, 2, 1)
}

// timeAsHeight makes the sequence an image of one column.
func timeAsHeight(b builder, n *ir.Node) *ir.Value {
	c, is := convolutionOf(n, 1)
	g := c.window
	if !is || g.Kernel[0] == 1 {
		return nil
	}
	x := b.Reshape(b.Transpose(c.x, 0, 2, 1), c.x.Dim(0).Size, g.In[0], 1, -1)
	c.Window = op.Window{Strides: []int{g.Strides[0], 1}, Dilations: []int{g.Dilations[0], 1}, Pads: []int{g.Begin[0], 0, g.End[0], 0}}
	weight := rearranged(c.weight, append(sizes(c.weight), 1), same, func(_, j int) int { return j })
	return b.fromImage(b.as(c.out, c.Conv, b.Transpose(x, 0, 3, 1, 2), weight, c.bias), c)
}

// bytesAsHeight is timeAsHeight where that wins steadily. At 16 bits, or with a dilation, it can be many
// times slower.
func bytesAsHeight(b builder, n *ir.Node) *ir.Value {
	c, is := convolutionOf(n, 1)
	if !is || bits(c.x) > 8 || c.Groups > 1 || c.x.Dim(1).Size < 4*lanes || c.window.Kernel[0] > mostRowTaps || c.window.Dilations[0] > 1 {
		return nil
	}
	return timeAsHeight(b, n)
}

// foldTime breaks the sequence into the rows of an image, each followed by as much of the next as the
// kernel reaches. A long kernel is broken into rows in the same way.
func foldTime(b builder, n *ir.Node) *ir.Value {
	c, is := convolutionOf(n, 1)
	if !is {
		return nil
	}
	g, channels := c.window, c.x.Dim(1).Size
	taps, stride, dilation := g.Kernel[0], g.Strides[0], g.Dilations[0]
	var results int // in a row
	switch {
	case stride > 1 && taps < 4*mostRowTaps:
	case taps >= 7 && (c.Groups > 1 || taps > mostRowTaps) && g.Out[0] >= 32 && channels >= lanes && channels*taps >= 1000:
		results = 8
	case taps > 1 && channels > mostColours && channels < leastRowChannels && g.Out[0] >= 1024:
		results = 32
	}
	width := results * stride
	if results == 0 || stride > 2 || dilation > 1 && g.Extent(0) > width {
		return nil
	}
	rows, kernelRows, kernelWidth := arith.CeilDiv(g.Out[0], results), arith.CeilDiv(taps, width), min(taps, width)
	x := b.Reshape(b.padded(c, (rows+kernelRows)*width), c.x.Dim(0).Size, -1, width, channels)
	image := b.Slice(x, 1, 0, rows+kernelRows-1)
	if overlap := (kernelWidth-1)*dilation + 1 - stride; overlap > 0 {
		image = b.Concat(2, image, b.Slice(b.Slice(x, 1, 1, rows+kernelRows), 2, 0, overlap))
	}
	area := kernelRows * kernelWidth
	weight := rearranged(c.weight, append(sizes(c.weight)[:2], kernelRows, kernelWidth), same, func(_, j int) int {
		if j%area >= taps {
			return -1
		}
		return j/area*taps + j%area
	})
	c.Window = op.Window{Strides: []int{1, stride}, Dilations: []int{1, dilation}}
	return b.fromImage(b.as(c.out, c.Conv, b.Transpose(image, 0, 3, 1, 2), weight, c.bias), c)
}

// The Convs that timeAsRows takes: copying a window costs little beside multiplying it. Integers are
// multiplied faster, and so need more channels.
const (
	mostRowTaps      = 8
	leastRowChannels = 2 * lanes
)

// timeAsRows lays each window out as one row, and multiplies the rows by the weight.
func timeAsRows(b builder, n *ir.Node) *ir.Value {
	c, is := convolutionOf(n, 1)
	if !is {
		return nil
	}
	g, channels := c.window, c.x.Dim(1).Size
	taps, stride, count := g.Kernel[0], g.Strides[0], g.Out[0]
	wide := taps <= mostRowTaps && (channels >= leastRowChannels && c.x.Quant == nil || channels >= 3*leastRowChannels)
	frames := channels <= mostColours && stride >= 4 && g.Extent(0) == taps && taps <= mostRowTaps*stride // of a waveform
	if c.Groups > 1 || taps == 1 || count < 16 || !wide && !frames {
		return nil
	}
	// Qualcomm's compiler fails on padded quantized rows that number 8n+4, unless they are many and joined on.
	if c.x.Quant != nil && count%8 == 4 && (count < 256 || stride == 1 || g.Begin[0] == 0) {
		return nil
	}
	steps := count + (g.Extent(0)-1)/stride
	x := b.Reshape(b.padded(c, steps*stride), c.x.Dim(0).Size, steps, stride*channels)
	var windows []*ir.Value
	for tap := 0; tap < taps; {
		at, together := tap*g.Dilations[0], 1
		if g.Dilations[0] == 1 {
			together = min(stride, taps-tap)
		}
		rows := b.Slice(x, 1, at/stride, at/stride+count)
		windows, tap = append(windows, b.Slice(rows, 2, at%stride*channels, (at%stride+together)*channels)), tap+together
	}
	weight := rearranged(c.weight, []int{c.out.Dim(1).Size, taps * channels}, same, func(_, j int) int { return j%channels*taps + j/channels })
	rows := b.Concat(2, windows...)
	if c.x.Quant == nil && (c.Act == op.Gelu || c.Act == op.GeluTanh) && export.KeepsGeluApart(c.x.Dim(0).Size*count, taps*channels) {
		return b.Transpose(b.Emit(c.Act, b.Emit(op.Linear{Act: export.WholeRange}, rows, weight, c.bias)), 0, 2, 1)
	}
	return b.Transpose(b.as(c.out, op.Linear{Act: c.Act}, rows, weight, c.bias), 0, 2, 1)
}

package speed

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// A detector flattens the levels of its pyramid, joins them into [batch, channels, places], and only then
// works on their channels. The HTP does that faster while they are still images.

// levels returns count channels of v, from start on, in each image that v was joined from, or nil. They
// are stored as those images are.
func (b builder) levels(v *ir.Value, start, count int) (images []*ir.Value) {
	n := v.Def
	if n == nil || v.Rank() != 3 || !v.Plain().DType.IsFloat() {
		return nil
	}
	if parts := partsOf(n); parts != nil && parts[0].axis == 1 {
		return b.levels(n.In[0], start+parts[slices.Index(n.Out, v)].start, count)
	}
	switch o := n.Op.(type) {
	case op.Convert:
		if x := n.In[0]; x.Quant != nil && v.DType.Bits() > x.DType.Bits() {
			return b.levels(x, start, count)
		}
	case op.Concat:
		for _, x := range n.In {
			more := b.levels(x, start, count)
			if more == nil || o.Axis != 2 && o.Axis != -1 {
				return nil
			}
			images = append(images, more...)
		}
	default:
		if op.KeepsBytes(o) && onlyMoves(n) && isImage(n.In[0]) && slices.Equal(n.In[0].Shape[:2], v.Shape[:2]) {
			return []*ir.Value{b.Slice(n.In[0], 1, start, start+count)}
		}
	}
	return images
}

// overLevels computes n's result from each of several images, and flattens and joins the results.
func (b builder) overLevels(n *ir.Node, images []*ir.Value, compute func(image *ir.Value) *ir.Value) *ir.Value {
	if len(images) < 2 {
		return nil
	}
	for i, image := range images {
		y := b.Encode(compute(image), n.Out[0])
		images[i] = b.Reshape(y, y.Dim(0).Size, y.Dim(1).Size, -1)
	}
	return b.Reshape(b.Concat(2, images...), sizes(n.Out[0])...)
}

// scoresByLevel applies a Sigmoid to the images.
func scoresByLevel(b builder, n *ir.Node) *ir.Value {
	x := n.In[0]
	if n.Op != op.Sigmoid || x.Rank() != 3 {
		return nil
	}
	return b.overLevels(n, b.levels(x, 0, x.Dim(1).Size), func(image *ir.Value) *ir.Value { return b.Emit(n.Op, b.Stored(image, x)) })
}

// boxesByLevel does the same for the sides of boxes that are weighted means over bins: a Softmax and a 1x1 Conv,
// along the second axis of [batch, bins, sides, places].
func boxesByLevel(b builder, n *ir.Node) *ir.Value {
	c, is := convolutionOf(n, 2)
	if !is || c.weight.Elements() != c.x.Dim(1).Size || c.Groups > 1 || !slices.Equal(c.window.In, c.window.Out) {
		return nil
	}
	weights := c.x
	if op.Is(weights, op.Convert{}) {
		weights = weights.Def.In[0]
	}
	if softmax, is := ir.DefinedBy[op.Softmax](weights); !is || softmax.Log || softmax.Axis != 1 && softmax.Axis != -3 {
		return nil
	}
	logits := weights.Def.In[0]
	s := sizes(logits)
	batch, bins, sides, places := s[0], s[1], s[2], s[3]
	for w := range b.views(logits) {
		if !slices.Equal(sizes(w.root), []int{batch, sides * bins, places}) ||
			!w.has(1, run{bins, places}) || !w.has(2, run{sides, bins * places}) || !w.has(3, run{places, 1}) {
			continue
		}
		first := func(int) int { return 0 }
		weight := rearranged(c.weight, []int{sides, sides * bins, 1, 1}, first, func(r, j int) int {
			if j/bins != r {
				return -1
			}
			return j % bins
		})
		return b.overLevels(n, b.levels(w.root, 0, sides*bins), func(image *ir.Value) *ir.Value {
			height := image.Dim(2).Size
			rows := b.Stored(b.Reshape(b.Transpose(image, 0, 2, 3, 1), batch, height, -1, bins), logits)
			rows = b.Stored(b.as(weights, op.Softmax{Axis: -1}, rows), c.x)
			image = b.Transpose(b.Reshape(rows, batch, height, -1, sides*bins), 0, 3, 1, 2)
			return b.Emit(op.Conv{Act: c.Act}, image, weight, withRows(c.bias, sides, first))
		})
	}
	return nil
}

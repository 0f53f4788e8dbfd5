package speed

import (
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// The HTP keeps an image's channels innermost, so a Transpose that takes them apart is among the slowest
// things that it does.

// isImage holds for real numbers of rank 4.
func isImage(v *ir.Value) bool { return v.Rank() == 4 && v.Plain().DType.IsFloat() }

// pixelShuffle says Reshapes and Transposes that spread channels over blocks of pixels as a DepthToSpace.
// Its faster order of channels comes free if a Conv makes them.
func pixelShuffle(b builder, n *ir.Node) *ir.Value {
	out := n.Out[0]
	if !op.KeepsBytes(n.Op) || !isImage(out) {
		return nil
	}
	s := sizes(out)
	for w := range b.views(out) {
		if !isImage(w.root) {
			continue
		}
		deep := sizes(w.root)
		side, plane := s[2]/deep[2], deep[2]*deep[3]
		if side < 2 || !slices.Equal(s, []int{deep[0], deep[1] / (side * side), deep[2] * side, deep[3] * side}) {
			continue
		}
		ordered := func(channel, row, column int) bool {
			return w.has(0, run{s[0], deep[1] * plane}) && w.has(1, run{s[1], channel * plane}) &&
				w.has(2, run{deep[2], deep[3]}, run{side, row * plane}) && w.has(3, run{deep[3], 1}, run{side, column * plane})
		}
		spread := export.Blocks{Side: side, ToSpace: true}
		if ordered(1, side*s[1], s[1]) {
			return b.as(out, spread, w.root)
		} else if !ordered(side*side, side, 1) {
			continue
		}
		if c, is := convolutionOf(w.root.Def, 2); is && c.Groups == 1 && w.private {
			row := func(r int) int { return r%s[1]*side*side + r/s[1] }
			return b.as(out, spread, b.as(out, c.Conv, c.x, withRows(c.weight, deep[1], row), withRows(c.bias, deep[1], row)))
		}
		spread.ChannelsFirst = true
		return b.as(out, spread, w.root)
	}
	return nil
}

// pixelUnshuffle is the same for the other direction. The HTP has one order of channels for that, so
// the other is left to the rule for shuffled channels.
func pixelUnshuffle(b builder, n *ir.Node) *ir.Value {
	out := n.Out[0]
	if !op.KeepsBytes(n.Op) || !isImage(out) {
		return nil
	}
	s := sizes(out)
	for w := range b.views(out) {
		if !isImage(w.root) {
			continue
		}
		wide := sizes(w.root)
		side, plane := wide[2]/s[2], wide[2]*wide[3]
		if side < 2 || !slices.Equal(wide, []int{s[0], s[1] / (side * side), s[2] * side, s[3] * side}) ||
			!w.has(0, run{s[0], wide[1] * plane}) || !w.has(2, run{s[2], side * wide[3]}) || !w.has(3, run{s[3], side}) {
			continue
		}
		channel, row, column := run{wide[1], plane}, run{side, wide[3]}, run{side, 1}
		deep := b.as(out, export.Blocks{Side: side}, w.root)
		if w.has(1, row, column, channel) {
			return deep
		} else if w.has(1, channel, row, column) {
			return b.Reshape(b.Transpose(b.Reshape(deep, s[0], side*side, wide[1], -1), 0, 2, 1, 3), s...)
		}
	}
	return nil
}

// shuffled returns the image whose channels v holds in another order, and which each of them is.
func (b builder) shuffled(v *ir.Value) (image *ir.Value, channels []int) {
	if !isImage(v) || v.Def == nil {
		return nil, nil
	}
	if parts := partsOf(v.Def); parts != nil && parts[0].axis == 1 && v.Def.In[0].Rank() == 4 {
		if image, channels = b.shuffled(v.Def.In[0]); image != nil {
			p := parts[slices.Index(v.Def.Out, v)]
			channels = channels[p.start:][:p.count]
		}
		return image, channels
	}
	s := sizes(v)
	plane := s[2] * s[3]
	for w := range b.views(v) {
		if !slices.Equal(sizes(w.root), s) || !w.has(0, run{s[0], s[1] * plane}) || w.has(1, run{s[1], plane}) ||
			!w.has(2, run{s[2], s[3]}) || !w.has(3, run{s[3], 1}) {
			continue
		}
		for _, offset := range w.offsets(1) {
			channels = append(channels, offset/plane)
		}
		return w.root, channels
	}
	return nil, nil
}

// absorbShuffle lets a Conv read channels where they lay before their shuffle.
func absorbShuffle(b builder, n *ir.Node) *ir.Value {
	c, is := convolutionOf(n, 2)
	if !is || c.Groups > 1 {
		return nil
	}
	image, channels := b.shuffled(c.x)
	if image == nil {
		return nil
	}
	shape := sizes(c.weight)
	taps := shape[2] * shape[3]
	shape[1] = image.Dim(1).Size
	column := slices.Repeat([]int{-taps}, shape[1])
	for i, channel := range channels {
		column[channel] = i * taps
	}
	return b.Emit(c.Conv, image, rearranged(c.weight, shape, same, func(_, j int) int { return column[j/taps] + j%taps }), c.bias)
}

// shuffleByProduct picks shuffled channels out with a 1x1 Conv of ones and zeros.
func shuffleByProduct(b builder, n *ir.Node) (results []*ir.Value) {
	for _, out := range n.Out {
		image, channels := b.shuffled(out)
		if image == nil {
			return nil
		}
		results = append(results, b.as(out, op.Conv{}, image, picking(image, channels)))
	}
	return results
}

// picking returns the weight of a 1x1 Conv that copies some channels of an image.
func picking(image *ir.Value, channels []int) *ir.Value {
	width := image.Dim(1).Size
	picks := func(i int) bool { return channels[i/width] == i%width }
	if image.Quant != nil {
		return bytesOf(1, picks, len(channels), width, 1, 1)
	}
	return where(image, 1, picks, len(channels), width, 1, 1)
}

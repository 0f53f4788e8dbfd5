package export

import (
	"fmt"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
)

// Blocks is ONNX's SpaceToDepth or DepthToSpace, which the HTP runs far faster than the Transpose that
// the core ops say them with. It exists only on the way to an export, and no artifact holds it.
type Blocks struct {
	Side    int
	ToSpace bool
	// ChannelsFirst orders the deep image's channels as (channel, row, column), and not as (row, column,
	// channel). ONNX has it for DepthToSpace alone, as the mode CRD.
	ChannelsFirst bool
}

// Name implements ir.Op.
func (Blocks) Name() string { return "blocks" }

// Infer implements ir.Op.
func (o Blocks) Infer(in []*ir.Value) ([]ir.Type, error) {
	s, area := decompose.Sizes(in[0]), o.Side*o.Side
	switch {
	case len(s) != 4 || !in[0].Static():
	case o.ToSpace && s[1]%area == 0:
		return []ir.Type{ir.TypeOf(in[0].Plain().DType, s[0], s[1]/area, s[2]*o.Side, s[3]*o.Side)}, nil
	case !o.ToSpace && !o.ChannelsFirst && s[2]%o.Side == 0 && s[3]%o.Side == 0:
		return []ir.Type{ir.TypeOf(in[0].Plain().DType, s[0], s[1]*area, s[2]/o.Side, s[3]/o.Side)}, nil
	}
	return nil, fmt.Errorf("%v has no blocks of %d", in[0].Type, o.Side)
}

// Eval implements ir.Op.
func (o Blocks) Eval(out, in []*ir.Tensor) error {
	wide, deep := in[0], out[0]
	if o.ToSpace {
		wide, deep = deep, wide
	}
	channels, height, width, size := wide.Shape[1], wide.Shape[2], wide.Shape[3], wide.DType.Size()
	for i := range wide.Len() {
		image, c, y, x := i/(channels*height*width), i/(height*width)%channels, i/width%height, i%width
		within := y%o.Side*o.Side + x%o.Side
		if o.ChannelsFirst {
			c = c*o.Side*o.Side + within
		} else {
			c += within * channels
		}
		j := ((image*deep.Shape[1]+c)*deep.Shape[2]+y/o.Side)*deep.Shape[3] + x/o.Side
		to, from := deep.Data[j*size:][:size], wide.Data[i*size:][:size]
		if o.ToSpace {
			to, from = from, to
		}
		copy(to, from)
	}
	return nil
}

func blocks(x *ir.ONNXNode, n *ir.Node) {
	o, is := n.Op.(Blocks)
	if !is {
		return
	}
	if x.Op, x.Attrs = "SpaceToDepth", (attrs{"blocksize": ir.IntAttr(o.Side)}); o.ToSpace {
		x.Op, x.Attrs["mode"] = "DepthToSpace", ir.StringAttr("DCR")
	}
	if o.ChannelsFirst {
		x.Attrs["mode"] = ir.StringAttr("CRD")
	}
}

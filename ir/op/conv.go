package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() { register(WorkProduct, Quantizable|PiecewiseLinear, Conv{}, ConvTranspose{}) }

// Conv (x, weight, [bias]) is Act of a convolution of x[N, C, ...] with
// weight[M, C/Groups, ...], plus bias[M]. Groups of 0 means 1.
type Conv struct {
	Window
	Groups int
	Act    Unary
}

// Name implements ir.Op.
func (Conv) Name() string { return "conv" }

// Geometry applies the window to the shapes of x and the weight.
func (o Conv) Geometry(x, weight []int) (Geometry, error) { return o.Slide(x[2:], weight[2:], false) }

// Infer implements ir.Op.
func (o Conv) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := uniformOperands(in, 2, 3)
	if err != nil {
		return nil, err
	}
	x, weight, groups := in[0], in[1], max(o.Groups, 1)
	if x.Unranked || !weight.Static() {
		return one(ofRank(x.Type, max(x.Rank(), weight.Rank()))), nil
	}
	g, err := o.Slide(spatialSizes(x.Type), spatialSizes(weight.Type), false)
	if err != nil {
		return nil, err
	}
	if groups > windowLimit || x.Dim(1).Conflicts(ir.Fixed(weight.Dim(1).Size*groups)) || weight.Dim(0).Size%groups != 0 {
		return nil, fmt.Errorf("weight %v in %d groups does not fit input %v", weight.Shape, groups, x.Shape)
	}
	return one(imageType(x.Type, weight.Dim(0), g.Out)),
		errors.Join(hasShape("the bias", in[2], weight.Dim(0)), o.Act.checkActivation())
}

// MACs implements ir.Product.
func (Conv) MACs(n *ir.Node) int64 {
	weight := n.In[1].Shape
	return macsPerResult(n, weight[min(1, len(weight)):]...)
}

// Eval implements ir.Op.
func (o Conv) Eval(out, in []*ir.Tensor) error {
	g, err := o.Geometry(in[0].Shape, in[1].Shape)
	if err != nil {
		return err
	}
	groups, filters, channels := max(o.Groups, 1), in[1].Shape[0], in[1].Shape[1]
	x, weights, bias := in[0].Floats(), in[1].Floats(), floatsOr(ir.Optional(in, 2), filters, 0)
	inArea, outArea, perGroup := ir.Count(g.In), ir.Count(g.Out), filters/groups
	y, patch := make([]float64, out[0].Len()), make([]float64, channels*ir.Count(g.Kernel))
	g.windows(func(window int, taps []int) {
		for slab := range in[0].Shape[0] * groups {
			clear(patch)
			for c := range channels {
				for i, tap := range taps {
					if tap >= 0 {
						patch[c*len(taps)+i] = x[(slab*channels+c)*inArea+tap]
					}
				}
			}
			for m := range perGroup {
				filter := slab%groups*perGroup + m
				y[(slab*perGroup+m)*outArea+window] = dot(patch, weights[filter*len(patch):]) + bias[filter]
			}
		}
	})
	o.Act.store(out[0], y)
	return nil
}

// ConvTranspose (x, weight, [bias]) is the transpose of a convolution, for x[N, C, ...] and
// weight[C, M/Groups, ...]. Pads crop the result, and OutputPadding lengthens its ends.
// OutputShape, the spatial lengths, or else Same, overrides Pads.
type ConvTranspose struct {
	Window
	Groups                     int
	OutputPadding, OutputShape []int
}

// Name implements ir.Op.
func (ConvTranspose) Name() string { return "conv_transpose" }

// Geometry applies the window to the shapes of x and the weight. Input element i and kernel
// position k meet at result element i*stride + k*dilation - Begin.
func (o ConvTranspose) Geometry(x, weight []int) (Geometry, error) {
	g, err := o.explicit(x[min(2, len(x)):], weight[min(2, len(weight)):])
	if err != nil {
		return g, err
	}
	for _, list := range [][]int{o.OutputPadding, o.OutputShape} {
		if len(list) != 0 && (len(list) != len(g.In) || slices.Min(list) < 0 || slices.Max(list) > windowLimit) {
			return g, fmt.Errorf("output padding or shape %v does not fit %d spatial axes", list, len(g.In))
		}
	}
	for axis, length := range g.In {
		full := (length-1)*g.Strides[axis] + g.Extent(axis)
		if len(o.OutputPadding) > 0 {
			full += o.OutputPadding[axis]
		}
		switch {
		case length < 0:
			g.Out[axis] = -1
			continue
		case len(o.OutputShape) > 0:
			total := full - o.OutputShape[axis]
			g.Begin[axis], _ = o.share(max(total, 0))
			g.End[axis] = total - g.Begin[axis]
		case o.Same != "":
			g.Begin[axis], g.End[axis] = o.share(max(full-length*g.Strides[axis], 0))
		}
		if g.Out[axis] = full - g.Begin[axis] - g.End[axis]; g.Out[axis] < 0 {
			return g, fmt.Errorf("pads %v crop more than the whole result", o.Pads)
		}
	}
	return g, nil
}

// Infer implements ir.Op.
func (o ConvTranspose) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := uniformOperands(in, 2, 3)
	if err != nil {
		return nil, err
	}
	x, weight, groups := in[0], in[1], max(o.Groups, 1)
	weightSizes, static := weight.Sizes()
	if x.Unranked || !static {
		return one(ofRank(x.Type, max(x.Rank(), weight.Rank()))), nil
	}
	sizes, _ := x.Sizes()
	g, err := o.Geometry(sizes, weightSizes)
	if err != nil {
		return nil, err
	}
	if groups > windowLimit || x.Dim(1).Conflicts(weight.Dim(0)) || weightSizes[0]%groups != 0 {
		return nil, fmt.Errorf("weight %v in %d groups does not fit input %v", weight.Shape, groups, x.Shape)
	}
	filters := ir.Fixed(weightSizes[1] * groups)
	return one(imageType(x.Type, filters, g.Out)), hasShape("the bias", in[2], filters)
}

// MACs implements ir.Product.
func (ConvTranspose) MACs(n *ir.Node) int64 {
	return int64(n.In[0].Elements()) * int64(n.In[1].Elements()/max(n.In[1].Dim(0).Size, 1))
}

// Eval implements ir.Op.
func (o ConvTranspose) Eval(out, in []*ir.Tensor) error {
	g, err := o.Geometry(in[0].Shape, in[1].Shape)
	if err != nil {
		return err
	}
	channels, perGroup, filters := in[1].Shape[0], in[1].Shape[1], out[0].Shape[1]
	x, weights, bias := in[0].Floats(), in[1].Floats(), floatsOr(ir.Optional(in, 2), filters, 0)
	inArea, outArea := ir.Count(g.In), ir.Count(g.Out)
	y := make([]float64, out[0].Len())
	for i := range y {
		y[i] = bias[i/outArea%filters]
	}
	g.In, g.Out = g.Out, g.In // each input element is a window over the result
	g.windows(func(window int, taps []int) {
		for plane := range in[0].Shape[0] * channels {
			image, c := plane/channels, plane%channels
			firstFilter := image*filters + c/(channels/max(o.Groups, 1))*perGroup
			for m := range perGroup {
				sums, kernel := y[(firstFilter+m)*outArea:], weights[(c*perGroup+m)*len(taps):]
				for i, tap := range taps {
					if tap >= 0 {
						sums[tap] += float64(x[plane*inArea+window] * kernel[i])
					}
				}
			}
		}
	})
	out[0].SetFloats(y)
	return nil
}

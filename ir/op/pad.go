package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() { register(WorkMove, Copies|Quantizable|PiecewiseLinear, Pad{}) }

// PadMode says what fills the new elements of a Pad.
type PadMode string

// The modes, named as in ONNX.
const (
	PadConstant PadMode = "constant"
	PadReflect  PadMode = "reflect"
	PadEdge     PadMode = "edge"
	PadWrap     PadMode = "wrap"
)

// Pad (x, pads, [value], [axes]) lengthens axes, or crops them where a pad is negative. The
// pads list all beginnings, then all ends.
type Pad struct{ Mode PadMode }

// Name implements ir.Op.
func (Pad) Name() string { return "pad" }

func (Pad) sources(n *ir.Node) []*ir.Value {
	if value := n.Operand(2); value != nil {
		return []*ir.Value{n.In[0], value}
	}
	return n.In[:1]
}

// Amounts resolves the pads and the optional axes to one beginning and end for each axis.
func (Pad) Amounts(rank int, pads, axes []int) (begin, end []int, err error) {
	count := rank
	if axes != nil {
		count = len(axes)
	}
	if len(pads) != 2*count || (count > 0 && (slices.Max(pads) > windowLimit || slices.Min(pads) < -windowLimit)) {
		return nil, nil, fmt.Errorf("pads %v do not fit %d axes", pads, count)
	}
	begin, end = make([]int, rank), make([]int, rank)
	for i := range count {
		axis := i
		if axes != nil {
			if axis, err = ir.Axis(axes[i], rank); err != nil {
				return nil, nil, err
			}
		}
		begin[axis], end[axis] = pads[i], pads[count+i]
	}
	return begin, end, nil
}

// Infer implements ir.Op.
func (o Pad) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 2, 4)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(axisList(in[1], in[3]), sameDType(in[0], in[2])); err != nil {
		return nil, err
	}
	if !slices.Contains([]PadMode{PadConstant, PadReflect, PadEdge, PadWrap}, o.Mode) {
		return nil, fmt.Errorf("unknown mode %q", o.Mode)
	}
	x := in[0].Type
	pads, known := in[1].Ints()
	axes, axesKnown := in[3].Ints()
	if x.Unranked || !known || (in[3] != nil && !axesKnown) {
		return one(ofRank(x, x.Rank())), nil
	}
	begin, end, err := o.Amounts(x.Rank(), pads, axes)
	if err != nil {
		return nil, err
	}
	shape := slices.Clone(x.Shape)
	for axis, d := range shape {
		switch grown := begin[axis] + end[axis]; {
		case d.Known() && d.Size+grown < 0:
			return nil, fmt.Errorf("pads %v crop more than all of %v", pads, x.Shape)
		case d.Known():
			shape[axis].Size += grown
		case grown != 0:
			shape[axis] = ir.Unknown
		}
	}
	return one(x.WithShape(shape)), nil
}

// Eval implements ir.Op.
func (o Pad) Eval(out, in []*ir.Tensor) error {
	x, size := in[0], in[0].DType.Size()
	begin, end, err := o.Amounts(len(x.Shape), ir.IntsOf(in[1]), ir.IntsOf(ir.Optional(in, 3)))
	if err != nil {
		return err
	}
	var fill []byte
	if value := ir.Optional(in, 2); value != nil {
		fill = value.Data
	}
	for i, at := range coordinates(out[0].Shape) {
		from, inside := 0, true
		for axis, length := range x.Shape {
			j := o.Source(at[axis], length, begin[axis], end[axis])
			from, inside = from*length+j, inside && j >= 0 && j < length
		}
		if element := out[0].Data[i*size:][:size]; inside {
			copy(element, x.Data[from*size:])
		} else {
			copy(element, fill)
		}
	}
	return nil
}

// Source returns the position, on an operand's axis of the given length and pads, that fills position
// i of the result. It lies outside the axis where the constant does. As in ONNX Runtime, cropping
// comes first, so only what is kept is repeated.
func (o Pad) Source(i, length, begin, end int) int {
	first := max(-begin, 0)
	if kept := length - first - max(-end, 0); kept > 0 {
		return first + o.source(i-begin-first, kept)
	}
	return o.source(i-begin, length)
}

// source maps a position, perhaps beyond an axis, to the one whose element fills it.
func (o Pad) source(i, length int) int {
	wrap := func(period int) int { return (i%period + period) % period }
	switch {
	case o.Mode == PadConstant || length == 0:
		return i
	case o.Mode == PadWrap:
		return wrap(length)
	case o.Mode == PadReflect && length > 1:
		period := 2 * (length - 1)
		return min(wrap(period), period-wrap(period))
	}
	return min(max(i, 0), length-1)
}

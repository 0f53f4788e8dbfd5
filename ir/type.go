package ir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir/layout"
)

// Limits on any one tensor, far above what real models need.
const (
	MaxRank        = 32
	MaxTensorBytes = 16 << 30
)

// Type is what is known about a value before the run.
type Type struct {
	DType    DType
	Shape    Shape
	Unranked bool // not even the rank is known, and Shape is nil
	Sequence bool // a list of tensors of DType, and Unranked

	// Quant, if set, says that the elements are integers that stand for real numbers.
	Quant *Quant
	// Layout, if set, is how a constant's bytes hold its elements, seen as a matrix of
	// Shape[0] rows. Unpacking gives the integers where Quant is set, else F32 numbers.
	Layout layout.Name
}

// TypeOf returns the type of a plain tensor. A negative size is unknown.
func TypeOf(d DType, sizes ...int) Type { return Type{DType: d, Shape: ShapeOf(sizes...)} }

// Rank returns the number of axes, or -1 if that is unknown.
func (t Type) Rank() int {
	if t.Unranked {
		return -1
	}
	return len(t.Shape)
}

// Dim returns one dimension, counted from the end if negative; Unknown if there is none.
func (t Type) Dim(axis int) Dim {
	if axis < 0 {
		axis += len(t.Shape)
	}
	if axis < 0 || axis >= len(t.Shape) {
		return Unknown
	}
	return t.Shape[axis]
}

// Sizes returns the lengths, -1 for those not known, and whether the shape is static.
func (t Type) Sizes() (sizes []int, static bool) {
	sizes, static = t.Shape.Sizes()
	return sizes, static && !t.Unranked
}

// Static reports whether every dimension is a number.
func (t Type) Static() bool {
	return !t.Unranked && !slices.ContainsFunc(t.Shape, func(d Dim) bool { return !d.Known() })
}

// Elements returns the element count at the shape's bounds (see Shape.Bounds).
func (t Type) Elements() int {
	sizes, _ := t.Shape.Bounds()
	return Count(sizes)
}

// Bounded reports whether every axis has a length or a bound. Otherwise Elements and Bytes are lower bounds.
func (t Type) Bounded() bool {
	return !t.Unranked && !slices.ContainsFunc(t.Shape, func(d Dim) bool { return !d.Known() && d.Max <= 0 })
}

// Bytes returns the storage needed at the shape's bounds (see Shape.Bounds).
func (t Type) Bytes() int {
	sizes, _ := t.Shape.Bounds()
	if t.Layout != "" && len(sizes) > 0 {
		if n, err := layout.Size(t.Layout, sizes[0], Count(sizes[1:])); err == nil {
			return n
		}
	}
	return Count(append(sizes, t.DType.Size()))
}

// Plain returns the type of the numbers that t stands for: no quantization, no layout.
func (t Type) Plain() Type {
	if t.Quant != nil {
		t.DType = F32
	}
	t.Quant, t.Layout = nil, ""
	return t
}

// WithDType returns a plain type of t's shape.
func (t Type) WithDType(d DType) Type {
	t = t.Plain()
	t.DType = d
	return t
}

// WithShape returns a plain, ranked type of t's elements.
func (t Type) WithShape(s Shape) Type { return Type{DType: t.Plain().DType, Shape: s} }

// WithoutShape returns a plain type of t's elements and of unknown rank.
func (t Type) WithoutShape() Type { return Type{DType: t.Plain().DType, Unranked: true} }

// Agrees reports whether one tensor of real numbers could have both types.
func (t Type) Agrees(u Type) bool {
	if t.Plain().DType != u.Plain().DType || t.Sequence != u.Sequence {
		return false
	}
	return t.Unranked || u.Unranked ||
		slices.EqualFunc(t.Shape, u.Shape, func(a, b Dim) bool { return !a.Conflicts(b) })
}

// Equal reports whether the types are the same in every respect.
func (t Type) Equal(u Type) bool {
	return t.DType == u.DType && t.Unranked == u.Unranked && t.Sequence == u.Sequence &&
		t.Layout == u.Layout && slices.Equal(t.Shape, u.Shape) && t.Quant.Equal(u.Quant)
}

// Check reports what is wrong with a type that came from outside.
func (t Type) Check() error {
	switch {
	case t.DType == Invalid:
		return errors.New("a value has no element type")
	case (t.Unranked && len(t.Shape) > 0) || (t.Sequence && !t.Unranked):
		return errors.New("a sequence or a value of unknown rank has a shape")
	case len(t.Shape) > MaxRank:
		return fmt.Errorf("rank %d is over the limit of %d", len(t.Shape), MaxRank)
	case t.Bytes() > MaxTensorBytes:
		return fmt.Errorf("a tensor of type %v is over the limit of %d GiB", t, MaxTensorBytes>>30)
	}
	if t.Layout != "" {
		sizes, static := t.Sizes()
		if !static || len(sizes) == 0 || (t.Quant == nil && t.DType != F32) {
			return fmt.Errorf("type %v cannot have a layout", t)
		}
		if _, err := layout.Size(t.Layout, sizes[0], Count(sizes[1:])); err != nil {
			return err
		}
	}
	if t.Quant != nil {
		return t.Quant.check(t)
	}
	return nil
}

func (t Type) String() string {
	s := t.DType.String() + t.Shape.String()
	switch {
	case t.Sequence:
		s = t.DType.String() + "[seq]"
	case t.Unranked:
		s = t.DType.String() + "[*]"
	}
	if t.Quant != nil {
		s += t.Quant.String()
	}
	if t.Layout != "" {
		s += "@" + string(t.Layout)
	}
	return s
}

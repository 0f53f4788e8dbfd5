package tile

import (
	"fmt"
	"strings"

	"github.com/seam/seam/ir"
)

// Span is the indices from Lo up to Hi on one axis.
type Span struct{ Lo, Hi int }

// Box is a part of a tensor: a span on each axis. The nil Box is no part at
// all, whereas all of a scalar is the empty one.
type Box []Span

// Whole returns the box of all of v.
func Whole(v *ir.Value) Box {
	box := make(Box, len(v.Shape))
	for axis, d := range v.Shape {
		box[axis].Hi = d.Size
	}
	return box
}

// Shape returns the lengths of the spans.
func (b Box) Shape() []int {
	shape := make([]int, len(b))
	for axis, s := range b {
		shape[axis] = s.Hi - s.Lo
	}
	return shape
}

func (b Box) String() string {
	spans := make([]string, len(b))
	for axis, s := range b {
		spans[axis] = fmt.Sprintf("%d:%d", s.Lo, s.Hi)
	}
	return "[" + strings.Join(spans, ",") + "]"
}

// include grows b, in place, until it holds other.
func (b Box) include(other Box) Box {
	if b == nil {
		return other
	}
	for axis, s := range other {
		b[axis] = Span{min(b[axis].Lo, s.Lo), max(b[axis].Hi, s.Hi)}
	}
	return b
}

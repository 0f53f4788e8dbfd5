package ir

import "fmt"

// CheckInputs reports whether the tensors fit g's inputs. It allocates only on failure.
func (g *Graph) CheckInputs(inputs []*Tensor) error {
	if len(inputs) != len(g.Inputs) {
		return fmt.Errorf("the model takes %d inputs, but got %d", len(g.Inputs), len(inputs))
	}
	for i, v := range g.Inputs {
		switch t := inputs[i]; {
		case t == nil:
			return fmt.Errorf("input %q is missing", v.Name)
		case !v.Holds(t):
			return fmt.Errorf("input %q is %v, but the model takes %v", v.Name, t.Type(), v.Type)
		case t.Items == nil && t.Layout == "" && len(t.Data) != Count(t.Shape)*t.DType.Size():
			return fmt.Errorf("input %q has %d bytes, which is not the size of %v", v.Name, len(t.Data), t.Type())
		}
	}
	return nil
}

// Holds reports whether a tensor has type t's elements and fits its shape and bounds.
func (t Type) Holds(x *Tensor) bool {
	if t.DType != x.DType || t.Sequence != (x.Items != nil) || (!t.Unranked && len(t.Shape) != len(x.Shape)) {
		return false
	}
	for axis, d := range t.Shape {
		if size := x.Shape[axis]; size < 0 || d.Conflicts(Fixed(size)) || (d.Max > 0 && size > d.Max) {
			return false
		}
	}
	return true
}

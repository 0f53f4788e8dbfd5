package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
)

// trueInputs leaves out the weights that older exporters list as inputs too.
func trueInputs(g *onnxwire.Graph) []*onnxwire.ValueInfo {
	weights := map[string]bool{}
	for _, t := range g.Initializers {
		weights[t.Name] = true
	}
	for _, s := range g.SparseInitializers {
		weights[s.Values.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(g.Inputs), func(v *onnxwire.ValueInfo) bool { return weights[v.Name] })
}

// present returns what an optional holds. Optionals exist only while importing: a value is
// either known to be there or known not to be.
func present(t *onnxwire.Type) *onnxwire.Type {
	for t != nil && t.Kind == onnxwire.OptionalType {
		t = t.Elem
	}
	return t
}

// namedDims returns a value's dimensions, with a name for each open one. Some converters
// write a placeholder for every open dimension, which does not make them equal.
func namedDims(v *onnxwire.ValueInfo) []onnxwire.Dim {
	t := present(v.Type)
	if t == nil {
		return nil
	}
	dims := slices.Clone(t.Shape)
	for axis, d := range dims {
		if d.Size < 0 && slices.Contains([]string{"", "?", "None", "-1"}, d.Name) {
			dims[axis].Name = fmt.Sprintf("%s_%d", v.Name, axis)
		}
	}
	return dims
}

// declaredType returns the type that the file gives v, with the bound dimensions filled in.
func (im *importer) declaredType(v *onnxwire.ValueInfo) (ir.Type, error) {
	t := present(v.Type)
	sequence := t != nil && t.Kind == onnxwire.SequenceType
	if sequence {
		t = t.Elem
	}
	if t == nil {
		return ir.Type{}, errors.New("the file gives it no type")
	}
	if t.Kind != onnxwire.TensorType {
		return ir.Type{}, errors.New("only tensors and sequences of tensors are supported")
	}
	d, err := t.DataType.DType()
	if err != nil || sequence || !t.Ranked {
		return ir.Type{DType: d, Unranked: true, Sequence: sequence}, err
	}
	typ := ir.Type{DType: d}
	for _, dim := range namedDims(v) {
		if size, bound := im.dims[dim.Name]; bound || dim.Size >= 0 {
			typ.Shape = append(typ.Shape, ir.Fixed(cmp.Or(size, int(max(dim.Size, 0)))))
		} else {
			typ.Shape = append(typ.Shape, ir.Named(dim.Name, 0))
		}
	}
	return typ, typ.Check()
}

// common returns the type that covers both a and b, which have one element type.
func common(a, b ir.Type) ir.Type {
	switch {
	case a.Unranked:
		return a
	case a.Rank() != b.Rank():
		return a.WithoutShape()
	}
	a.Shape = slices.Clone(a.Shape)
	for i, d := range b.Shape {
		if a.Shape[i] != d {
			a.Shape[i] = ir.Unknown
		}
	}
	return a
}

// learn fills in the dimensions of a node's result that its op could not infer.
func learn(v *ir.Value, shape ir.Shape) {
	if v.Def == nil || !v.Agrees(v.WithShape(shape)) {
		return
	}
	learnt := v.WithShape(slices.Clone(shape))
	for i, d := range v.Shape {
		if d != ir.Unknown {
			learnt.Shape[i] = d
		}
	}
	if learnt.Check() == nil {
		v.Type = learnt
	}
}

package onnx

import (
	"maps"
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// attribute returns the named attribute, which must be of the given kind, or nil.
func (n *node) attribute(name string, kind onnxwire.AttributeKind) *onnxwire.Attribute {
	n.passOver(name)
	a := n.wire.Attribute(name)
	if a != nil && a.Kind != kind {
		fail("attribute %q is of the wrong kind", name)
	}
	return a
}

// has does not count as reading the attribute.
func (n *node) has(name string) bool { return n.wire.Attribute(name) != nil }

func (n *node) require(name string) {
	if !n.has(name) {
		fail("attribute %q is missing", name)
	}
}

func (n *node) int(name string, otherwise int) int {
	if a := n.attribute(name, onnxwire.KindInt); a != nil {
		return int(a.Int)
	}
	return otherwise
}

// maxCount bounds attributes that count something, so that their products cannot overflow.
const maxCount = 1 << 24

// count returns an attribute that must be there, and positive.
func (n *node) count(name string) int {
	n.require(name)
	count := n.int(name, 0)
	if count < 1 || count > maxCount {
		fail("attribute %q is %d, which is out of range", name, count)
	}
	return count
}

func (n *node) flag(name string) bool { return n.int(name, 0) != 0 }

func (n *node) float(name string, otherwise float32) float32 {
	if a := n.attribute(name, onnxwire.KindFloat); a != nil {
		return a.Float
	}
	return otherwise
}

func (n *node) text(name, otherwise string) string {
	if a := n.attribute(name, onnxwire.KindString); a != nil {
		return a.String
	}
	return otherwise
}

// choice returns what a string attribute stands for.
func choice[T any](n *node, name, otherwise string, meanings map[string]T) T {
	meaning, ok := meanings[n.text(name, otherwise)]
	if !ok {
		refuse("attribute %q is %q, not one of %q", name, n.text(name, otherwise), slices.Sorted(maps.Keys(meanings)))
	}
	return meaning
}

// oneOf returns a string attribute that may have the given values. The first is the default.
func (n *node) oneOf(name string, values ...string) string {
	meanings := map[string]string{}
	for _, value := range values {
		meanings[value] = value
	}
	return choice(n, name, values[0], meanings)
}

// ints returns nil if the attribute is absent or empty.
func (n *node) ints(name string) []int {
	if a := n.attribute(name, onnxwire.KindInts); a != nil {
		return narrow(a.Ints)
	}
	return nil
}

func narrow(wide []int64) (values []int) {
	for _, v := range wide {
		values = append(values, int(v))
	}
	return values
}

func (n *node) floats(name string) []float32 {
	if a := n.attribute(name, onnxwire.KindFloats); a != nil {
		return a.Floats
	}
	return nil
}

func (n *node) texts(name string) []string {
	if a := n.attribute(name, onnxwire.KindStrings); a != nil {
		return a.Strings
	}
	return nil
}

// dtype returns the element type that an attribute names by its number.
func (n *node) dtype(name string, otherwise ir.DType) ir.DType {
	if number := n.int(name, 0); number != 0 {
		return supported(onnxwire.DataType(number))
	}
	return otherwise
}

func supported(t onnxwire.DataType) ir.DType {
	d, err := t.DType()
	if err != nil {
		refuse("%w", err)
	}
	return d
}

// tensor returns a tensor attribute as a constant, or nil.
func (n *node) tensor(name string) *ir.Value {
	a := n.attribute(name, onnxwire.KindTensor)
	if a == nil || a.Tensor == nil {
		return nil
	}
	supported(a.Tensor.DataType)
	return ir.ConstValue("", must(n.file.constant(a.Tensor)))
}

func (n *node) subgraph(name string) *onnxwire.Graph {
	a := n.attribute(name, onnxwire.KindGraph)
	if a == nil || a.Graph == nil {
		fail("attribute %q is missing", name)
	}
	return a.Graph
}

// list returns a list of integers that older opsets give as an attribute, and newer ones as
// operand i. It is nil if there is neither.
func (n *node) list(name string, i int) *ir.Value {
	if n.has(name) {
		return op.Ints(n.ints(name)...)
	}
	return n.maybe(i)
}

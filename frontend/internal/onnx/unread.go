package onnx

import (
	"slices"
	"strings"

	"github.com/seam/seam/ir"
)

// A node keeps account of the attributes and inputs that its lowering asks for. Whatever is left
// may change the result in a way that Seam does not know, so the node is refused.

// passOver counts attributes as read that cannot change this node's result.
func (n *node) passOver(names ...string) {
	for _, name := range names {
		if i := slices.Index(n.wire.Attributes, n.wire.Attribute(name)); i >= 0 {
			n.attributesRead[i] = true
		}
	}
}

// passOverInputs is passOver for inputs.
func (n *node) passOverInputs(indices ...int) {
	for _, i := range indices {
		n.maybe(i)
	}
}

// isAnnotation reports whether an attribute means nothing on any op: opset 1's hint for reusing
// memory, and the names that ONNX's checker leaves to tools.
func isAnnotation(name string) bool {
	return name == "consumed_inputs" || strings.HasPrefix(name, "__")
}

// refuseUnread refuses a node of which the lowering has left something out.
func (n *node) refuseUnread(results []*ir.Value) {
	for i, a := range n.wire.Attributes {
		if !n.attributesRead[i] && !isAnnotation(a.Name) {
			refuse("attribute %q is not supported", a.Name)
		}
	}
	for i := range n.operands {
		if !n.inputsRead[i] && n.nonEmpty(i) != nil {
			refuse("input %d (%q) is not supported", i, n.wire.Inputs[i])
		}
	}
	for i := len(results); i < len(n.wire.Outputs); i++ {
		if n.wants(i) {
			refuse("output %d (%q) is not supported", i, n.wire.Outputs[i])
		}
	}
}

// only refuses a node whose integer attribute has another value than those given.
func (n *node) only(name string, values ...int) {
	if value := n.int(name, values[0]); !slices.Contains(values, value) {
		refuse("attribute %q is %d, which is not supported", name, value)
	}
}

// without refuses a node that sets one of the given integer attributes.
func (n *node) without(names ...string) {
	for _, name := range names {
		n.only(name, 0)
	}
}

// restates checks an attribute that repeats what the operands' shapes say.
func (n *node) restates(name string, stated []int, shape ir.Shape) {
	agree := func(size int, d ir.Dim) bool { return !d.Conflicts(ir.Fixed(size)) }
	if stated != nil && !slices.EqualFunc(stated, shape, agree) {
		fail("attribute %q is %v, but the weights have %v", name, stated, shape)
	}
}

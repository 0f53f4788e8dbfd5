package onnx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// lowering builds the core ops for a node, and returns its results. Those that the node does
// not want may be nil or left off. It gives up by fail or refuse, which do not return.
type lowering func(n *node) []*ir.Value

// lowerings is keyed by qualified name.
var lowerings = map[string]lowering{}

// define adds ops that have one result to the table.
func define(domain string, ops map[string]func(n *node) *ir.Value) {
	for name, lower := range ops {
		lowerings[qualified(domain, name)] = func(n *node) []*ir.Value { return []*ir.Value{lower(n)} }
	}
}

// defineMany adds ops that have several results.
func defineMany(domain string, ops map[string]lowering) {
	for name, lower := range ops {
		lowerings[qualified(domain, name)] = lower
	}
}

// The domains.
const (
	standard  = ""
	microsoft = "com.microsoft"
	classical = "ai.onnx.ml"
)

// node is a source node while it is lowered.
type node struct {
	*importer
	scope    *scope
	name     string
	wire     onnxwire.Node // with references to a call's attributes resolved
	opset    int
	operands []binding

	attributesRead, inputsRead []bool
}

// A lowering unwinds with one of these, which spares each of its steps an error check.
type (
	// failure is a fault in the file.
	failure struct{ error }
	// refusal is something valid that cannot be executed.
	refusal struct{ error }
)

// invalidNode is the error of a node whose lowering failed.
type invalidNode struct{ error }

func (e invalidNode) Unwrap() error { return e.error }

func fail(format string, args ...any)   { panic(failure{fmt.Errorf(format, args...)}) }
func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

// must unwraps a result inside a lowering.
func must[T any](result T, err error) T {
	if err != nil {
		panic(failure{err})
	}
	return result
}

// lower runs the lowering, which is nil for an unknown op, and stands in for a node that
// cannot be executed. It reports whether the results' types rest on a guess.
func (n *node) lower(lower lowering) (values []*ir.Value, guessed bool, err error) {
	guessed = slices.ContainsFunc(reads(&n.wire), func(name string) bool {
		b, _ := n.scope.lookUp(name)
		return b.guessed
	})
	n.builder.Sources = []string{n.name}
	if lower == nil {
		return n.standIn("Seam does not implement this op"), true, nil
	}
	err = n.attempt(func() {
		values = lower(n)
		n.refuseUnread(values)
	})
	switch {
	case err == nil || errors.Is(err, errTooLarge):
		return values, guessed, err
	case guessed:
		return n.standIn(""), true, nil
	case errors.As(err, new(refusal)):
		return n.standIn(err.Error()), true, nil
	}
	return nil, false, invalidNode{fmt.Errorf("node %q (%s): %w", n.name, n.wire.Op, err)}
}

// attempt leaves the builder as it was if the lowering gives up.
func (n *node) attempt(lower func()) (err error) {
	builder, nesting := n.builder, n.nesting
	defer func() {
		switch cause := recover().(type) {
		case nil:
			return
		case failure:
			err = cause.error
		case refusal:
			err = cause
		default:
			panic(cause)
		}
		n.builder, n.nesting = builder, nesting
	}()
	lower()
	return nil
}

// standIn takes the results' types from the file or, failing that, guesses that they hold
// the elements of the first operand.
func (n *node) standIn(reason string) []*ir.Value {
	o := op.Unsupported{Op: qualified(n.wire.Domain, n.wire.Op), Reason: reason}
	var in []*ir.Value
	for _, name := range reads(&n.wire) {
		if b, _ := n.scope.lookUp(name); b.value != nil {
			in = append(in, b.value)
		}
	}
	for i := range n.wire.Outputs {
		result := op.Declared{DType: ir.F32}
		if t, ok := n.declared(i); ok {
			result = op.Declare(t)
		} else if len(in) > 0 {
			result.DType = in[0].DType
		}
		o.Results = append(o.Results, result)
	}
	return n.builder.EmitN(len(o.Results), o, in...)
}

// declared returns the type that the file gives output i. Such types are often stale, so
// they serve only where nothing can be inferred.
func (n *node) declared(i int) (ir.Type, bool) {
	v := n.scope.declared[n.wire.Outputs[i]]
	if v == nil {
		return ir.Type{}, false
	}
	t, err := n.declaredType(v)
	for axis, d := range t.Shape {
		if !d.Known() {
			t.Shape[axis] = ir.Unknown
		}
	}
	return t, err == nil
}

// in returns operand i, which must be present.
func (n *node) in(i int) *ir.Value {
	v := n.maybe(i)
	if v == nil {
		fail("input %d is missing", i)
	}
	return v
}

// maybe returns operand i, or nil.
func (n *node) maybe(i int) *ir.Value {
	if i >= len(n.operands) {
		return nil
	}
	n.inputsRead[i] = true
	return n.operands[i].value
}

// nonEmpty is maybe for an operand that exporters mark as absent with a tensor of no elements.
func (n *node) nonEmpty(i int) *ir.Value {
	if v := n.maybe(i); v != nil && v.Elements() > 0 {
		return v
	}
	return nil
}

// from returns the operands from i on, which must all be present.
func (n *node) from(i int) (values []*ir.Value) {
	for ; i < len(n.operands); i++ {
		values = append(values, n.in(i))
	}
	return values
}

// wants reports whether the node names output i.
func (n *node) wants(i int) bool { return i < len(n.wire.Outputs) && n.wire.Outputs[i] != "" }

// asWritten returns the node as the file has it, for checking it without any rewrite.
func (n *node) asWritten(results []binding) *ir.ONNXNode {
	source := &ir.ONNXNode{Name: n.name, Op: n.wire.Op, Domain: canonicalDomain(n.wire.Domain), Opset: n.opset}
	for _, b := range n.operands {
		source.In = append(source.In, b.source)
	}
	for _, b := range results {
		source.Out = append(source.Out, b.source)
	}
	if len(n.wire.Attributes) > 0 {
		source.Attrs = make(map[string]ir.Attr, len(n.wire.Attributes))
	}
	for _, a := range n.wire.Attributes {
		source.Attrs[a.Name] = n.plainAttribute(a)
	}
	return source
}

func (n *node) plainAttribute(a *onnxwire.Attribute) ir.Attr {
	switch a.Kind {
	case onnxwire.KindInt:
		return ir.IntAttr(int(a.Int))
	case onnxwire.KindInts:
		return ir.IntsAttr(narrow(a.Ints)...)
	case onnxwire.KindFloat:
		return ir.FloatAttr(a.Float)
	case onnxwire.KindFloats:
		return ir.Attr{Kind: ir.AttrFloats, Floats: a.Floats}
	case onnxwire.KindString:
		return ir.StringAttr(a.String)
	case onnxwire.KindStrings:
		return ir.Attr{Kind: ir.AttrStrings, Strings: a.Strings}
	}
	if c := n.file.constants[a.Tensor]; c != nil {
		return ir.Attr{Kind: ir.AttrTensor, Tensor: c}
	}
	return ir.Attr{}
}

package onnx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

func init() { defineMany(standard, map[string]lowering{"If": conditional, "Loop": loop, "Scan": scan}) }

// call lowers one of the node's subgraphs in place, on the given inputs.
func (n *node) call(g *onnxwire.Graph, in ...*ir.Value) []*ir.Value {
	inputs, s := trueInputs(g), n.scope.child(g)
	if len(inputs) != len(in) {
		fail("its subgraph takes %d inputs, but is given %d", len(inputs), len(in))
	}
	for i, input := range inputs {
		s.bindings[input.Name] = bindingOf(input.Name, in[i])
	}
	var out []*ir.Value
	for _, result := range must(n.graph(g, s)) {
		if result.value == nil {
			refuse("whether an optional is empty must be known before the run")
		}
		out = append(out, result.value)
	}
	n.builder.Sources = []string{n.name}
	return out
}

// decidedBranch returns the branch that the node takes, if it is an If on a constant. The
// other one is never lowered, since it need not be valid for the bound dimensions.
func (n *node) decidedBranch() *onnxwire.Graph {
	if qualified(n.wire.Domain, n.wire.Op) != "If" || len(n.operands) != 1 {
		return nil
	}
	if slices.ContainsFunc(n.wire.Attributes, func(a *onnxwire.Attribute) bool { return a.Graph == nil && !isAnnotation(a.Name) }) {
		return nil // to be refused
	}
	holds, known := n.maybe(0).Float()
	branch := n.wire.Attribute("else_branch")
	if holds != 0 {
		branch = n.wire.Attribute("then_branch")
	}
	if !known || branch == nil {
		return nil
	}
	return branch.Graph
}

// conditional lets one branch be invalid for the shapes at hand, as that of a decoder which reads
// the past is when there is none. It then fails only in a run that takes it.
func conditional(n *node) []*ir.Value {
	var o op.If
	var thenErr, elseErr error
	o.Then, thenErr = n.branch("then_branch")
	o.Else, elseErr = n.branch("else_branch")
	switch {
	case thenErr != nil && elseErr != nil:
		panic(failure{thenErr})
	case thenErr != nil:
		o.Then = n.failingBranch("then_branch", thenErr, o.Else)
	case elseErr != nil:
		o.Else = n.failingBranch("else_branch", elseErr, o.Then)
	}
	if len(o.Then.Outputs) == 0 {
		return nil
	}
	return n.emitMany(len(o.Then.Outputs), o, append([]*ir.Value{n.in(0)}, capture(o.Then, o.Else)...)...)
}

// branch returns the error of an invalid node in it, and gives up on any other.
func (n *node) branch(name string) (g *ir.Graph, err error) {
	err = n.attempt(func() {
		g = n.nested(nil, func([]*ir.Value) []*ir.Value { return n.call(n.subgraph(name)) })
	})
	switch {
	case err == nil || errors.As(err, new(invalidNode)):
		return g, err
	case errors.As(err, new(refusal)):
		panic(err)
	}
	panic(failure{err})
}

// failingBranch returns a branch that ends the run, with outputs of the other branch's types.
func (n *node) failingBranch(name string, cause error, other *ir.Graph) *ir.Graph {
	reason := fmt.Sprintf("the %s of node %q cannot run on inputs of these shapes: %v", name, n.name, cause)
	told := slices.ContainsFunc(n.file.notes, func(note model.Note) bool { return note.Text == reason })
	if !told && len(n.file.notes) < maxNotes {
		n.file.notes = append(n.file.notes, model.Note{Rule: "import.branch", Text: reason})
	}
	return n.nested(nil, func([]*ir.Value) (results []*ir.Value) {
		for _, output := range other.Outputs {
			results = append(results, n.emit(op.Fail{Reason: reason, Result: op.Declare(output.Value.Type)}))
		}
		return results
	})
}

// maxNotes is as many failing branches as are worth telling of.
const maxNotes = 4

func loop(n *node) []*ir.Value {
	body, initial := n.subgraph("body"), n.from(2)
	if len(body.Inputs) < 2 || len(body.Outputs) < 1+len(initial) {
		fail("its body does not carry %d values", len(initial))
	}
	asDeclared := func(counter *ir.Value, input *onnxwire.ValueInfo) *ir.Value {
		return n.unsqueeze(counter, counting(0, len(namedDims(input)))...)
	}
	return n.iterate(n.maybe(0), n.maybe(1), initial, func(trip, condition *ir.Value, carried []*ir.Value) []*ir.Value {
		return n.call(body, append([]*ir.Value{asDeclared(trip, body.Inputs[0]), asDeclared(condition, body.Inputs[1])}, carried...)...)
	})
}

func scan(n *node) []*ir.Value {
	if n.opset >= 9 {
		return n.scanOnce(n.from(0), n.ints("scan_input_directions"))
	}
	// In opset 8 every operand has a batch axis in front.
	if n.maybe(0) != nil {
		refuse("input 0 (%q), sequence_lens, is not supported", n.wire.Inputs[0])
	}
	return n.iterate(n.length(n.in(1), 0), nil, nil, func(trip, condition *ir.Value, _ []*ir.Value) []*ir.Value {
		operands := n.from(1)
		for i, v := range operands {
			operands[i] = n.gather(v, 0, trip)
		}
		return append([]*ir.Value{condition}, n.scanOnce(operands, n.ints("directions"))...)
	})
}

// scanOnce runs the body over the last operands, with the first ones as its state.
func (n *node) scanOnce(operands []*ir.Value, directions []int) []*ir.Value {
	body, states := n.subgraph("body"), len(operands)-n.count("num_scan_inputs")
	if states < 0 || len(body.Outputs) < states {
		fail("its inputs and its body do not fit num_scan_inputs")
	}
	entry := func(list []int, i int) int {
		if i < len(list) {
			return list[i]
		}
		return 0
	}
	oriented := func(x *ir.Value, direction int) *ir.Value {
		if direction != 0 {
			return n.reverse(x, 0)
		}
		return x
	}
	scanned := operands[states:]
	for i, x := range scanned {
		scanned[i] = oriented(n.moveAxis(x, entry(n.ints("scan_input_axes"), i), 0), entry(directions, i))
	}
	results := n.iterate(n.length(scanned[0], 0), nil, operands[:states], func(trip, condition *ir.Value, carried []*ir.Value) []*ir.Value {
		in := slices.Clone(carried)
		for _, x := range scanned {
			in = append(in, n.gather(x, 0, trip))
		}
		return append([]*ir.Value{condition}, n.call(body, in...)...)
	})
	directions, axes := n.ints("scan_output_directions"), n.ints("scan_output_axes")
	for i, y := range results[states:] {
		results[states+i] = n.moveAxis(oriented(y, entry(directions, i)), 0, entry(axes, i))
	}
	return results
}

package onnx

import (
	"slices"

	"github.com/seam/seam/internal/onnxwire"
	"github.com/seam/seam/ir"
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
	if qualified(n.wire.Domain, n.wire.Op) != "If" {
		return nil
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

func conditional(n *node) []*ir.Value {
	branch := func(name string) *ir.Graph {
		return n.nested(nil, func([]*ir.Value) []*ir.Value { return n.call(n.subgraph(name)) })
	}
	o := op.If{Then: branch("then_branch"), Else: branch("else_branch")}
	if len(o.Then.Outputs) == 0 {
		return nil
	}
	return n.emitMany(len(o.Then.Outputs), o, append([]*ir.Value{n.in(0)}, capture(o.Then, o.Else)...)...)
}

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
		refuse("sequence_lens is not supported")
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
	for i, y := range results[states:] {
		results[states+i] = n.moveAxis(oriented(y, entry(n.ints("scan_output_directions"), i)), 0, entry(n.ints("scan_output_axes"), i))
	}
	return results
}

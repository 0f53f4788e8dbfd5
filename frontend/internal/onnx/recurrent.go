package onnx

import (
	"maps"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	plain := func(kind cellKind) lowering {
		return func(n *node) []*ir.Value { return n.recur(kind, n.in(1), n.in(2)) }
	}
	defineMany(standard, map[string]lowering{"RNN": plain(simpleCell), "GRU": plain(gatedCell), "LSTM": plain(memoryCell)})
}

// maxUnrolled is the longest fixed sequence that becomes straight-line code, which an
// accelerator can take. Longer and open ones become a Loop.
const maxUnrolled = 128

// cellKind describes one of the recurrent ops.
type cellKind struct {
	gates, states int
	activations   []string
	// step makes the next states from the projected input and the present ones, hidden first.
	step func(c *cell, input *ir.Value, states []*ir.Value) []*ir.Value
}

var (
	simpleCell = cellKind{1, 1, []string{"Tanh"}, (*cell).simple}
	gatedCell  = cellKind{3, 1, []string{"Sigmoid", "Tanh"}, (*cell).gated}
	memoryCell = cellKind{4, 2, []string{"Sigmoid", "Tanh", "Tanh"}, (*cell).memory}
)

// cell is one direction of a recurrent node. Its bias and peepholes may be nil.
type cell struct {
	*node
	hidden                  int
	weight, bias, peepholes *ir.Value
	functions               []func(*ir.Value) *ir.Value
}

// gate applies function i to x, clipped if the node asks for that.
func (c *cell) gate(i int, x *ir.Value) *ir.Value {
	if c.has("clip") {
		x = c.emit(op.Clip(-c.float("clip", 0), c.float("clip", 0)), x)
	}
	return c.functions[i](x)
}

// rows returns the part of a weight or bias that serves some gates. It passes nil through.
func (c *cell) rows(x *ir.Value, first, count int) *ir.Value {
	if x == nil {
		return nil
	}
	return c.slice(x, 0, first*c.hidden, (first+count)*c.hidden)
}

func (c *cell) simple(input *ir.Value, states []*ir.Value) []*ir.Value {
	return []*ir.Value{c.gate(0, c.add(input, c.linear(states[0], c.weight, c.bias)))}
}

func (c *cell) gated(input *ir.Value, states []*ir.Value) []*ir.Value {
	h, x := states[0], c.split(input, -1, 2*c.hidden, c.hidden)
	gates := c.split(c.gate(0, c.add(x[0], c.linear(h, c.rows(c.weight, 0, 2), c.rows(c.bias, 0, 2)))), -1, c.hidden, c.hidden)
	update, reset := gates[0], gates[1]
	weight, bias := c.rows(c.weight, 2, 1), c.rows(c.bias, 2, 1)
	var recalled *ir.Value
	if c.flag("linear_before_reset") {
		recalled = c.mul(reset, c.linear(h, weight, bias))
	} else {
		recalled = c.linear(c.mul(reset, h), weight, bias)
	}
	candidate := c.gate(1, c.add(x[1], recalled))
	return []*ir.Value{c.add(candidate, c.mul(update, c.sub(h, candidate)))}
}

func (c *cell) memory(input *ir.Value, states []*ir.Value) []*ir.Value {
	const inputGate, outputGate, forgetGate, candidate = 0, 1, 2, 3
	sums := c.split(c.add(input, c.linear(states[0], c.weight, c.bias)), -1, c.hidden, c.hidden, c.hidden, c.hidden)
	open := func(gate int, memory *ir.Value) *ir.Value {
		if c.peepholes == nil {
			return c.gate(0, sums[gate])
		}
		return c.gate(0, c.add(sums[gate], c.mul(c.rows(c.peepholes, gate, 1), memory)))
	}
	admit, keep := open(inputGate, states[1]), open(forgetGate, states[1])
	if c.flag("input_forget") {
		keep = c.sub(number(admit, 1), admit)
	}
	memory := c.add(c.mul(keep, states[1]), c.mul(admit, c.gate(1, sums[candidate])))
	return []*ir.Value{c.mul(open(outputGate, memory), c.functions[2](memory)), memory}
}

// cellFunctions returns the activations of all directions. Each takes as many of the listed
// alphas and betas as it has parameters.
func (n *node) cellFunctions(kind cellKind, directions int) (functions []func(*ir.Value) *ir.Value) {
	names, count := n.texts("activations"), directions*len(kind.activations)
	if names == nil {
		names = slices.Repeat(kind.activations, directions)
	} else if len(names) < count {
		fail("it names %d activations, want %d", len(names), count)
	}
	known := slices.Sorted(maps.Keys(activations))
	lists := [2][]float32{n.floats("activation_alpha"), n.floats("activation_beta")}
	for _, name := range names[:count] {
		i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) })
		if i < 0 {
			refuse("the activation %q is unknown", name)
		}
		a := activations[known[i]]
		values := make([]float32, len(a.defaults))
		for j, p := range a.defaults {
			if values[j] = p.value; len(lists[j]) > 0 {
				values[j], lists[j] = lists[j][0], lists[j][1:]
			}
		}
		functions = append(functions, func(x *ir.Value) *ir.Value { return a.apply(n.emitter, x, values) })
	}
	return functions
}

// recur lowers a recurrent node with the given input and recurrence weights. The inputs of
// all steps are projected in one product.
func (n *node) recur(kind cellKind, inputWeights, recurrences *ir.Value) []*ir.Value {
	backwards := choice(n, "direction", "forward", map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}})
	functions, hidden := n.cellFunctions(kind, len(backwards)), sizeOf(recurrences, 2)
	if n.has("hidden_size") {
		n.restates("hidden_size", []int{n.int("hidden_size", 0)}, ir.ShapeOf(hidden))
	}
	n.passOver("output_sequence") // it says whether the first output is wanted
	n.only("layout", 0, 1)
	outer := n.int("layout", 0) // the axis of time in x, and of direction in a state
	x := n.moveAxis(n.in(0), outer, 0)
	results := make([][]*ir.Value, 1+kind.states)
	for d, backward := range backwards {
		c := &cell{
			node: n, hidden: hidden, functions: functions[d*len(kind.activations):],
			weight: n.item(recurrences, 0, d), peepholes: n.item(n.maybe(7), 0, d),
		}
		biases := n.item(n.maybe(3), 0, d)
		c.bias = c.rows(biases, kind.gates, kind.gates)
		states := make([]*ir.Value, kind.states)
		for i := range states {
			if states[i] = n.item(n.maybe(5+i), outer, d); states[i] == nil {
				states[i] = n.fill(number(x, 0), n.length(x, 1), index(hidden))
			}
		}
		inputs := n.linear(x, n.item(inputWeights, 0, d), c.rows(biases, 0, kind.gates))
		for i, v := range c.run(kind, inputs, states, backward) {
			results[i] = append(results[i], v)
		}
	}
	out := []*ir.Value{n.moveAxis(n.stack(1, results[0]...), 2, 2-2*outer)}
	for _, last := range results[1:] {
		out = append(out, n.stack(outer, last...))
	}
	return out
}

// run returns the hidden state of every step, then the last states.
func (c *cell) run(kind cellKind, inputs *ir.Value, states []*ir.Value, backward bool) []*ir.Value {
	steps := c.length(inputs, 0)
	if count := inputs.Dim(0).Size; count > 0 && count <= maxUnrolled {
		each, order := c.split(inputs, 0, ones(count)...), counting(0, count)
		if backward {
			slices.Reverse(order)
		}
		for _, t := range order {
			states, each[t] = c.advance(kind, index(t), c.squeeze(each[t], 0), states)
		}
		return append([]*ir.Value{c.stack(0, each...)}, states...)
	}
	results := c.iterate(steps, nil, states, func(t, condition *ir.Value, states []*ir.Value) []*ir.Value {
		if backward {
			t = c.sub(c.sub(steps, index(1)), t)
		}
		next, output := c.advance(kind, t, c.gather(inputs, 0, t), states)
		return slices.Concat([]*ir.Value{condition}, next, []*ir.Value{output})
	})
	outputs := results[len(states)]
	if backward {
		outputs = c.reverse(outputs, 0)
	}
	return append([]*ir.Value{outputs}, results[:len(states)]...)
}

// advance takes step t. A sequence that is too short for it keeps its states, and gives zeros.
func (c *cell) advance(kind cellKind, t, input *ir.Value, states []*ir.Value) (next []*ir.Value, output *ir.Value) {
	next = kind.step(c, input, states)
	if c.maybe(4) == nil {
		return next, next[0]
	}
	within := c.emit(op.Less, t, c.unsqueeze(c.cast(c.in(4), ir.I64), 1))
	output = c.where(within, next[0], number(input, 0))
	for i := range next {
		next[i] = c.where(within, next[i], states[i])
	}
	return next, output
}

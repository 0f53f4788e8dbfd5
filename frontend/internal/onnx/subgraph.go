package onnx

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// nested returns the graph that build makes from inputs of the given types. It may read
// outer values freely, until capture makes them inputs.
func (e *emitter) nested(types []ir.Type, build func(in []*ir.Value) []*ir.Value) *ir.Graph {
	outer := e.builder
	e.builder = ir.Builder{Sources: outer.Sources}
	e.nesting++
	in := make([]*ir.Value, len(types))
	for i, t := range types {
		in[i] = e.builder.Input("", t)
	}
	for _, v := range build(in) {
		e.builder.Output(v.Name, v)
	}
	g := must(e.builder.Graph())
	e.builder = outer
	e.nesting--
	rewrite.DropDead(g)
	return g
}

// capture returns the outer values that any of the graphs reads, and gives each graph an
// input for every one of them.
func capture(graphs ...*ir.Graph) (captured []*ir.Value) {
	seen := map[*ir.Value]bool{}
	for _, g := range graphs {
		for _, v := range g.Inputs {
			seen[v] = true
		}
		for _, n := range g.Nodes {
			for _, v := range n.Out {
				seen[v] = true
			}
		}
		for _, use := range uses(g) {
			if v := *use; v != nil && !v.IsConst() && !seen[v] {
				seen[v], captured = true, append(captured, v)
			}
		}
	}
	for _, g := range graphs {
		inner := map[*ir.Value]*ir.Value{}
		for _, v := range captured {
			inner[v] = &ir.Value{Type: v.Type, Name: v.Name}
			g.Inputs = append(g.Inputs, inner[v])
		}
		for _, use := range uses(g) {
			if v := inner[*use]; v != nil {
				*use = v
			}
		}
	}
	return captured
}

// uses returns every place where g reads a value.
func uses(g *ir.Graph) (places []**ir.Value) {
	for _, n := range g.Nodes {
		for i := range n.In {
			places = append(places, &n.In[i])
		}
	}
	for i := range g.Outputs {
		places = append(places, &g.Outputs[i].Value)
	}
	return places
}

// loopBody makes the condition, the next carried values, and then any scanned ones.
type loopBody func(trip, condition *ir.Value, carried []*ir.Value) []*ir.Value

// iterate emits a Loop. The trip count and the condition may be nil.
func (e *emitter) iterate(trips, condition *ir.Value, initial []*ir.Value, step loopBody) []*ir.Value {
	body := e.settledBody(initial, step)
	if len(body.Outputs) == 1 {
		return nil
	}
	in := slices.Concat([]*ir.Value{trips, condition}, initial, capture(body))
	results := e.emitMany(len(body.Outputs)-1, op.Loop{Body: body, Carried: len(initial)}, in...)
	count, counted := trips.Float()
	if counted && (condition == nil || (isTrue(condition) && isTrue(body.Outputs[0].Value))) {
		for _, v := range results[len(initial):] {
			if !v.Unranked {
				learn(v, append(ir.ShapeOf(int(min(max(count, 0), op.MaxLoopTrips))), v.Shape[1:]...))
			}
		}
	}
	return results
}

func isTrue(v *ir.Value) bool {
	holds, known := v.Float()
	return known && holds != 0
}

// settledBody builds the body on ever wider types, until they cover what it carries on.
func (e *emitter) settledBody(initial []*ir.Value, step loopBody) *ir.Graph {
	types := []ir.Type{ir.TypeOf(ir.I64), ir.TypeOf(ir.Bool)}
	for _, v := range initial {
		types = append(types, v.Type)
	}
	for {
		// A body runs only while its condition holds.
		body := e.nested(types, func(in []*ir.Value) []*ir.Value { return step(in[0], ir.Const(ir.Scalar(true)), in[2:]) })
		settled := true
		for i, t := range types[2:] {
			types[2+i] = common(t, body.Outputs[1+i].Value.Type)
			settled = settled && types[2+i].Equal(t)
		}
		if settled {
			return body
		}
	}
}

package cpu

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// held is a value of the new graph that holds one of the old, in some order.
type held struct {
	*ir.Value
	order order
}

// orderer copies a graph, and puts off every transposition until a node needs the plain order. Most
// then meet their inverse, or a kernel that reads the order that it is given.
type orderer struct {
	graph   ir.Graph
	held    map[*ir.Value]held
	made    map[conversion]*ir.Value
	sources []string
}

type conversion struct {
	from        *ir.Value
	permutation string
}

func chooseOrders(g *ir.Graph) *ir.Graph {
	o := orderer{graph: ir.Graph{Inputs: g.Inputs}, held: map[*ir.Value]held{}, made: map[conversion]*ir.Value{}}
	for _, n := range g.Nodes {
		if o.sources = n.Sources; !o.keepOrder(n) {
			o.emit(n, n.Op, o.operands(n), nil)
		}
	}
	for _, out := range g.Outputs {
		o.graph.Outputs = append(o.graph.Outputs, ir.Output{Name: out.Name, Value: o.in(nil, out.Value)})
	}
	return &o.graph
}

// normal returns nil for the plain order.
func (o order) normal() order {
	if slices.IsSorted(o) {
		return nil
	}
	return o
}

// explicit returns the order with an entry for each axis.
func (o order) explicit(rank int) order {
	for axis := len(o); axis < rank; axis++ {
		o = append(o, axis)
	}
	return o
}

func (o *orderer) find(v *ir.Value) held {
	if h, ok := o.held[v]; ok {
		return h
	}
	return held{Value: v}
}

// in returns a value that holds v in the wanted order. If that has more axes, v gains leading ones.
func (o *orderer) in(wanted order, v *ir.Value) *ir.Value {
	h := o.find(v)
	if slices.Equal(h.order, wanted) {
		return h.Value
	}
	rank := max(len(wanted), v.Rank())
	stored, added := h.order.explicit(v.Rank()), rank-v.Rank()
	permutation := wanted.explicit(rank).inverse()
	for i, axis := range permutation {
		if axis >= added {
			permutation[i] = added + stored[axis-added]
		}
	}
	key := conversion{h.Value, fmt.Sprint(permutation)}
	if o.made[key] == nil {
		o.made[key] = o.transpose(h.Value, permutation)
	}
	return o.made[key]
}

// transpose gives v leading axes of length 1 until it has one for each entry of a permutation, and applies that.
func (o *orderer) transpose(v *ir.Value, permutation order) *ir.Value {
	added := len(permutation) - v.Rank()
	wide := v.Type
	wide.Shape = append(slices.Repeat(ir.Shape{ir.Fixed(1)}, added), v.Shape...)
	if v.IsConst() {
		return transposeConstant(v.Retyped(wide), permutation)
	}
	result := retype(wide, permutation)
	moved := slices.DeleteFunc(slices.Clone(permutation), func(axis int) bool { return wide.Shape[axis] == ir.Fixed(1) })
	if sizes, static := result.Sizes(); static && slices.IsSorted(moved) {
		return o.add(op.Reshape{AllowZero: true}, []*ir.Value{v, op.Ints(sizes...)}, result)[0]
	}
	if added > 0 {
		v = o.add(op.Unsqueeze{}, []*ir.Value{v, op.Ints(order(nil).explicit(added)...)}, wide)[0]
	}
	return o.add(op.Transpose{Perm: permutation}, []*ir.Value{v}, result)[0]
}

// transposeConstant moves the stored elements of a constant that has one scale at most.
func transposeConstant(v *ir.Value, permutation order) *ir.Value {
	return ir.ConstValue(v.Name, ir.Derive(retype(v.Type, permutation), func(in []*ir.Tensor) (*ir.Tensor, error) {
		return evaluate(op.Transpose{Perm: permutation}, &ir.Tensor{DType: in[0].DType, Shape: in[0].Shape, Data: in[0].Data})
	}, v.Const))
}

func (o *orderer) add(do ir.Op, in []*ir.Value, types ...ir.Type) []*ir.Value {
	n := &ir.Node{Op: do, In: in, Sources: o.sources}
	for _, t := range types {
		n.Out = append(n.Out, &ir.Value{Type: t, Def: n})
	}
	o.graph.Nodes = append(o.graph.Nodes, n)
	return n.Out
}

// emit adds the node that gives n's results in some order.
func (o *orderer) emit(n *ir.Node, do ir.Op, in []*ir.Value, results order) {
	results = results.normal()
	var types []ir.Type
	for _, v := range n.Out {
		types = append(types, retype(v.Type, results.inverse().normal()))
	}
	for i, v := range o.add(do, in, types...) {
		v.Name, o.held[n.Out[i]] = n.Out[i].Name, held{v, results}
	}
}

// operands returns n's operands, the first few in the given orders and the rest plain.
func (o *orderer) operands(n *ir.Node, orders ...order) []*ir.Value {
	in := make([]*ir.Value, len(n.In))
	for i, v := range n.In {
		switch {
		case v == nil:
		case i < len(orders):
			in[i] = o.in(orders[i], v)
		default:
			in[i] = o.in(nil, v)
		}
	}
	return in
}

// keepOrder adds n in a form that needs no plain order, if there is one.
func (o *orderer) keepOrder(n *ir.Node) bool {
	if len(n.In) == 0 || n.In[0] == nil || !movable(n.In[0]) || slices.ContainsFunc(n.Out, func(v *ir.Value) bool { return !movable(v) }) {
		return false
	}
	if r, ok := onChannelsLast(n); ok {
		o.emit(n, r, o.operands(n, r.operands...), r.result)
		return true
	}
	switch do := n.Op.(type) {
	case op.Transpose:
		x, alike := o.find(n.In[0]), storedAlike(n.Out[0], n.In[0])
		if rank := x.Rank(); alike {
			o.held[n.Out[0]] = held{x.Value, order(permuted(x.order.explicit(rank), do.Order(rank))).normal()}
		}
		return alike
	case op.Attention:
		return o.attention(n)
	case op.Binary, op.Where:
		return o.broadcasting(n, func(order) ir.Op { return do })
	case op.Concat:
		return o.broadcasting(n, func(stored order) ir.Op { return op.Concat{Axis: stored.axis(do.Axis)} })
	}
	stored := o.find(n.In[0]).order
	if stored == nil {
		return false
	}
	do, parameters, results := alongAxes(n, stored)
	if do != nil {
		o.emit(n, do, slices.Concat([]*ir.Value{o.in(stored, n.In[0])}, o.operands(&ir.Node{In: parameters})), results)
	}
	return do != nil
}

func (o *orderer) attention(n *ir.Node) bool {
	r := reordered{op: n.Op, operands: make([]order, 3), result: headsInRows}
	for i, v := range n.In[:3] {
		if slices.Equal(o.find(v).order, headsInRows) {
			r.operands[i] = headsInRows
		}
	}
	o.emit(n, r, o.operands(n, r.operands...), r.result)
	return true
}

// broadcasting takes the order of the largest operands that are not constants, if they agree on one.
func (o *orderer) broadcasting(n *ir.Node, opFor func(order) ir.Op) bool {
	var stored order
	largest := -1
	for _, v := range n.In {
		switch h, size := o.find(v), v.Elements(); {
		case !movable(v):
			return false
		case v.IsConst() || size < largest || v.Rank() < n.Out[0].Rank():
		case size > largest:
			stored, largest = h.order, size
		case !slices.Equal(h.order, stored):
			stored = nil
		}
	}
	if stored != nil {
		o.emit(n, opFor(stored), o.operands(n, slices.Repeat([]order{stored}, len(n.In))...), stored)
	}
	return stored != nil
}

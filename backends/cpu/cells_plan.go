package cpu

import (
	"github.com/seam/seam/backends/cpu/internal/gemm"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// gates is some neighbouring gates of a matrix. That is one of the task's frame, which holds a cell's operands and
// then its results, or else one in the room for its other values. A matrix of the frame with one row serves for all.
type gates struct {
	matrix, width, start, count int
	before                      int // the summed widths of the earlier matrices in the room
}

const inRoom = -1

// gateStep applies a function to a, or else combines a and b.
type gateStep struct {
	to, a, b gates
	function *function
	operator vec.Operator
}

// cellStage is a product, and the steps that follow it. It reads all the units of the stage before.
type cellStage struct {
	x, sums gates
	weights gemm.Weights
	bias    []float32 // nil if it is the cell's operand
	steps   []gateStep
}

// cellPlan is a cell's stages, for any number of rows.
type cellPlan struct {
	*cell
	stages []cellStage
	width  int // of all the matrices in the room
	// handedOn is the room if there are several stages. Else each thread has its own.
	handedOn []float32
}

func (b *Backend) planCell(c *cell, weight *ir.Value) (*cellPlan, error) {
	p, places, results := &cellPlan{cell: c}, map[*ir.Value]gates{}, map[*ir.Value]gates{}
	matrix := func(i int, v *ir.Value) gates {
		return gates{matrix: i, width: v.Dim(1).Size, count: gatesOf(v, c.units)}
	}
	for i, v := range c.body.Inputs {
		places[v] = matrix(i, v)
	}
	for i, result := range c.body.Outputs {
		results[result.Value] = matrix(len(c.body.Inputs)+i, result.Value)
	}
	place := func(y *ir.Value) gates {
		g, isResult := results[y]
		if !isResult || ir.Is[op.Linear](y.Def) {
			g = matrix(inRoom, y)
			g.before, p.width = p.width, p.width+g.width
		}
		places[y] = g
		return g
	}
	var last *cellStage
	users := c.body.Users()
	for _, n := range c.body.Nodes {
		switch x, y := places[n.In[0]], n.Out[0]; o := n.Op.(type) {
		case op.Linear:
			p.stages = append(p.stages, cellStage{x: x, sums: place(y)})
			if last = &p.stages[len(p.stages)-1]; len(p.stages) > 1 {
				weight = n.In[1]
			}
			if err := last.load(b, weight, n.In[2]); err != nil {
				return nil, err
			}
		case op.Split:
			for _, part := range n.Out {
				x.count = gatesOf(part, c.units)
				places[part], x.start = x, x.start+x.count*c.units
			}
		case op.Unary:
			if _, isResult := results[y]; isResult || x.matrix != inRoom || !isOnlyRead(n.In[0], users) {
				last.steps = append(last.steps, gateStep{to: place(y), a: x, function: new(functionOf(o))})
			} else {
				places[y] = x
				last.applyInPlace(x, functionOf(o), c.units)
			}
		case op.Binary:
			last.steps = append(last.steps, gateStep{to: place(y), a: x, b: places[n.In[1]], operator: vectorOperators[o]})
		}
	}
	for _, result := range c.body.Outputs {
		if to, from := results[result.Value], places[result.Value]; to != from {
			last.steps = append(last.steps, gateStep{to: to, a: from, function: &function{}})
		}
	}
	return p, nil
}

// isOnlyRead reports whether one node reads v, and none reads its elements as those of another value.
func isOnlyRead(v *ir.Value, users map[*ir.Value][]*ir.Node) bool {
	return len(users[v]) == 1 && (!ir.Is[op.Split](v.Def) || isOnlyRead(v.Def.In[0], users))
}

// applyInPlace adds a step, or lengthens the last if that applies the same function to the gates before.
func (s *cellStage) applyInPlace(x gates, f function, units int) {
	if len(s.steps) > 0 && f.scalar == nil {
		last := &s.steps[len(s.steps)-1]
		next := gates{inRoom, last.a.width, last.a.start + last.a.count*units, x.count, last.a.before}
		if last.to == last.a && next == x && last.function.scalar == nil && last.function.Activation == f.Activation {
			last.a.count += x.count
			last.to = last.a
			return
		}
	}
	s.steps = append(s.steps, gateStep{to: x, a: x, function: &f})
}

func (s *cellStage) load(b *Backend, weight, bias *ir.Value) error {
	stored, err := b.Load(weight.Const)
	if err != nil {
		return err
	}
	groups, err := b.realGroups(weight, stored, 1)
	if err != nil {
		return err
	}
	if s.weights = groups[0]; bias.IsConst() {
		stored, err = b.Load(bias.Const)
		s.bias = floatsOf(stored)
	}
	return err
}

// divide cuts the rows into at least some groups, and the units into at most some shares. A thread that keeps its
// units finds their weights in its own cache at the next step.
func (p *cellPlan) divide(rows, groups, shares int) (parts []gemm.Part) {
	const leastWork, mostRows = 24 << 10, 48 // multiply-adds that repay a task; rows whose gates stay in the cache
	panels := p.units / gemm.PanelRows
	if len(p.stages) > 1 {
		p.handedOn = vec.Scratch(&p.handedOn, rows*p.width)
	}
	if shares = min(shares, panels, rows*p.weights/len(p.stages)/leastWork); shares < 1 || p.units%gemm.PanelRows != 0 {
		shares = 1
	}
	groups = max(groups, (rows+mostRows-1)/mostRows)
	for i := range shares * groups {
		share, group := i/groups, i%groups
		first, end := share*panels/shares*gemm.PanelRows, (share+1)*panels/shares*gemm.PanelRows
		if share == shares-1 {
			end = p.units
		}
		row := group * rows / groups
		parts = append(parts, gemm.Part{Row: row, Rows: (group+1)*rows/groups - row, Column: first, Columns: end - first})
	}
	return parts
}

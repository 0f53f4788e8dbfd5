package estimate

import (
	"slices"

	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// pass is one run of an entry, with the steps of its HTP regions priced.
type pass struct {
	entry   *model.Entry
	rates   *target.Rates
	regions []region
	// overPast holds the nodes whose work is in proportion to the context that
	// they were compiled for.
	overPast map[*ir.Node]bool
}

type region struct {
	plan.Region
	steps     []task
	handOff   target.Time
	dramBytes int64
}

// task is a tile.Step with its time in place of its parts.
type task struct {
	unit                        tile.Unit
	after                       tile.Clock
	node                        *ir.Node
	work                        target.Work
	fixed, matrix, vector, dram float64
}

// setting is the state of a language model's cache in a pass.
type setting struct {
	// context scales the work of attention that has fixed shapes; 1 is as compiled.
	context float64
	// position is how many tokens attention with open shapes sees.
	position int
}

var asCompiled = setting{context: 1}

func newPass(e *model.Entry, t *target.Target, programs tile.Programs) (*pass, error) {
	p := &pass{entry: e, rates: &t.Rates, overPast: overPast(e.Graph)}
	tiler, users := tile.NewTiler(e.Graph, t.VTCMBytes), e.Graph.Users()
	for _, placed := range e.Plan.Regions {
		r := region{Region: placed}
		if r.Device == plan.HTP {
			groups, err := programs.Region(e, placed)
			if err != nil {
				return nil, err
			}
			if err := tiler.Expand(groups, func(s tile.Step) { r.add(s, p.rates) }); err != nil {
				return nil, err
			}
			_, in, out := e.Graph.Extract(r.Start, r.End, users)
			r.handOff = handOff(slices.Concat(in, out), users, p.rates)
		}
		p.regions = append(p.regions, r)
	}
	return p, nil
}

func (r *region) add(s tile.Step, rates *target.Rates) {
	priced := task{unit: s.Unit, after: s.After, node: s.Node, dram: rates.Micros(target.DRAM, float64(s.Bytes))}
	if s.Unit != tile.DMA && !op.KeepsBytes(s.Node.Op) {
		priced.work, priced.fixed = target.WorkOf(s.Node, s.Out[0].Box.Shape()), rates.StepMicros
		priced.matrix, priced.vector = rates.ComputeMicros(priced.work)
	}
	r.steps, r.dramBytes = append(r.steps, priced), r.dramBytes+int64(s.Bytes)
}

// handOff prices a call. A float that is only quantized has that step in the program.
func handOff(tensors []*ir.Value, users map[*ir.Value][]*ir.Node, rates *target.Rates) target.Time {
	time := target.Time{target.Call: rates.CallMicros}
	for _, v := range tensors {
		bind, convert := rates.HandOffMicros(v)
		if first := users[v][0]; first == nil || first.Op.Name() != (op.Convert{}).Name() {
			time[target.HandOff] += convert
		}
		time[target.Bind] += bind
	}
	return time
}

// overPast follows the past keys and values through attention, for as long as
// results have an axis of their length. A sliding window does not grow.
func overPast(g *ir.Graph) map[*ir.Node]bool {
	nodes, slots := map[*ir.Node]bool{}, map[*ir.Value]int{}
	for _, n := range g.Nodes {
		length := 0
		if read, ok := n.Op.(op.CacheRead); ok && read.Window == 0 {
			length = read.Slots
		}
		for _, v := range n.In {
			length = max(length, slots[v])
		}
		if _, projects := n.Op.(op.Linear); length == 0 || projects {
			continue
		}
		nodes[n] = true
		for _, v := range n.Out {
			if slices.ContainsFunc(v.Shape, func(d ir.Dim) bool { return d.Size >= length }) {
				slots[v] = length
			}
		}
	}
	return nodes
}

func (p *pass) scale(n *ir.Node, s setting) float64 {
	if p.overPast[n] {
		return s.context
	}
	return 1
}

// A tracer is told when a unit works on a node, in microseconds from the start
// of the region.
type tracer func(unit string, n *ir.Node, start, length float64)

// time returns a region's time, divided among the terms on its critical path.
// trace may be nil.
func (p *pass) time(r *region, s setting, trace tracer) target.Time {
	if r.Device == plan.CPU {
		return p.onCPU(p.entry.Graph.Nodes[r.Start:r.End], s, trace)
	}
	time := target.Time{}
	time.Add(r.handOff, 1)
	begin := time.Total()
	if trace != nil {
		trace("Hand-off", nil, 0, begin)
	}
	ends, waited := make([]float64, len(r.steps)), make([]int, len(r.steps))
	var byUnit [tile.Units][]int
	last := -1
	for i := range r.steps {
		step := &r.steps[i]
		start := begin
		waited[i] = -1
		for unit, count := range step.after {
			if tile.Unit(unit) == step.unit {
				count = int32(len(byUnit[unit]))
			}
			if count > 0 && ends[byUnit[unit][count-1]] >= start {
				waited[i] = byUnit[unit][count-1]
				start = ends[waited[i]]
			}
		}
		ends[i] = start + p.scale(step.node, s)*(step.fixed+step.matrix+step.vector+step.dram)
		if byUnit[step.unit] = append(byUnit[step.unit], i); last < 0 || ends[i] >= ends[last] {
			last = i
		}
		if trace != nil && ends[i] > start {
			trace(step.unit.String(), step.node, start, ends[i]-start)
		}
	}
	for ; last >= 0; last = waited[last] {
		r.steps[last].addTo(time, p.scale(r.steps[last].node, s))
	}
	return time
}

func (s *task) addTo(time target.Time, scale float64) {
	time[target.Step] += scale * s.fixed
	time[target.DRAM] += scale * s.dram
	if s.matrix > 0 {
		time[s.work.Matrix] += scale * s.matrix
	}
	if s.vector > 0 {
		time[s.work.Vector] += scale * s.vector
	}
}

func (p *pass) onCPU(nodes []*ir.Node, s setting, trace tracer) target.Time {
	time, now := target.Time{}, 0.0
	for _, n := range nodes {
		if _, joins := n.Op.(op.Concat); joins && p.overPast[n] && isCast(n.In[0]) {
			continue // the cast has paid for reading the past, and the CPU needs no copy of it
		}
		start, scale := now, p.scale(n, s)
		if attention, ok := n.Op.(op.CachedAttention); ok {
			attention.Context = max(s.position, 1)
			n = &ir.Node{Op: attention, In: n.In, Out: n.Out, Sources: n.Sources}
		}
		p.rates.OnCPU(n, func(term target.Term, micros float64) {
			time[term] += scale * micros
			now += scale * micros
		})
		if trace != nil && now > start {
			trace("CPU", n, start, now-start)
		}
	}
	return time
}

func isCast(v *ir.Value) bool {
	_, ok := ir.DefinedBy[op.Cast](v)
	return ok
}

// withRows returns a language model's entry with its open dimensions bound to
// a number of rows, of which one needs logits.
func withRows(e *model.Entry, rows int) *model.Entry {
	if e.Graph.Inputs[0].Static() {
		return e
	}
	g, all := e.Graph.Clone(), e.Graph.Inputs[0].Dim(0).Name
	bind := func(values []*ir.Value) {
		for _, v := range values {
			v.Shape = slices.Clone(v.Shape)
			for axis, d := range v.Shape {
				if d.Name == all {
					v.Shape[axis] = ir.Fixed(rows)
				} else if !d.Known() {
					v.Shape[axis] = ir.Fixed(1)
				}
			}
		}
	}
	bind(g.Inputs)
	for _, n := range g.Nodes {
		bind(n.Out)
	}
	return &model.Entry{Name: e.Name, Role: e.Role, Graph: g, Plan: e.Plan}
}

// Package rewrite is the driver of every change to a graph's nodes, and keeps a log of the rules that
// made them. A Rule says what replaces a node's results: the driver checks types, redirects uses,
// keeps source names, and drops what falls dead. It ends in a Patch, which may also be made by hand. It may
// change in any release.
package rewrite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

// maxSweeps stops rules that undo each other.
const maxSweeps = 64

// Rule returns a replacement for each of n's results, or nil to leave n alone. It builds
// them with b, from n's operands and whatever precedes those. Nodes emitted by a rule that
// then declines are discarded. A new, plain replacement for a quantized value is quantized
// in the same way.
type Rule func(b *Builder, n *ir.Node) []*ir.Value

// One makes a Rule of a function that replaces a node's only result, or returns nil.
func One(replace func(b *Builder, n *ir.Node) *ir.Value) Rule {
	return func(b *Builder, n *ir.Node) []*ir.Value {
		if len(n.Out) != 1 {
			return nil
		}
		if v := replace(b, n); v != nil {
			b.signed(replace)
			return []*ir.Value{v}
		}
		return nil
	}
}

// Builder is what a rule builds with. It folds small constants.
type Builder struct {
	ir.Builder
	uses  map[*ir.Value]int
	fired ir.Rewrite
}

// Uses returns how many operands and graph outputs v is.
func (b *Builder) Uses(v *ir.Value) int { return b.uses[v] }

// Apply sweeps g and its subgraphs with the rules until none fires.
func Apply(g *ir.Graph, rules ...Rule) error {
	for range maxSweeps {
		if fired, err := Sweep(g, rules...); err != nil || fired == 0 {
			return err
		}
	}
	return errors.New("the rewrites do not settle")
}

// Sweep offers each node of g and its subgraphs, in order, to the rules, of which the first
// that fires wins. It returns how many did, and leaves no dead node.
func Sweep(g *ir.Graph, rules ...Rule) (fired int, err error) {
	before := len(g.Log)
	g.Walk(func(body *ir.Graph) {
		if err == nil {
			err = newSweep(g, body, rules).run(body)
		}
	})
	return len(g.Log) - before, err
}

// DropDead removes the nodes of g that have no effect and whose results are not used.
func DropDead(g *ir.Graph) {
	needed := make(map[*ir.Node]bool, len(g.Nodes))
	for _, o := range g.Outputs {
		needed[o.Value.Def] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		if needed[n] = needed[n] || hasEffect(n); needed[n] {
			for _, v := range n.In {
				if v != nil {
					needed[v.Def] = true
				}
			}
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *ir.Node) bool { return !needed[n] })
}

func hasEffect(n *ir.Node) bool {
	_, stateful := n.Op.(ir.Stateful)
	return stateful
}

type sweep struct {
	Builder
	rules    []Rule
	replaced map[*ir.Value]*ir.Value
	patch    Patch
	root     *ir.Graph // has the log

	jointUses map[*ir.Node]int  // of all the results of a node that has several
	growable  map[*ir.Node]bool // nodes whose Sources alone may use the room after them
}

func newSweep(root, g *ir.Graph, rules []Rule) *sweep {
	DropDead(g)
	s := &sweep{rules: rules, replaced: map[*ir.Value]*ir.Value{}, patch: Patch{}, root: root}
	s.uses, s.jointUses, s.growable = make(map[*ir.Value]int, len(g.Nodes)), map[*ir.Node]int{}, map[*ir.Node]bool{}
	for _, n := range g.Nodes {
		s.retain(n)
	}
	for _, o := range g.Outputs {
		s.use(o.Value, 1)
	}
	return s
}

func (s *sweep) run(g *ir.Graph) error {
	for _, n := range g.Nodes {
		if err := s.visit(n); err != nil {
			return err
		}
	}
	for i, o := range g.Outputs {
		if v := s.replaced[o.Value]; v != nil {
			g.Outputs[i].Value = v
		}
	}
	s.patch.Apply(g, "")
	DropDead(g)
	return nil
}

func (s *sweep) visit(n *ir.Node) error {
	for i, v := range n.In {
		if r := s.replaced[v]; r != nil {
			n.In[i] = r
		}
	}
	if err := sharpen(n); err != nil {
		return n.Blame(err)
	}
	for _, rule := range s.rules {
		s.Builder.Builder, s.fired = ir.Builder{Sources: n.Sources, Fold: true}, ir.Rewrite{}
		if values := rule(&s.Builder, n); values != nil {
			Log(s.root, s.signed(rule), n)
			return s.replace(n, values)
		}
	}
	return nil
}

// sharpen gives n's results the dimensions that earlier rewrites have made known.
func sharpen(n *ir.Node) error {
	if !slices.ContainsFunc(n.Out, func(v *ir.Value) bool { return !v.Static() }) {
		return nil
	}
	types, err := ir.Infer(n.Op, n.In)
	for i, t := range types {
		learnShape(n.Out[i], t)
	}
	return err
}

func learnShape(v *ir.Value, t ir.Type) {
	if t.Unranked || !v.Agrees(t) {
		return
	}
	shape := slices.Clone(t.Shape)
	for i, d := range v.Shape {
		if d.Known() || shape[i] == ir.Unknown {
			shape[i] = d
		}
	}
	v.Shape, v.Unranked = shape, false
}

func (s *sweep) replace(n *ir.Node, values []*ir.Value) error {
	built, err := s.Graph()
	if err != nil {
		return err
	}
	if len(values) != len(n.Out) {
		return n.Blame(fmt.Errorf("a rewrite gives %d results for %d", len(values), len(n.Out)))
	}
	for _, m := range built.Nodes {
		s.retain(m)
	}
	for i, old := range n.Out {
		v := values[i]
		if slices.Contains(built.Nodes, v.Def) {
			inherit(v, old)
		}
		if !v.Agrees(old.Type) || (!v.IsConst() && !v.Quant.Equal(old.Quant)) {
			return n.Blame(fmt.Errorf("a rewrite turns %v into %v", old.Type, v.Type))
		}
		s.replaced[old] = v
		s.use(v, s.uses[old])
		s.use(old, -s.uses[old])
	}
	sources := s.sourcesOf(s.release(n, nil))
	s.bequeath(sources, built.Nodes)
	if heir := values[0].Def; len(built.Nodes) == 0 && heir != nil {
		heir.Sources = append(heir.Sources, without(sources, heir.Sources)...)
	}
	s.patch[n] = built.Nodes
	return nil
}

func inherit(v, old *ir.Value) {
	if v.Name == "" {
		v.Name = old.Name
	}
	if v.Quant == nil && old.Quant != nil && v.Agrees(old.Type) {
		v.DType, v.Quant = old.DType, old.Quant
	}
	learnShape(v, old.Type)
}

// use changes the count of v's uses.
func (s *sweep) use(v *ir.Value, change int) {
	if s.uses[v] += change; v != nil && v.Def != nil && len(v.Def.Out) > 1 {
		s.jointUses[v.Def] += change
	}
}

func (s *sweep) unused(n *ir.Node) bool {
	if len(n.Out) > 1 {
		return s.jointUses[n] <= 0
	}
	return s.uses[n.Out[0]] <= 0
}

func (s *sweep) retain(n *ir.Node) {
	for _, v := range n.In {
		s.use(v, 1)
	}
}

// release forgets n's operands, and those of each node that falls dead as a result. It
// appends all these nodes, producers first.
func (s *sweep) release(n *ir.Node, dead []*ir.Node) []*ir.Node {
	for _, v := range n.In {
		s.use(v, -1)
		if v != nil && v.Def != nil && !hasEffect(v.Def) && s.unused(v.Def) {
			dead = s.release(v.Def, dead)
		}
	}
	return append(dead, n)
}

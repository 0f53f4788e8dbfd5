package quantize

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes/quantize/internal/stats"
)

// An attention mask adds a huge negative number to the scores that it hides. No range can
// hold both that and the scores, and none needs to: a score that is maskMargin below all
// others has a weight under 1e-7. Fills in any other place are left to fills.go.
const (
	maskThreshold = -5000 // numbers below it are a mask's
	maskSentinel  = -1e4  // stands for them during calibration
	maskMargin    = 16
)

// masks is the part of a graph that builds the operands of its softmaxes from masks.
type masks struct {
	region    map[*ir.Value]bool // all that is added to scores, and the sums
	added     map[*ir.Value]bool // those of them that reach a softmax at their own size and sign
	tainted   map[*ir.Value]bool // those of them that a huge constant reaches
	switches  map[*ir.Value]bool // the zeros and ones that multiply such a constant
	constants []operand
}

type operand struct {
	node  *ir.Node
	index int
}

func (o operand) value() *ir.Value { return o.node.In[o.index] }

func passesMask(n *ir.Node) bool {
	return n != nil && (roleOf(n) == moves || isOp(n, "add", "sub", "mul", "where", "min", "max", "cast", "concat", "pad", "trilu"))
}

// rescales reports whether n changes the size or the sign of its operand i.
func rescales(n *ir.Node, i int) bool {
	return (isOp(n, "sub") && i == 1) || (isOp(n, "mul") && n.In[1-i].IsConst())
}

func findMasks(g *ir.Graph) (*masks, error) {
	m := &masks{region: map[*ir.Value]bool{}, added: map[*ir.Value]bool{}, tainted: map[*ir.Value]bool{}, switches: map[*ir.Value]bool{}}
	users := usage(g.Users())
	for _, n := range slices.Backward(g.Nodes) {
		switch {
		case ir.Is[op.Softmax](n):
			m.region[n.In[0]], m.added[n.In[0]] = true, !users.guarded(n)
		case ir.Is[op.Attention](n) && n.Operand(3) != nil:
			m.region[n.In[3]], m.added[n.In[3]] = true, true
		case passesMask(n) && m.region[n.Out[0]]:
			for i, v := range n.In {
				if isReal(v) {
					m.region[v], m.added[v] = true, m.added[v] || (m.added[n.Out[0]] && !rescales(n, i))
				}
			}
		}
	}
	for _, n := range g.Nodes {
		if err := m.follow(n); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *masks) follow(n *ir.Node) error {
	for i, v := range n.In {
		if !m.added[v] {
			continue
		}
		if v.IsConst() && !isLookup(n) {
			values, err := matrixOf(v)
			if err != nil {
				return err
			}
			if m.tainted[v] = slices.ContainsFunc(values.Data, func(x float32) bool { return x < maskThreshold }); m.tainted[v] {
				m.constants = append(m.constants, operand{n, i})
			}
		}
		if m.tainted[v] && passesMask(n) {
			m.tainted[n.Out[0]] = true
			if n.Op.Name() == "mul" && v.IsConst() {
				m.markSwitch(n.In[1-i])
			}
		}
	}
	return nil
}

func (m *masks) markSwitch(v *ir.Value) {
	for m.switches[v] = true; v.Def != nil && roleOf(v.Def) == moves; m.switches[v] = true {
		v = v.Def.In[0]
	}
}

// setMasks puts level in place of every huge number of the masks' constants.
func (q *quantizer) setMasks(m *masks, level float32) {
	replaced := map[*ir.Value]*ir.Value{}
	for _, o := range m.constants {
		if replaced[o.value()] == nil {
			replaced[o.value()] = q.clamped(o.value(), func(x float32) float32 {
				if x < maskThreshold {
					return level
				}
				return x
			})
		}
		o.node.In[o.index] = replaced[o.value()]
	}
}

// depth returns how far a mask must lower a score to hide it, given the range of each
// tensor without its masked entries.
func (m *masks) depth(g *ir.Graph, rangeOf func(*ir.Value) stats.Range) float32 {
	spread := float32(0)
	for _, n := range g.Nodes {
		switch {
		case ir.Is[op.Softmax](n):
			r := rangeOf(n.In[0])
			spread = max(spread, r.Hi-r.Lo)
		case ir.Is[op.Attention](n):
			spread = max(spread, -maskSentinel/10) // its scores are not seen, and never quantized
		}
	}
	return spread + maskMargin
}

// widen makes room in a range for masked entries. A sum with scores saturates just below
// the scores, so that a row that is masked throughout comes out even, as it does in float.
func (m *masks) widen(v *ir.Value, r stats.Range, sawMasked bool, depth float32) stats.Range {
	switch {
	case m.switches[v]:
		return r.Union(stats.Range{Hi: 1})
	case !m.tainted[v] && !sawMasked:
		return r
	case r == stats.Range{}:
		return stats.Range{Lo: -depth}
	}
	return stats.Range{Lo: r.Lo - maskMargin, Hi: r.Hi}
}

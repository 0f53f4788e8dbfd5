package rewrite

import (
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// Log records in g that a rule has rewritten n. The driver does so for each rule that fires.
func Log(g *ir.Graph, r ir.Rewrite, n *ir.Node) {
	if r.Text != "" {
		r.Sources = slices.Clone(n.Sources)
	}
	g.Log = append(g.Log, r)
}

// Named makes a rule that is logged as r. Any other is logged by the name of its function.
func Named(r ir.Rewrite, rule Rule) Rule {
	return func(b *Builder, n *ir.Node) []*ir.Value {
		values := rule(b, n)
		if values != nil {
			b.fired = r
		}
		return values
	}
}

// signed logs the rule that has just fired by the name of f, unless a function inside it has given its own.
func (b *Builder) signed(f any) ir.Rewrite {
	if b.fired.Rule == "" {
		b.fired.Rule, _, _ = strings.Cut(path.Base(runtime.FuncForPC(reflect.ValueOf(f).Pointer()).Name()), ".func")
	}
	return b.fired
}

// Note gives m one note for each rule with a Text in the logs of its graphs, with every source node that
// the rule touched. It may be called again.
func Note(m *model.Model) {
	touched := map[int]bool{}
	for _, e := range m.Entries {
		for _, r := range e.Graph.Log {
			if r.Text == "" {
				continue
			}
			at := slices.IndexFunc(m.Notes, func(n model.Note) bool { return n.Rule == r.Rule })
			if at < 0 {
				at, m.Notes = len(m.Notes), append(m.Notes, model.Note{Rule: r.Rule, Text: r.Text, Bound: r.Bound})
			} else if !touched[at] {
				m.Notes[at].Sources = slices.Clone(m.Notes[at].Sources) // copies of the model share them
			}
			m.Notes[at].Sources, touched[at] = append(m.Notes[at].Sources, r.Sources...), true
		}
	}
	for at := range touched {
		m.Notes[at].Sources = unique(m.Notes[at].Sources)
	}
}

package htp

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
)

// safeRank is the rank at which the HTP holds data of every type that it has.
const safeRank = 4

// markViews finds the Reshapes that stand between the HTP and an input or output whose rank it
// cannot hold. They move no data, so they block nothing: the region takes or gives the same bytes
// under the lower rank.
func markViews(g *ir.Graph, verdicts []plan.Verdict) {
	var users map[*ir.Value][]*ir.Node
	var eligible map[*ir.Node]bool
	for i, n := range g.Nodes {
		if verdicts[i].Device == plan.HTP || !changesHighRank(n) {
			continue
		}
		if users == nil {
			users, eligible = g.Users(), make(map[*ir.Node]bool, len(g.Nodes))
			for k, node := range g.Nodes {
				eligible[node] = verdicts[k].Device == plan.HTP
			}
		}
		x, y := n.In[0], n.Out[0]
		switch {
		case x.Rank() > y.Rank() && x.Def == nil && len(users[x]) == 1 && slices.ContainsFunc(users[y], func(u *ir.Node) bool { return eligible[u] }):
			verdicts[i] = view("takes input", x.Name, x, y)
		case y.Rank() > x.Rank() && eligible[x.Def] && slices.Equal(users[y], []*ir.Node{nil}):
			at := slices.IndexFunc(g.Outputs, func(o ir.Output) bool { return o.Value == y })
			verdicts[i] = view("gives output", g.Outputs[at].Name, y, x)
		}
	}
}

// changesHighRank holds for a node that only gives another fixed shape to run-time data, with a rank
// past safeRank on one side.
func changesHighRank(n *ir.Node) bool {
	if !op.KeepsBytes(n.Op) {
		return false
	}
	x, y := n.In[0], n.Out[0]
	return !x.IsConst() && x.Static() && y.Static() && x.DType == y.DType && x.Quant.Equal(y.Quant) && max(x.Rank(), y.Rank()) > safeRank
}

func view(does, name string, outer, inner *ir.Value) plan.Verdict {
	return plan.Verdict{
		Device: plan.CPU, Rule: plan.RuleView,
		Reason: fmt.Sprintf("the HTP cannot hold %v, so it %s %q as %v", ir.Type{DType: outer.DType, Shape: outer.Shape}, does, name, inner.Shape),
		Remedy: "none is needed to run the artifact; an export may declare the lower rank, and then says so",
	}
}

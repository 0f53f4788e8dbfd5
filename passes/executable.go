package passes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

// RequireExecutable lists, at once, every op that Seam cannot run.
func RequireExecutable(m *model.Model) error {
	type obstacle struct{ op, reason string }
	var order []obstacle
	nodes := map[obstacle][]string{}
	for _, e := range m.Entries {
		e.Graph.Walk(func(g *ir.Graph) {
			for _, n := range g.Nodes {
				if u, ok := n.Op.(op.Unsupported); ok && u.Reason != "" {
					key := obstacle{u.Op, u.Reason}
					if nodes[key] == nil {
						order = append(order, key)
					}
					nodes[key] = append(nodes[key], n.Label())
				}
			}
		})
	}
	if order == nil {
		return nil
	}
	var list strings.Builder
	for _, key := range order {
		where := fmt.Sprintf("node %q", nodes[key][0])
		if others := len(slices.Compact(slices.Sorted(slices.Values(nodes[key])))) - 1; others > 0 {
			where += fmt.Sprintf(" and %d more", others)
		}
		list.WriteString("\n  " + usertext.Line(fmt.Sprintf("%s (%s): %s", key.op, where, key.reason)))
	}
	return fmt.Errorf("the model has ops that cannot be executed; export it without them (docs/reference/onnx-ops.md lists the supported ones):%s", &list)
}

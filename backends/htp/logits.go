package htp

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
)

// markLogits leaves it to the host to dequantize a step's logits. The HTP then writes half the bytes, and
// no vector work follows its last product.
func markLogits(g *ir.Graph, verdicts []plan.Verdict) {
	if len(g.Outputs) == 0 || !slices.ContainsFunc(g.Nodes, ir.Is[op.StepAttention]) {
		return
	}
	if last := g.Outputs[0].Value.Def; ir.Is[op.Convert](last) && last.In[0].Quant != nil {
		verdicts[slices.Index(g.Nodes, last)] = plan.Verdict{Device: plan.CPU, Rule: plan.RuleHost, Reason: "the host dequantizes the logits"}
	}
}

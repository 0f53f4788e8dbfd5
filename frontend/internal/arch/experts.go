package arch

import (
	"fmt"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// mixture sends each row through the experts that its router picks, and sums what they give
// by their shares.
func (l layer) mixture(x *ir.Value) *ir.Value {
	l.stackExperts("ffn_gate", "ffn_up", "ffn_down")
	return l.route(x, func(routed func(string, *ir.Value) *ir.Value) *ir.Value {
		return routed("ffn_down_exps", l.gate(routed("ffn_gate_exps", x), routed("ffn_up_exps", x)))
	})
}

// route is mixture for any experts. Their function gets what to use in place of linear.
func (l layer) route(x *ir.Value, experts func(routed func(string, *ir.Value) *ir.Value) *ir.Value) *ir.Value {
	scores := l.linear("ffn_gate_inp", x)
	if scores.Dim(-1).Size != l.config.Experts || l.config.Experts == 0 {
		l.b.Fail(fmt.Errorf("the router %sffn_gate_inp scores %v experts, but the model's settings say %d",
			l.prefix, scores.Dim(-1), l.config.Experts))
		return x
	}
	chosen, shares := l.choose(scores)
	y := experts(func(name string, x *ir.Value) *ir.Value {
		return l.emit(name, op.RoutedLinear{Experts: l.config.Experts}, x, l.matrix(name), chosen)
	})
	shares = l.scaled("ffn_shares_scale", shares, l.config.ExpertScale)
	y = l.emit("ffn_weighted", op.Mul, y, l.emit("ffn_shares", op.Unsqueeze{}, shares, op.Ints(2)))
	return l.emit("ffn_sum", op.Reduce{Fn: op.ReduceSum}, y, op.Ints(1))
}

// choose returns each row's experts and their shares. A bias on sigmoid scores counts for the choice alone.
func (l layer) choose(scores *ir.Value) (chosen, shares *ir.Value) {
	const leastTotal = 1e-6
	c, ranks := l.config, scores
	if c.SigmoidExperts {
		scores = l.emit("ffn_scores", op.Sigmoid, scores)
		if l.has("exp_probs_b.bias") {
			ranks = l.emit("exp_probs_b", op.Add, scores, l.vector("exp_probs_b.bias", scores.Dim(-1)))
		}
	}
	l.b.Sources = []string{l.prefix + "ffn_route"}
	choice := l.b.EmitN(2, op.Route{Top: c.ExpertsUsed, Normalize: c.NormalizeExperts}, ranks)
	if !c.SigmoidExperts {
		return choice[0], choice[1]
	}
	if shares = l.emit("ffn_chosen", op.GatherElements{Axis: 1}, scores, choice[0]); c.NormalizeExperts {
		total := l.emit("ffn_total", op.Reduce{Fn: op.ReduceSum, KeepDims: true}, shares, op.Ints(1))
		shares = l.emit("ffn_normalized", op.Div, shares, l.emit("ffn_divisor", op.Add, total, scalar(leastTotal)))
	}
	return choice[0], shares
}

// stackExperts brings each projection into one stack. Files may also hold a tensor for each
// expert, or the gate and up projections fused.
func (l layer) stackExperts(projections ...string) {
	if l.config.Experts == 0 {
		return // the router is refused
	}
	if l.has("ffn_gate_up_exps.weight") {
		l.unfuse("ffn_gate_up_exps", l.config.Experts, part{name: "ffn_gate_exps"}, part{name: "ffn_up_exps"})
	}
	for _, projection := range projections {
		stacked := projection + "_exps.weight"
		if l.has(stacked) {
			continue
		}
		experts := make([]*checkpoint.Tensor, l.config.Experts)
		for i := range experts {
			if experts[i] = l.take(fmt.Sprintf("%s.%d.weight", projection, i)); experts[i] == nil {
				return
			}
		}
		stack, err := checkpoint.Stack(l.prefix+stacked, experts)
		if err != nil {
			l.b.Fail(err)
			return
		}
		l.put(stacked, stack)
	}
}

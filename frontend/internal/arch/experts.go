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
	scores := l.linear("ffn_gate_inp", x)
	if scores.Dim(-1).Size != l.config.Experts || l.config.Experts == 0 {
		l.b.Fail(fmt.Errorf("the router %sffn_gate_inp scores %v experts, but the model's settings say %d",
			l.prefix, scores.Dim(-1), l.config.Experts))
		return x
	}
	l.stackExperts()
	l.b.Sources = []string{l.prefix + "ffn_route"}
	choice := l.b.EmitN(2, op.Route{Top: l.config.ExpertsUsed, Normalize: l.config.NormalizeExperts}, scores)
	routed := func(name string, x *ir.Value) *ir.Value {
		return l.emit(name, op.RoutedLinear{Experts: l.config.Experts}, x, l.matrix(name), choice[0])
	}
	y := routed("ffn_down_exps", l.gate(routed("ffn_gate_exps", x), routed("ffn_up_exps", x)))
	y = l.emit("ffn_weighted", op.Mul, y, l.emit("ffn_shares", op.Unsqueeze{}, choice[1], op.Ints(2)))
	return l.emit("ffn_sum", op.Reduce{Fn: op.ReduceSum}, y, op.Ints(1))
}

// stackExperts brings each projection into one stack. Files may also hold a tensor for each
// expert, or the gate and up projections fused.
func (l layer) stackExperts() {
	if l.has("ffn_gate_up_exps.weight") {
		l.unfuse("ffn_gate_up_exps", l.config.Experts, part{name: "ffn_gate_exps"}, part{name: "ffn_up_exps"})
	}
	for _, projection := range []string{"ffn_gate", "ffn_up", "ffn_down"} {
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

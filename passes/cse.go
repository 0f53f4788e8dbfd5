package passes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/rewrite"
)

// comparedBytes is the size up to which constants are compared by content.
const comparedBytes = 256

// commonSubexpressions returns a rule that replaces a node by an earlier twin.
func commonSubexpressions() rewrite.Rule {
	var sweep *rewrite.Builder
	var earlier map[string]*ir.Node
	return func(b *rewrite.Builder, n *ir.Node) []*ir.Value {
		if _, control := n.Op.(ir.Control); control || !ir.Pure(n.Op) {
			return nil
		}
		if b != sweep {
			sweep, earlier = b, map[string]*ir.Node{}
		}
		key := signature(n)
		inUse := func(v *ir.Value) bool { return b.Uses(v) > 0 }
		sameType := func(v, w *ir.Value) bool { return v.Equal(w.Type) }
		if twin := earlier[key]; twin != nil && slices.ContainsFunc(twin.Out, inUse) && slices.EqualFunc(twin.Out, n.Out, sameType) {
			return twin.Out
		}
		earlier[key] = n
		return nil
	}
}

// signature is equal for nodes that apply one op to the same operands.
func signature(n *ir.Node) string {
	var s strings.Builder
	fmt.Fprintf(&s, "%#v", n.Op)
	for _, v := range n.In {
		if !v.IsConst() {
			fmt.Fprintf(&s, " %p", v)
		} else if t := tinyContents(v); t != nil {
			fmt.Fprintf(&s, " %v%v%x", t.DType, t.Shape, t.Data)
		} else {
			fmt.Fprintf(&s, " %p", v.Const)
		}
	}
	return s.String()
}

func tinyContents(v *ir.Value) *ir.Tensor {
	if v.Bytes() > comparedBytes || v.Quant != nil || v.Layout != "" {
		return nil
	}
	t, _ := v.Const.Load() // a constant that cannot be read is reported where it is needed
	return t
}

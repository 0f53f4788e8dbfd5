package seam

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/onnx"
	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

func importONNX(path string, o *Options) (*model.Model, error) {
	if len(o.Language.Adapters) > 0 || o.Language.PreTokenizer != "" || o.Language.SlidingWindow != nil {
		return nil, fmt.Errorf("--lora, --pre-tokenizer and --sliding-window cannot apply to an ONNX file such as %s: "+
			"leave them out, or give the model's folder or GGUF file", path)
	}
	bindings, err := o.bindings()
	if err != nil {
		return nil, err
	}
	m, err := onnx.Import(path, bindings...)
	if err != nil || !slices.ContainsFunc(m.Entries[0].Graph.Inputs, func(v *ir.Value) bool { return v.DType.IsInteger() }) {
		return m, err
	}
	// The model runs on tensors all the same, so a tokenizer that cannot be read is no error.
	if m.Tokenizer, err = transformer.TokenizerNear(path); err != nil {
		m.Notes = append(m.Notes, model.Note{Rule: "tokenizer", Text: "the tokenizer near the model was left out: " + err.Error()})
	}
	if err := transformer.AddRecipeNear(m, path); err != nil {
		_ = m.Close()
		return nil, err
	}
	return m, nil
}

// requireExecutable lists, at once, every op that Seam cannot run.
func requireExecutable(_ context.Context, m *model.Model, _ *Options) error {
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
	return fmt.Errorf("the model has ops that cannot be executed; export it without them (docs/onnx-ops.md lists the supported ones):%s", &list)
}

package htp

import (
	"cmp"
	"errors"

	"github.com/seam/seam/backends/htp/internal/capability"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// sourceOp stands for a node of the user's file in a graph that is only looked at.
type sourceOp struct {
	name string
	macs int64
}

var errNotRunnable = errors.New("a graph that is checked as it is cannot be run")

func (o sourceOp) Name() string                       { return o.name }
func (o sourceOp) MACs(*ir.Node) int64                { return o.macs }
func (sourceOp) Infer([]*ir.Value) ([]ir.Type, error) { return nil, errNotRunnable }
func (sourceOp) Eval(_, _ []*ir.Tensor) error         { return errNotRunnable }

// AsIs places the nodes of an imported ONNX file as ONNX Runtime's QNN provider
// would: without Seam's rewrites, and offloading all that the validator accepts,
// hazards included. The result's graph has the file's own ops, less those that
// the provider folds away, and can be reported and drawn but not run. Its plan has no regions yet.
func AsIs(imported *model.Entry, t *target.Target) (*model.Entry, error) {
	if imported.Source == nil {
		return nil, option.Errorf("‹as-is› checks an ONNX file as ONNX Runtime would meet it, and this model is in another format: leave the flag out")
	}
	checker, err := capability.For(t)
	if err != nil {
		return nil, err
	}
	macs := map[string]int64{}
	for _, n := range imported.Graph.Nodes {
		macs[n.Label()] += n.MACs()
	}
	c := sourceCopier{copies: map[*ir.Value]*ir.Value{}}
	var verdicts []plan.Verdict
	added := map[*ir.ONNXNode]*ir.ONNXNode{} // of equal nodes, the first stands for the one that is kept
	for i, v := range checker.AsIs(imported.Source.Nodes, imported.Source.Outputs) {
		source := imported.Source.Nodes[i]
		if v.Folded {
			c.fold(source)
			continue
		}
		kept := cmp.Or(v.MergedInto, source)
		if twin := added[kept]; twin != nil {
			c.merge(source, twin)
			continue
		}
		verdict := onCPU(v)
		if v.Supported {
			verdict.Device = plan.HTP
		}
		n := c.add(source, macs[source.Name])
		added[kept], n.Sources = source, []string{kept.Name}
		verdicts = append(verdicts, verdict)
	}
	for _, v := range imported.Source.Outputs {
		if copied := c.use(v); copied != nil {
			c.graph.Outputs = append(c.graph.Outputs, ir.Output{Name: v.Name, Value: copied})
		}
	}
	return &model.Entry{Name: imported.Name, Role: imported.Role, Graph: &c.graph, Plan: &plan.Plan{Verdicts: verdicts}, Planned: true}, nil
}

// sourceCopier turns source nodes into a graph.
type sourceCopier struct {
	graph  ir.Graph
	copies map[*ir.Value]*ir.Value // nil for what is constant
}

func (c *sourceCopier) use(v *ir.Value) *ir.Value {
	if v == nil || v.IsConst() {
		return nil
	}
	if _, known := c.copies[v]; !known {
		c.copies[v] = &ir.Value{Type: v.Type, Name: v.Name}
		c.graph.Inputs = append(c.graph.Inputs, c.copies[v])
	}
	return c.copies[v]
}

// fold drops a node. Its results are constants, unless it only passes on its operand.
func (c *sourceCopier) fold(source *ir.ONNXNode) {
	for i, v := range source.Out {
		var same *ir.Value
		if i == 0 && len(source.In) > 0 && v != nil && !v.IsConst() && source.Op != "Shape" && source.Op != "Size" {
			same = c.use(source.In[0])
		}
		c.copies[v] = same
	}
}

// merge drops a node whose results are those of an earlier one.
func (c *sourceCopier) merge(source, twin *ir.ONNXNode) {
	for i, v := range source.Out {
		c.copies[v] = c.copies[twin.Out[i]]
	}
}

func (c *sourceCopier) add(source *ir.ONNXNode, macs int64) *ir.Node {
	n := &ir.Node{Op: sourceOp{source.Op, macs}}
	for _, v := range source.In {
		n.In = append(n.In, c.use(v))
	}
	for _, v := range source.Out {
		if v != nil {
			c.copies[v] = &ir.Value{Type: v.Type, Name: v.Name, Def: n}
			n.Out = append(n.Out, c.copies[v])
		}
	}
	c.graph.Nodes = append(c.graph.Nodes, n)
	return n
}

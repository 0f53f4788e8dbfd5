package sim

import (
	"context"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// compute runs a node on one tile, as a small node of its own.
func (s *Simulator) compute(ctx context.Context, step *tile.Step, memory dram) error {
	local, in, err := s.localNode(step, memory)
	if err != nil {
		return step.Node.Blame(err)
	}
	out, err := evaluate(ctx, local, in)
	if err != nil {
		return err
	}
	for i, part := range step.Out {
		if part.Offset == tile.InDRAM {
			memory.write(part, rounded(local, out[i]))
		} else if err := s.vtcm.write(part, rounded(local, out[i])); err != nil {
			return step.Node.Blame(err)
		}
	}
	return nil
}

func (s *Simulator) localNode(step *tile.Step, memory dram) (n *ir.Node, in []*ir.Tensor, err error) {
	o, attributes := tile.Local(step.Node, step.Out[0].Box)
	n = &ir.Node{Op: o, Sources: step.Node.Sources}
	parts := step.In
	if attributes != nil {
		parts = parts[:1]
		for _, v := range attributes {
			parts = append(parts[:len(parts):len(parts)], tile.InPlace(v))
		}
	}
	n.In, in = make([]*ir.Value, len(parts)), make([]*ir.Tensor, len(parts))
	for i, part := range parts {
		switch {
		case part.Value == nil:
			continue
		case part.Offset != tile.InDRAM:
			in[i], err = s.vtcm.read(part)
		default:
			in[i], err = memory.tensor(part.Value)
		}
		if err != nil {
			return nil, nil, err
		}
		if n.In[i] = ir.Const(in[i]); !part.Value.IsConst() {
			in[i] = rounded(n, in[i])
			n.In[i] = &ir.Value{Type: in[i].Type()}
		}
	}
	for _, part := range step.Out {
		quant, err := quantOf(part.Value.Quant, part.Box)
		if err != nil {
			return nil, nil, err
		}
		t := ir.Type{DType: part.Value.DType, Shape: ir.ShapeOf(part.Box.Shape()...), Quant: quant}
		n.Out = append(n.Out, &ir.Value{Type: t, Def: n})
	}
	return n, in, ir.Verify(&ir.Graph{Inputs: variables(n.In), Nodes: []*ir.Node{n}})
}

func variables(values []*ir.Value) (list []*ir.Value) {
	for _, v := range values {
		if v != nil && !v.IsConst() {
			list = append(list, v)
		}
	}
	return list
}

// rounded returns an operand or a result of n at the precision at which n has it.
func rounded(n *ir.Node, t *ir.Tensor) *ir.Tensor {
	if _, converts := n.Op.(op.Convert); converts || t.DType != ir.F32 {
		return t
	}
	return fromHalves(toHalves(t), ir.F32)
}

// evaluate uses the kernels of the native engine, whose integer results it then
// equals. A backend keeps every weight that it has seen, so each tile gets its own.
func evaluate(ctx context.Context, n *ir.Node, in []*ir.Tensor) ([]*ir.Tensor, error) {
	backend, err := cpu.New(1)
	if err != nil {
		return nil, err
	}
	defer backend.Close()
	kernel, err := backend.Kernel(n)
	if err != nil {
		return nil, n.Blame(err)
	}
	if kernel == nil {
		return ir.Evaluate(ctx, n, in, nil)
	}
	out := make([]*ir.Tensor, len(n.Out))
	for i, v := range n.Out {
		out[i] = newTensor(v)
	}
	if err := kernel(out, in); err != nil {
		return nil, n.Blame(err)
	}
	return out, nil
}

func newTensor(v *ir.Value) *ir.Tensor {
	t := ir.NewTensor(v.DType, tile.Whole(v).Shape()...)
	t.Quant = v.Quant
	return t
}

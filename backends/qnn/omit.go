package qnn

import (
	"fmt"
	"slices"

	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/plan"
)

// keptBytes is the size up to which a constant is never omitted.
const keptBytes = 256

// OmitWeights makes a prepared model device-only: it replaces each weight that only HTP regions and the
// envelopes' float graphs read by model.Omitted.
func OmitWeights(m *model.Model) error {
	o := omission{}
	var others []*ir.Node
	for _, e := range m.Entries {
		for i, r := range e.Plan.Regions {
			nodes := e.Graph.Nodes[r.Start:r.End]
			if r.Device != plan.HTP {
				o.keep(&ir.Graph{Nodes: nodes})
			} else if others = append(others, nodes...); contexts.Find(m, e, i) == nil {
				return option.Errorf("‹device-only› needs a context for region %d of entry %q, which ‹prepare› makes", i, e.Name)
			}
		}
		o.keep(&ir.Graph{Outputs: e.Graph.Outputs})
	}
	bytes := o.omit(others)
	if bytes == 0 {
		m.Notes = append(m.Notes, model.Note{Rule: ruleDeviceOnly, Text: "‹device-only› left nothing out: no weight is read by the HTP alone."})
		return nil
	}
	for _, e := range m.Entries {
		if e.Envelope != nil {
			o.omit(e.Envelope.Float.Nodes)
		}
	}
	m.DeviceOnly = true
	m.Notes = append(m.Notes, model.Note{Rule: ruleDeviceOnly, Text: fmt.Sprintf(
		"Left out the CPU's copy of %s of weights. The model runs only with ‹engine› qnn on %v.", units.Bytes(bytes), m.Target)})
	return nil
}

const ruleDeviceOnly = "vendor.device-only"

// omission maps each constant that has been decided on to what stands for it, or to nil if it stays.
type omission map[*ir.Constant]*ir.Value

func (o omission) keep(g *ir.Graph) {
	g.Walk(func(g *ir.Graph) {
		values := []*ir.Value{}
		for _, n := range g.Nodes {
			values = append(values, n.In...)
		}
		for _, out := range g.Outputs {
			values = append(values, out.Value)
		}
		for _, v := range slices.DeleteFunc(values, func(v *ir.Value) bool { return !v.IsConst() }) {
			o[v.Const] = nil
		}
	})
}

func (o omission) omit(nodes []*ir.Node) (bytes int64) {
	for _, n := range nodes {
		for i, v := range n.In {
			// Plain integers are sizes and indices, on which types may depend.
			if !v.IsConst() || v.Bytes() <= keptBytes || v.Quant == nil && !v.DType.IsFloat() && v.DType.Size() > 1 {
				continue
			}
			if _, decided := o[v.Const]; !decided {
				stand := ir.ConstValue(v.Name, model.Omitted(withoutScales(v.Type)))
				o[v.Const], o[stand.Const] = stand, nil
				bytes += int64(v.Bytes())
			}
			if stand := o[v.Const]; stand != nil {
				n.In[i] = stand
			}
		}
	}
	return bytes
}

func withoutScales(t ir.Type) ir.Type {
	if t.Quant == nil {
		return t
	}
	q := *t.Quant
	for _, part := range []**ir.Constant{&q.Scale, &q.Zero, &q.Steps} {
		if *part != nil && (*part).Type.Bytes() > keptBytes {
			*part = model.Omitted((*part).Type)
		}
	}
	t.Quant = &q
	return t
}

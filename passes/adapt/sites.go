package adapt

import (
	"cmp"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/lora"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

// settle chooses the sites, and attaches the table.
func (t *Tracker) settle(m *model.Model) error {
	type place struct{ site, row int }
	places, refusals := map[string]place{}, map[string]string{}
	var entries []map[string]*ir.Node
	for _, e := range m.Entries {
		entries = append(entries, layersOf(e.Graph))
	}
	t.sites = map[string]int{}
	for _, n := range m.Entries[0].Graph.Nodes {
		if !ir.Is[op.Linear](n) || !t.holdsSource(n.In[1].Name) {
			continue
		}
		name := n.In[1].Name
		site := lora.Site{Rows: n.In[1].Dim(0).Size, Cols: n.In[1].Dim(1).Size, Change: *cmp.Or(t.Changes[name], &lora.Change{})}
		for _, layers := range entries {
			site.Refusal = cmp.Or(site.Refusal, t.unfit(layers[name]))
		}
		row := 0
		for _, part := range t.stacks[name] {
			if refusals[part] = site.Refusal; site.Refusal == "" {
				places[part] = place{len(t.table.Sites), row}
			}
			row += t.imported[part].Type.Dim(0).Size
		}
		if site.Refusal != "" {
			continue
		}
		if t.sites[name], t.table.Sites = len(t.table.Sites), append(t.table.Sites, site); t.table.Rank > 0 {
			r := t.read
			t.read = op.AdapterRead{Rows: append(r.Rows, site.Rows), Cols: append(r.Cols, site.Cols), Ranks: append(r.Ranks, t.table.Rank*len(t.stacks[name]))}
		}
	}
	for i := range t.table.Weights {
		w := &t.table.Weights[i]
		for k, p := range w.Parts {
			at, found := places[p.Constant]
			if w.Parts[k] = (lora.Part{Runs: p.Runs, Site: at.site, Row: at.row}); !found {
				w.Refusal = cmp.Or(refusals[p.Constant], "the compiler folded it into other numbers")
			}
		}
	}
	return m.AttachJSON(lora.Attachment, lora.Version, t.table)
}

// holdsSource reports whether a compiled weight holds one that an adapter may name.
func (t *Tracker) holdsSource(name string) bool {
	return slices.ContainsFunc(t.table.Weights, func(w lora.Weight) bool {
		return slices.ContainsFunc(w.Parts, func(p lora.Part) bool { return slices.Contains(t.stacks[name], p.Constant) })
	})
}

// unfit says why nothing can be added to a layer's product, if that is so.
func (t *Tracker) unfit(n *ir.Node) string {
	if n == nil {
		return "the compiler removed its layer, or shares it"
	}
	stack, rows := t.stacks[n.In[1].Name], 0
	for _, part := range stack {
		rows += t.imported[part].Type.Dim(0).Size
	}
	switch y := n.Out[0]; {
	case y.Rank() != 2 || y.Plain().DType != ir.F32 || n.In[1].Dim(0).Size != rows || n.In[1].Dim(1) != t.imported[stack[0]].Type.Dim(1):
		return "the compiler changed its shape"
	case y.Quant != nil && y.DType.Bits() < 16:
		return "its result has 8 bits"
	case y.Quant != nil && n.Op != (op.Linear{}):
		return "it is quantized together with its activation"
	}
	return ""
}

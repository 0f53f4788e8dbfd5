package model

import (
	"cmp"
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

// RingedCache returns Language.Cache as a runtime keeps it: the layers that every graph reads through a
// window, well short of the context, share a ring of the largest such size.
func (m *Model) RingedCache() kv.Spec {
	spec, reach := m.Language.Cache, map[int]int{}
	note := func(layer, window int) { reach[layer] = max(reach[layer], cmp.Or(window, math.MaxInt)) }
	visit := func(g *ir.Graph) {
		for _, n := range g.Nodes {
			switch o := n.Op.(type) {
			case op.CachedAttention:
				note(o.Layer, o.Window)
			case op.CacheRead:
				note(o.Layer, o.Window)
			}
		}
	}
	for _, e := range m.Entries {
		e.Graph.Walk(visit)
		e.Float().Walk(visit)
	}
	windowed := make([]bool, len(spec.Layers))
	for layer := range windowed {
		if window := reach[layer]; window > 0 && window < m.Language.Context-2*kv.PageSize {
			windowed[layer], spec.Windowed, spec.Window = true, windowed, max(spec.Window, window)
		}
	}
	return spec
}

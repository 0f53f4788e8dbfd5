package tiling

import (
	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
)

// Region is one HTP region with its program.
type Region struct {
	Entry  *model.Entry
	Index  int // in the entry's plan
	Groups []tile.Group
	// Tiler and Users are those of the entry's graph.
	Tiler *tile.Tiler
	Users map[*ir.Value][]*ir.Node
}

// EachRegion visits the HTP regions of a placed model, until visit fails.
func EachRegion(m *model.Model, visit func(Region) error) error {
	programs, err := Model(m)
	for _, e := range m.Entries {
		r := Region{Entry: e, Tiler: tile.NewTiler(e.Graph, m.Target.VTCMBytes), Users: e.Graph.Users()}
		for ; err == nil && r.Index < len(e.Plan.Regions); r.Index++ {
			if placed := e.Plan.Regions[r.Index]; placed.Device == plan.HTP {
				if r.Groups, err = programs.Region(e, placed); err == nil {
					err = visit(r)
				}
			}
		}
	}
	return err
}

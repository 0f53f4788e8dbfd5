package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/backends/htp/tiling"
	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// Tiles is the plan of an HTP region's memory.
type Tiles struct {
	PeakVTCMBytes int   `json:"peak_vtcm_bytes"`
	DRAMBytes     int64 `json:"dram_bytes"`
	// OpByOpDRAMBytes is the traffic if each op read and wrote its tensors once.
	OpByOpDRAMBytes int64   `json:"op_by_op_dram_bytes"`
	Groups          []Group `json:"groups"`
}

// Group is a run of ops that are fused, and computed tile by tile.
type Group struct {
	First     string    `json:"first"`
	Last      string    `json:"last"`
	Ops       int       `json:"ops"`
	Result    []int     `json:"result"`
	Tile      []int     `json:"tile"`
	Tiles     int       `json:"tiles"`
	Mode      tile.Mode `json:"mode"`
	VTCMBytes int       `json:"vtcm_bytes"`
	DRAMBytes int64     `json:"dram_bytes"`
}

// AddTiles adds the tile program of each HTP region. With all, the text lists
// every group.
func (s *Summary) AddTiles(m *model.Model, all bool) error {
	for i := range s.Entries {
		s.Entries[i].allGroups = all
	}
	s.Entry = s.Entries[0] // which shares its regions
	return tiling.EachRegion(m, func(r tiling.Region) (err error) {
		s.Entries[slices.Index(m.Entries, r.Entry)].Regions[r.Index].Tiles, err = measure(r)
		return err
	})
}

func measure(r tiling.Region) (*Tiles, error) {
	t, g := &Tiles{}, r.Entry.Graph
	for _, group := range r.Groups {
		chain, err := r.Tiler.Chain(group.Start, group.End)
		if err != nil {
			return nil, err
		}
		u, err := chain.Usage(group.Tile, group.Mode)
		if err != nil {
			return nil, err
		}
		unfused, _ := chain.Usage(nil, tile.Direct)
		t.PeakVTCMBytes = max(t.PeakVTCMBytes, u.VTCMBytes)
		t.DRAMBytes, t.OpByOpDRAMBytes = t.DRAMBytes+u.DRAMBytes, t.OpByOpDRAMBytes+unfused.DRAMBytes
		t.Groups = append(t.Groups, Group{
			First: g.Nodes[group.Start].Label(), Last: g.Nodes[group.End-1].Label(), Ops: group.End - group.Start,
			Result: chain.Shape(), Tile: group.Tile, Tiles: u.Tiles, Mode: group.Mode, VTCMBytes: u.VTCMBytes, DRAMBytes: u.DRAMBytes,
		})
	}
	return t, nil
}

// groupsListed is how many groups of a region the text shows by default.
const groupsListed = 4

func (t *Tiles) write(out *strings.Builder, all bool) {
	line := func(format string, args ...any) {
		fmt.Fprintf(out, "%12s%s\n", "", usertext.Line(fmt.Sprintf(format, args...)))
	}
	line("planned: peak VTCM %s, DRAM traffic %s (%s op by op)",
		units.Bytes(t.PeakVTCMBytes), units.Bytes(t.DRAMBytes), units.Bytes(t.OpByOpDRAMBytes))
	groups := t.Groups
	if !all {
		groups = groups[:min(len(groups), groupsListed)]
	}
	for _, g := range groups {
		how := fmt.Sprintf("%s of %v", units.Count(g.Tiles, "tile"), ir.ShapeOf(g.Tile...))
		if g.Mode == tile.Direct {
			how = "in DRAM"
		} else if !slices.Equal(g.Tile, g.Result) {
			how += fmt.Sprintf(" in %v", ir.ShapeOf(g.Result...))
		}
		line("%s to %s: %s, VTCM %s, DRAM %s", units.Count(g.Ops, "op"), g.Last, how, units.Bytes(g.VTCMBytes), units.Bytes(g.DRAMBytes))
	}
	if rest := len(t.Groups) - len(groups); rest > 0 {
		line("and %s (‹tiles› lists all)", units.Count(rest, "more group"))
	}
}

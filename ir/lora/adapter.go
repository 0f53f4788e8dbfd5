package lora

import (
	"fmt"

	"github.com/seam/seam/ir/layout"
)

// Layout is that of an adapter's matrices.
const Layout = layout.F16x32

// Adapter is a LoRA adapter that has been fitted to one compiled model. Nothing changes it.
type Adapter struct {
	// ID differs between adapters that compute different things.
	ID      [32]byte
	Updates []Update // by site
}

// Update is what an adapter adds to a site's weight [Rows, Cols]. Its Rank is 0 if that is nothing.
type Update struct {
	Rows, Cols, Rank int
	Down             []byte // [Rank, Cols]
	Blocks           []Block
}

// Block gives some of the site's rows: Up [Rows, Rank] times as many rows of Down, from First on. Blocks share no row.
type Block struct {
	Row, Rows, First, Rank int
	Up                     []byte
}

// At returns the update of a site of that shape, or nil if there is none. a may be nil.
func (a *Adapter) At(site, rows, cols int) (*Update, error) {
	if a == nil || site < len(a.Updates) && a.Updates[site].Rank == 0 {
		return nil, nil
	}
	if site >= len(a.Updates) || a.Updates[site].Rows != rows || a.Updates[site].Cols != cols {
		return nil, fmt.Errorf("the adapter has no update of %d by %d for site %d: load it for this model", rows, cols, site)
	}
	return &a.Updates[site], nil
}

// Spread writes the transposes of the two matrices as plain fp16, into zeroed memory that has room for a
// higher rank: down is [Cols, room], and up is [room, Rows].
func (u *Update) Spread(down, up []byte, room int) {
	transpose(down, room, u.Down, u.Rank, u.Cols)
	for _, b := range u.Blocks {
		transpose(up[2*(b.First*u.Rows+b.Row):], u.Rows, b.Up, b.Rows, b.Rank)
	}
}

// transpose has only to copy, since a panel is already a piece of the transpose.
func transpose(dst []byte, stride int, panels []byte, rows, cols int) {
	for row := 0; row < rows; row += layout.PanelRows {
		width := min(layout.PanelRows, rows-row)
		for c := range cols {
			copy(dst[2*(c*stride+row):][:2*width], panels[2*(row*cols+c*layout.PanelRows):])
		}
	}
}

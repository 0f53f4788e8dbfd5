package processor

import (
	"fmt"
	"image"
	"slices"
	"strings"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/media"
	"github.com/seam/seam/runtime/media/picture"
)

// tile is the pictureScheme of media.Tiles.
func (p *Processor) tile(size picture.Size) (*Item, func(*image.RGBA) Inputs, error) {
	t, scaled := p.Tiles, size
	if t.Longest > 0 {
		scaled = withLongSide(size, t.Longest, 2)
	}
	if t.Longest > media.MaxSide {
		scaled = withLongSide(scaled, media.MaxSide, 1)
	}
	one, stretched := picture.Size{t.Side, t.Side}, withLongSide(scaled, arith.RoundUp(max(scaled[0], scaled[1]), t.Side), t.Side)
	if t.Whole {
		stretched = one
	}
	rows, columns := stretched[0]/t.Side, stretched[1]/t.Side
	if stretched == one {
		rows = 0
	} else if rows*columns > media.MaxTiles {
		return nil, nil, fmt.Errorf("at %v it makes more than %d tiles: scale it down", size, media.MaxTiles)
	}
	piece := Piece{Rows: p.Pixels.Rows(t.Side, t.Side)}
	text, run := &strings.Builder{}, strings.Repeat(p.Placeholder, piece.Rows)
	for y := range rows {
		for x := range columns {
			fmt.Fprintf(text, "%s<row_%d_col_%d>%s", t.Around, y+1, x+1, run)
		}
		if text.WriteByte('\n'); y == rows-1 {
			text.WriteByte('\n')
		}
	}
	it := &Item{Text: text.String() + t.Around + t.Overview + run + t.Around, Pieces: slices.Repeat([]Piece{piece}, rows*columns+1)}
	return it, func(pixels *image.RGBA) Inputs {
		pixels = picture.Resize(picture.Resize(pixels, scaled, p.Pixels.Filter), stretched, p.Pixels.Filter)
		return func(i int) []*ir.Tensor {
			area := image.Rect(0, 0, t.Side, t.Side)
			if i == rows*columns {
				return []*ir.Tensor{p.patches(picture.Resize(pixels, one, p.Pixels.Filter), area)}
			}
			return []*ir.Tensor{p.patches(pixels, area.Add(image.Pt(i%columns, i/columns).Mul(t.Side)))}
		}
	}, nil
}

// withLongSide scales a size, and rounds its short side down to a pixel and then up to a multiple. It computes in
// the order in which transformers does, since a side that falls just short of a whole number there loses a pixel.
func withLongSide(size picture.Size, long, multiple int) picture.Size {
	ratio := float64(size[1]) / float64(size[0])
	if size[1] >= size[0] {
		return picture.Size{arith.RoundUp(max(int(float64(long)/ratio), 1), multiple), long}
	}
	return picture.Size{long, arith.RoundUp(max(int(float64(long)*ratio), 1), multiple)}
}

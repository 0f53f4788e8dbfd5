package picture

import (
	"cmp"
	"math"
)

// scaling says to which size a picture is scaled, and with which filter.
type scaling struct {
	Rule  rule `json:"rule,omitempty"`
	Size  Size `json:"size,omitzero"`
	Short int  `json:"short,omitempty"`
	Long  int  `json:"long,omitempty"`
	// Each side is rounded by Round, then to a Multiple by RoundMultiple, and is at least Least.
	Round         rounding `json:"round,omitempty"`
	Multiple      int      `json:"multiple,omitempty"`
	RoundMultiple rounding `json:"round_multiple,omitempty"`
	Least         int      `json:"least,omitempty"`

	Filter    string    `json:"filter,omitempty"` // bilinear if empty
	Smoothing smoothing `json:"smoothing,omitempty"`
	Unrounded bool      `json:"unrounded,omitempty"` // levels are scaled as floats, not as bytes
}

// rule is a way to choose the scaled size. All but stretch keep the picture's shape.
type rule string

const (
	keep        rule = ""
	stretch     rule = "stretch"      // to Size
	shortSide   rule = "short-side"   // the short side becomes Short, or less where the long one would pass Long
	shortCapped rule = "short-capped" // the same, with both sides rounded alike
	within      rule = "within"       // as large as fits into Size
	shrink      rule = "shrink"       // the same, but never larger than it was
	grow        rule = "grow"         // the short side becomes at least Short, and the long one at most Long
	cover       rule = "cover"        // as small as covers Size
	closest     rule = "closest"      // the side that changes less takes its length from Size
	textLine    rule = "text-line"    // the height is Size's, and the width at most Long
)

type rounding string

const (
	down     rounding = ""
	up       rounding = "up"
	halfUp   rounding = "half-up"
	halfEven rounding = "half-even"
	exact    rounding = "exact"
)

func (r rounding) of(x float64) float64 {
	switch r {
	case up:
		return math.Ceil(x)
	case halfUp:
		return math.Floor(x + 0.5)
	case halfEven:
		return math.RoundToEven(x)
	case exact:
		return x
	}
	return math.Floor(x)
}

// smoothing is what stands against aliasing. If it is empty, the filter widens as Pillow's do.
type smoothing string

const (
	aliased  smoothing = "none"
	gaussian smoothing = "gaussian"
)

func (s scaling) filter() string { return cmp.Or(s.Filter, "bilinear") }

// of returns the scaled size of a picture.
func (s scaling) of(picture Size) (scaled Size) {
	for axis, side := range s.sides(picture) {
		side = s.Round.of(side)
		if m := float64(s.Multiple); m > 0 {
			side = s.RoundMultiple.of(side/m) * m
		}
		scaled[axis] = max(int(min(side, math.MaxInt32)), s.Least, 1)
	}
	return scaled
}

// sides computes in the order in which transformers does, since a side that falls just short of
// a whole number there loses a pixel.
func (s scaling) sides(picture Size) [2]float64 {
	h, w := float64(picture[0]), float64(picture[1])
	height, width, short, long := float64(s.Size[0]), float64(s.Size[1]), float64(s.Short), float64(s.Long)
	times := func(scale float64) [2]float64 { return [2]float64{h * scale, w * scale} }
	switch s.Rule {
	case stretch:
		return [2]float64{height, width}
	case shortSide:
		return shortSideOf(h, w, short, long)
	case shortCapped:
		return times(min(short/min(h, w), long/max(h, w)))
	case within:
		return times(min(height/h, width/w))
	case shrink:
		return times(min(height/h, width/w, 1))
	case grow:
		return times(min(max(short/min(h, w), 1), long/max(h, w)))
	case cover:
		if height*w > width*h {
			return [2]float64{height, height * w / h}
		}
		return [2]float64{width * h / w, width}
	case closest:
		if math.Abs(1-width/w) < math.Abs(1-height/h) {
			return times(width / w)
		}
		return times(height / h)
	case textLine:
		wide := height * (w / h)
		return [2]float64{height, min(math.Ceil(wide), max(wide, width), long)}
	}
	return times(1)
}

func shortSideOf(h, w, short, long float64) [2]float64 {
	if long > 0 && max(h, w)/min(h, w)*short > long {
		short = long * min(h, w) / max(h, w)
	}
	switch rounded := math.RoundToEven(short); {
	case min(h, w) == rounded:
		return [2]float64{h, w}
	case w < h:
		return [2]float64{short * h / w, rounded}
	default:
		return [2]float64{rounded, short * w / h}
	}
}

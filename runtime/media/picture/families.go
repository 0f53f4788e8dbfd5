package picture

import (
	"cmp"
	"math"
	"slices"
)

// families change the common steps as the processors of transformers do. Each is named after
// what it does, or after the first model that did so.
var families = map[string]func(settings, *Recipe){
	"":             func(settings, *Recipe) {},
	"flip":         func(s settings, r *Recipe) { r.BGR = s.Flip },
	"gray":         func(s settings, r *Recipe) { r.Gray = s.Gray },
	"aliased":      func(_ settings, r *Recipe) { r.Scale.Smoothing = aliased },
	"unrounded":    func(_ settings, r *Recipe) { r.Scale.Unrounded = true },
	"depth-pro":    depthPro,
	"clip":         clip,
	"idefics":      idefics,
	"convnext":     convNext,
	"poolformer":   poolFormer,
	"levit":        leViT,
	"efficientnet": efficientNet,
	"detr":         detr,
	"rf-detr":      func(s settings, r *Recipe) { detr(s, r); depthPro(s, r) },
	"yolos":        yolos,
	"maskformer":   func(s settings, r *Recipe) { detr(s, r); roundUp(s, r) },
	"round-up":     roundUp,
	"eomt":         eomt,
	"sam":          sam,
	"dpt":          dpt,
	"glpn":         glpn,
	"swin2sr":      swin2SR,
	"vilt":         viLT,
	"donut":        donut,
	"janus":        janus,
	"llava":        llava,
	"owlv2":        owlV2,
	"sapiens":      sapiens,
	"paddle-class": paddleClassifier,
	"paddle-det":   paddleDetector,
	"paddle-rec":   paddleRecognizer,
}

func square(side int) Size { return Size{side, side} }

// resize replaces the rule, if the settings ask for scaling at all.
func (s settings) resize(r *Recipe, to scaling) {
	if s.Resize {
		to.Filter = r.Scale.Filter
		r.Scale = to
	}
}

func clip(s settings, r *Recipe) {
	if s.SquareSize {
		s.resize(r, scaling{Rule: stretch, Size: square(224)})
	}
}

func idefics(s settings, r *Recipe) {
	if s.ImageSize > 0 {
		s.resize(r, scaling{Rule: stretch, Size: square(s.ImageSize)})
	}
}

func convNext(s settings, r *Recipe) {
	const stretchedFrom = 384
	switch side := square(r.Scale.Short); {
	case r.Scale.Rule != shortSide:
	case side[0] < stretchedFrom:
		r.Scale.Short, r.Crop = overShare(side, s.CropPct)[0], side
	default:
		s.resize(r, scaling{Rule: stretch, Size: side})
	}
}

func poolFormer(s settings, r *Recipe) {
	switch size := r.Scale.Size; {
	case r.Scale.Rule == shortSide || size[0] == size[1]:
		s.resize(r, scaling{Rule: shortSide, Short: overShare(square(cmp.Or(r.Scale.Short, size[0])), s.CropPct)[0]})
	default:
		r.Scale.Size = overShare(size, s.CropPct)
	}
}

func leViT(_ settings, r *Recipe) {
	widening := 256.0 / 224
	r.Scale.Short = int(widening * float64(r.Scale.Short))
}

// efficientNet divides by the standard deviation a second time for a classifier.
func efficientNet(s settings, r *Recipe) {
	if s.Offset && s.Rescale {
		r.Mean, r.Std = s.normalization(1)
	}
	if s.IncludeTop && len(s.Std) > 0 && len(r.Std) > 0 {
		once := r.Std
		r.Std = make([]float64, max(len(once), len(s.Std)))
		for i := range r.Std {
			r.Std[i] = once[i%len(once)] * s.Std[i%len(s.Std)]
		}
	}
}

func detr(s settings, r *Recipe) {
	if s.Size.number > 0 {
		r.Scale.Long = s.MaxSize
	}
}

func yolos(s settings, r *Recipe) {
	if detr(s, r); r.Scale.Rule == shortSide {
		r.Scale.Multiple = 16
	}
}

func roundUp(s settings, r *Recipe) {
	if s.Resize {
		r.Scale.Multiple, r.Scale.RoundMultiple = s.SizeDivisor, up
	}
}

func eomt(s settings, r *Recipe) {
	if s.Pad {
		r.Pad = &padding{Size: Size{s.Size.Short, cmp.Or(s.Size.Long, s.Size.Short)}}
	}
}

func sam(s settings, r *Recipe) {
	s.resize(r, scaling{Rule: within, Size: square(s.Size.Long), Round: halfUp})
}

func dpt(s settings, r *Recipe) {
	to := scaling{Rule: stretch, Size: s.Size.fixed(), Round: exact, Multiple: max(s.Multiple, 1), RoundMultiple: halfEven}
	if s.KeepShape {
		to.Rule = closest
	}
	if s.resize(r, to); s.Pad {
		r.Pad = &padding{Multiple: s.SizeDivisor, Centred: true, Zero: true}
	}
}

func depthPro(_ settings, r *Recipe) { r.Scale.Smoothing, r.Scale.Unrounded = aliased, true }

func glpn(s settings, r *Recipe) {
	s.resize(r, scaling{Multiple: s.SizeDivisor, Least: s.SizeDivisor})
}

func swin2SR(s settings, r *Recipe) {
	if s.Pad {
		r.Pad = &padding{Multiple: cmp.Or(s.SizeDivisor, s.PadSize.number, 8), Mirror: true}
	}
}

func viLT(s settings, r *Recipe) {
	longer := 1333.0 / 800
	short := r.Scale.Short
	s.resize(r, scaling{Rule: shortCapped, Short: short, Long: int(longer * float64(short)), Round: halfUp, Multiple: s.SizeDivisor, Least: s.SizeDivisor})
	if s.Crop && s.CropSize.Short > 0 {
		r.Crop = square(s.CropSize.Short)
	}
}

func donut(s settings, r *Recipe) {
	page := s.Size.fixed()
	if s.Size.listed { // Donut's list has the width first
		page = Size{page[1], page[0]}
	}
	if s.resize(r, scaling{Rule: shortSide, Short: page.short()}); s.Thumbnail {
		r.Thumbnail = page
	}
	if s.Pad {
		r.Pad = &padding{Size: page, Centred: true}
	}
	if s.Pad && !s.Thumbnail { // padding by less than nothing crops
		r.Pad, r.Crop, r.CropRound = nil, page, up
	}
}

func janus(s settings, r *Recipe) {
	s.resize(r, scaling{Rule: within, Size: s.Size.fixed(), Round: halfEven, Least: s.MinSize})
	switch r.Pad, r.Fill = nil, colourOf(s.Mean, math.Floor); {
	case s.Pad && s.Resize:
		r.Pad = &padding{Size: s.Size.fixed(), Centred: true}
	case s.Pad:
		r.Square = &padding{Centred: true}
	}
}

func llava(s settings, r *Recipe) {
	if s.Pad {
		r.Square, r.Pad, r.Fill = &padding{Centred: true}, nil, colourOf(s.Mean, math.Floor)
	}
}

func owlV2(s settings, r *Recipe) {
	if r.Scale.Filter, r.Scale.Smoothing, r.Scale.Unrounded = "bilinear", gaussian, true; s.Pad {
		r.Square, r.Pad = &padding{}, nil
	}
}

func sapiens(s settings, r *Recipe) {
	if r.Pad = nil; s.Pad && s.Resize {
		r.Scale.Rule, r.Crop = within, s.Size.fixed()
	}
}

// flipLast turns to BGR after normalizing, so that the mean is turned too.
func flipLast(r *Recipe) {
	r.BGR = true
	slices.Reverse(r.Mean)
	slices.Reverse(r.Std)
}

func paddleClassifier(s settings, r *Recipe) {
	s.resize(r, scaling{Rule: cover, Size: square(s.ResizeShort), Round: halfEven, Multiple: s.SizeDivisor, RoundMultiple: up})
	flipLast(r)
}

func paddleDetector(s settings, r *Recipe) {
	to := scaling{Rule: shrink, Size: square(min(s.SideLimit, s.MaxSideLimit)), Multiple: 32, RoundMultiple: halfEven, Least: 32}
	switch s.LimitType {
	case "min":
		to.Rule, to.Short, to.Long = grow, s.SideLimit, s.MaxSideLimit
	case "resize_long":
		to.Rule = within
	}
	to.Unrounded = true
	s.resize(r, to)
	flipLast(r)
}

func paddleRecognizer(s settings, r *Recipe) {
	s.resize(r, scaling{Rule: textLine, Size: s.Size.fixed(), Long: s.MaxWidth, Unrounded: true})
}

package picture

import (
	"image"
	"image/color"
	"image/draw"
	"math"
)

// paint copies a decoded picture into out. It drops the alpha channel and keeps the colours
// under it, as Pillow's conversion to RGB does. Lossy WebP holds luma in video levels, 16 to 235.
func paint(out *image.RGBA, decoded image.Image, config image.Config, videoLevels bool) {
	switch p := decoded.(type) {
	case *image.YCbCr:
		paintYCbCr(out, p, videoLevels)
	case *image.NYCbCrA:
		paintYCbCr(out, &p.YCbCr, videoLevels)
	case *image.Paletted:
		whole, _ := config.ColorModel.(color.Palette)
		for i, c := range p.Palette {
			// A GIF's frame has lost the colour of its transparent entry.
			if c == (color.RGBA{}) && i < len(whole) {
				c = whole[i]
			}
			p.Palette[i] = opaque(c)
		}
		draw.Draw(out, p.Rect, p, p.Rect.Min, draw.Src)
	default:
		if solid, ok := p.(interface{ Opaque() bool }); ok && solid.Opaque() {
			draw.Draw(out, out.Rect, p, image.Point{}, draw.Src)
			return
		}
		for y := range out.Rect.Dy() {
			for x := range out.Rect.Dx() {
				out.SetRGBA(x, y, opaque(p.At(x, y)))
			}
		}
	}
}

func opaque(c color.Color) color.RGBA {
	if deep, ok := c.(color.NRGBA64); ok {
		return color.RGBA{uint8(deep.R >> 8), uint8(deep.G >> 8), uint8(deep.B >> 8), math.MaxUint8}
	}
	plain := color.NRGBAModel.Convert(c).(color.NRGBA)
	return color.RGBA{plain.R, plain.G, plain.B, math.MaxUint8}
}

// paintYCbCr interpolates chroma of half the resolution, as libjpeg and libwebp do. The standard
// library repeats it, which fringes coloured edges.
func paintYCbCr(out *image.RGBA, p *image.YCbCr, videoLevels bool) {
	black, lumaGain, chromaGain := float32(0), float32(1), float32(1)
	if videoLevels {
		black, lumaGain, chromaGain = 16, 255.0/219, 255.0/224
	}
	halfWide := p.SubsampleRatio == image.YCbCrSubsampleRatio420 || p.SubsampleRatio == image.YCbCrSubsampleRatio422
	halfHigh := p.SubsampleRatio == image.YCbCrSubsampleRatio420 || p.SubsampleRatio == image.YCbCrSubsampleRatio440
	area := out.Rect.Intersect(p.Rect)
	columns := make([][2]int, area.Dx())
	for x := range columns {
		columns[x] = [2]int{p.COffset(x, 0), p.COffset(neighbour(x, area.Dx(), halfWide), 0)}
	}
	for y := range area.Dy() {
		near, far := p.COffset(0, y), p.COffset(0, neighbour(y, area.Dy(), halfHigh))
		lumas, row := p.Y[p.YOffset(0, y):], out.Pix[y*out.Stride:]
		for x, c := range columns {
			chroma := func(plane []uint8) float32 {
				sum := 9*int(plane[near+c[0]]) + 3*int(plane[near+c[1]]) + 3*int(plane[far+c[0]]) + int(plane[far+c[1]])
				return (float32(sum)/16 - 128) * chromaGain
			}
			luma, cb, cr := (float32(lumas[x])-black)*lumaGain, chroma(p.Cb), chroma(p.Cr)
			row[4*x], row[4*x+1], row[4*x+2] = level(luma+1.402*cr), level(luma-0.344136*cb-0.714136*cr), level(luma+1.772*cb)
		}
	}
}

// neighbour returns a pixel of the second nearest chroma sample.
func neighbour(at, length int, halved bool) int {
	if !halved {
		return at
	}
	return min(max(at+2*(at%2)-1, 0), length-1)
}

func level(x float32) uint8 { return uint8(min(max(int32(x+0.5), 0), math.MaxUint8)) }

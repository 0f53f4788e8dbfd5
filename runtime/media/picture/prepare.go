package picture

import (
	"cmp"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"
)

// Pixels are a prepared picture.
type Pixels struct {
	Values []float32       // by channel, row and column
	Area   image.Rectangle // the part that is no padding
}

// Prepare decodes a picture, and makes it fill the frame. Unless that takes bytes, the recipe
// must have a mean and a standard deviation.
func (r Recipe) Prepare(file *File, f Frame) (Pixels, error) {
	r = r.into(f, file.Size)
	l := r.layout(file.Size)
	if l.squared.tooLarge() || (l.scaled != l.shrunk && l.scaled.tooLarge()) {
		return Pixels{}, fmt.Errorf("at %v it is too long for this model's settings: crop it", file.Size)
	}
	picture, err := file.pixels()
	if err != nil {
		return Pixels{}, err
	}
	if r.Square != nil {
		picture = r.squared(picture, l.squared)
	}
	r.Scale.Unrounded = r.Scale.Unrounded && !f.Bytes
	if l.scaled != l.shrunk {
		picture = r.Scale.resample(picture, l.scaled, l.scaled.rectangle()).bytes()
	}
	shown := r.Scale.resample(picture, l.shrunk, l.window.Intersect(l.shrunk.rectangle()))
	shown.rect = shown.rect.Sub(l.window.Min).Add(l.at)
	area := sizeOf(l.window).rectangle().Add(l.at)
	return Pixels{r.normalize(shown, area, f), area}, nil
}

func (r Recipe) squared(picture *image.RGBA, size Size) *image.RGBA {
	_, at := padding{Size: size, Centred: r.Square.Centred}.around(sizeOf(picture.Rect))
	out := image.NewRGBA(size.rectangle())
	draw.Draw(out, out.Rect, image.NewUniform(color.RGBA{r.Fill[0], r.Fill[1], r.Fill[2], math.MaxUint8}), image.Point{}, draw.Src)
	draw.Draw(out, picture.Rect.Add(at), picture, image.Point{}, draw.Src)
	return out
}

// normalize fills the frame, in which the picture lies inside an area, and that inside padding.
func (r Recipe) normalize(picture plane, area image.Rectangle, f Frame) []float32 {
	count, pad := f.Size[0]*f.Size[1], cmp.Or(r.Pad, &padding{})
	values := make([]float32, f.Channels*count)
	fill := []float32{float32(r.Fill[0]), float32(r.Fill[1]), float32(r.Fill[2])}
	for channel := range f.Channels {
		zero, step := r.levelsOf(channel, f)
		for i := range count {
			p, rgb := image.Pt(i%f.Size[1], i/f.Size[1]), fill
			if pad.Mirror {
				p = image.Pt(mirrored(p.X, area.Dx()), mirrored(p.Y, area.Dy()))
			}
			if p.In(picture.rect) {
				rgb = picture.from(p.X, p.Y)
			}
			if !pad.Zero || p.In(area) {
				values[channel*count+i] = float32((float64(r.channelOf(rgb, channel, f)) - zero) / step)
			}
		}
	}
	return values
}

func (r Recipe) channelOf(rgb []float32, channel int, f Frame) float32 {
	switch {
	case f.Channels == 1 || r.Gray:
		return float32(level(0.299*rgb[0] + 0.587*rgb[1] + 0.114*rgb[2]))
	case r.BGR:
		return rgb[2-channel]
	}
	return rgb[channel]
}

// levelsOf returns the level that becomes 0 in a channel, and how many levels make 1.
func (r Recipe) levelsOf(channel int, f Frame) (zero, step float64) {
	if f.Bytes {
		return 0, 1
	}
	return r.Mean[channel%len(r.Mean)] * math.MaxUint8, r.Std[channel%len(r.Std)] * math.MaxUint8
}

func mirrored(at, length int) int {
	at %= 2 * length
	return min(at, 2*length-1-at)
}

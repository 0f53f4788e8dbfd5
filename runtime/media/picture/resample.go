package picture

import (
	"image"
	"math"
)

// filters holds Pillow's kernels and their radii, by name.
var filters = map[string]struct {
	radius float64
	weight func(x float64) float64
}{
	"nearest":  {0.5, box},
	"box":      {0.5, box},
	"bilinear": {1, tent},
	"hamming":  {1, func(x float64) float64 { return sinc(x) * (0.54 + 0.46*math.Cos(math.Pi*x)) }},
	"bicubic":  {2, func(x float64) float64 { return cubic(x, -0.5) }},
	"lanczos":  {3, func(x float64) float64 { return sinc(x) * sinc(x/3) }},
}

func box(float64) float64    { return 1 }
func tent(x float64) float64 { return max(1-math.Abs(x), 0) }

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}

func cubic(x, a float64) float64 {
	if x = math.Abs(x); x < 1 {
		return ((a+2)*x-(a+3))*x*x + 1
	}
	return (((x-5)*x+8)*x - 4) * a
}

// taps are the weights of the source pixels, from first on, that make one scaled pixel.
type taps struct {
	first   int
	weights []float32
}

// tapsFor makes the taps of pixel i of a line that is scaled from one length to another.
func (s scaling) tapsFor(i, from, to int) taps {
	ratio := float64(from) / float64(to)
	centre := (float64(i) + 0.5) * ratio
	switch {
	case s.Filter == "nearest" || from == to:
		return taps{min(int(centre), from-1), []float32{1}}
	case s.Smoothing != "":
		return s.pointTaps(centre-0.5, ratio, from)
	}
	f, stretch := filters[s.filter()], max(ratio, 1)
	first, end := max(int(centre-f.radius*stretch+0.5), 0), min(int(centre+f.radius*stretch+0.5), from)
	t := taps{first, make([]float32, end-first)}
	for k := range t.weights {
		t.weights[k] = float32(f.weight((float64(first+k) + 0.5 - centre) / stretch))
	}
	return t.normalized()
}

// pointTaps interpolates at one point, as PyTorch does without antialiasing. A blur that comes
// before it is folded into the taps.
func (s scaling) pointTaps(at, ratio float64, length int) taps {
	reach, weight := 1, tent
	if s.Filter == "bicubic" {
		reach, weight = 2, func(x float64) float64 { return cubic(x, -0.75) }
	}
	blur, sigma := 0, 1.0
	if s.Smoothing == gaussian && ratio > 1 {
		sigma = (ratio - 1) / 2
		blur = int(math.Ceil(3 * sigma))
	}
	inside := func(k int) int { return min(max(k, 0), length-1) }
	left := int(math.Floor(at))
	t := taps{first: inside(left + 1 - reach - blur)}
	t.weights = make([]float32, inside(left+reach+blur)+1-t.first)
	for k := left + 1 - reach; k <= left+reach; k++ {
		for d := -blur; d <= blur; d++ {
			t.weights[inside(k+d)-t.first] += float32(weight(float64(k)-at) * math.Exp(-float64(d*d)/(2*sigma*sigma)))
		}
	}
	return t.normalized()
}

func (t taps) normalized() taps {
	var sum float32
	for _, w := range t.weights {
		sum += w
	}
	for k := range t.weights {
		t.weights[k] /= sum
	}
	return t
}

// plane holds red, green and blue levels for a rectangle, row by row.
type plane struct {
	rect   image.Rectangle
	levels []float32
}

func newPlane(rect image.Rectangle) plane { return plane{rect, make([]float32, 3*rect.Dx()*rect.Dy())} }

// from returns the levels from a pixel on.
func (p plane) from(x, y int) []float32 {
	return p.levels[3*((y-p.rect.Min.Y)*p.rect.Dx()+x-p.rect.Min.X):]
}

func (p plane) bytes() *image.RGBA {
	out := image.NewRGBA(p.rect)
	for i, x := range p.levels {
		out.Pix[i/3*4+i%3] = level(x)
	}
	return out
}

// weigh makes one pixel from those of in that lie step apart.
func weigh[T uint8 | float32](out []float32, in []T, step int, t taps, unrounded bool) {
	var r, g, b float32
	for k, w := range t.weights {
		p := in[k*step:][:3]
		r, g, b = r+w*float32(p[0]), g+w*float32(p[1]), b+w*float32(p[2])
	}
	if !unrounded {
		r, g, b = float32(level(r)), float32(level(g)), float32(level(b))
	}
	out[0], out[1], out[2] = r, g, b
}

// resample scales a picture to a size, and computes only a window of the result. Like Pillow,
// it scales rows first and rounds them to bytes, which shows at sharp edges.
func (s scaling) resample(in *image.RGBA, to Size, window image.Rectangle) plane {
	from := sizeOf(in.Rect)
	columns, rows := make([]taps, window.Dx()), make([]taps, window.Dy())
	for x := range columns {
		columns[x] = s.tapsFor(window.Min.X+x, from[1], to[1])
	}
	for y := range rows {
		rows[y] = s.tapsFor(window.Min.Y+y, from[0], to[0])
	}
	last := rows[len(rows)-1]
	narrow := newPlane(image.Rect(window.Min.X, rows[0].first, window.Max.X, last.first+len(last.weights)))
	for y := narrow.rect.Min.Y; y < narrow.rect.Max.Y; y++ {
		row := narrow.from(window.Min.X, y)
		for x, t := range columns {
			weigh(row[3*x:], in.Pix[in.PixOffset(t.first, y):], 4, t, s.Unrounded)
		}
	}
	if from[0] == to[0] {
		return narrow
	}
	out := newPlane(window)
	for y, t := range rows {
		row, source := out.from(window.Min.X, window.Min.Y+y), narrow.from(window.Min.X, t.first)
		for x := range columns {
			weigh(row[3*x:], source[3*x:], 3*len(columns), t, s.Unrounded)
		}
	}
	return out
}

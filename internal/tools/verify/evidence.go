package verify

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/score"
	"github.com/seam/seam/passes/quantize"
)

// evidence is what the ideal values of a tensor say about its number format.
type evidence struct {
	energy, clipped, rounded float64 // sums of squares: of the values, and of two kinds of error
	count, beyond            int     // values, and those out of range
	lo, hi                   float32 // of the finite values
	// atTop counts the values with the highest code, in a tensor whose ideal is not known.
	atTop int
	peaks []float32 // by channel, if the tensor is quantized

	// faint counts the values that are not 0 and yet lie under the format's first full step: the
	// scale, or fp16's smallest normal number. flushed counts those of them that become 0.
	faint, flushed int
	faintNoise     float64 // the sum of the squares of their errors
	// fractional says that some value is no whole number, and uneven that the format skips a whole one.
	fractional, uneven bool
}

// Under ir.LeastNormalHalf, fp16 has even steps of minHalf. It holds every whole number up to maxWhole.
const (
	minHalf  = 0x1p-24
	maxWhole = 2048
	// halfDrops masks the bits of a float32's fraction that fp16 lacks.
	halfDrops = 1<<13 - 1
)

// maxChannels bounds the peaks that are kept: a longer axis is one of time.
const maxChannels = 1 << 16

// maskLevel is where the numbers of attention masks start. They do their job when they saturate.
const maskLevel = -1e8

func (e *evidence) weigh(v *ir.Value, ideal recording, padding *quantize.Padding) {
	g, quantized := gridOf(v.Type)
	channels, inner := 1, 1
	if rank := len(ideal.shape); rank == 4 {
		channels, inner = ideal.shape[1], ir.Count(ideal.shape[2:])
	} else if rank > 0 {
		channels = ideal.shape[rank-1]
	}
	if !quantized || channels > maxChannels {
		channels = 1
	}
	if len(e.peaks) != channels {
		e.peaks = make([]float32, channels)
	}
	padding.Spans(ideal.shape, func(from, to int) {
		for i := from; i < to; i++ {
			x := ideal.values[i]
			if !(x > maskLevel && x <= math.MaxFloat32) {
				continue
			}
			e.count, e.energy = e.count+1, e.energy+float64(x)*float64(x)
			e.lo, e.hi = min(e.lo, x), max(e.hi, x)
			e.fractional = e.fractional || float64(x) != math.Trunc(float64(x))
			if quantized {
				e.peaks[i/inner%channels] = max(e.peaks[i/inner%channels], x, -x)
				e.round(g, x)
			} else {
				e.halve(x)
			}
		}
	})
}

func (e *evidence) countAtTop(v *ir.Value, values []float32) {
	g, quantized := gridOf(v.Type)
	if _, weighted := ir.DefinedBy[op.Linear](v); !quantized || !weighted {
		return
	}
	for _, x := range values {
		if code, _ := g.code(x); code == g.hi {
			e.atTop++
		}
	}
}

func (e *evidence) round(g grid, x float32) {
	code, clipped := g.code(x)
	miss := float64(x) - (code-g.zero)*g.scale
	if clipped {
		e.beyond, e.clipped = e.beyond+1, e.clipped+miss*miss
	} else {
		e.rounded += miss * miss
		e.uneven = e.uneven || math.Abs(miss) >= 0.5
	}
	e.noteFaint(float64(x), g.scale, g.scale)
}

// halve notes what fp16 would do to x.
func (e *evidence) halve(x float32) {
	e.uneven = e.uneven || max(x, -x) > maxWhole && math.Float32bits(x)&halfDrops != 0
	e.noteFaint(float64(x), ir.LeastNormalHalf, minHalf)
}

func (e *evidence) noteFaint(x, limit, step float64) {
	if x == 0 || math.Abs(x) >= limit {
		return
	}
	held := math.RoundToEven(x/step) * step
	if e.faint, e.faintNoise = e.faint+1, e.faintNoise+(x-held)*(x-held); held == 0 {
		e.flushed++
	}
}

func (e *evidence) peak() float32 { return max(-e.lo, e.hi) }

// outlier returns the channel with the largest peak, and how many times the median's that is.
func (e *evidence) outlier() (channel int, ratio float64) {
	channel = score.Argmax(e.peaks)
	median := slices.Sorted(slices.Values(e.peaks))[(len(e.peaks)-1)/2]
	if median == 0 {
		return channel, 0
	}
	return channel, float64(e.peaks[channel] / median)
}

func (e *evidence) share(squares float64) float64 {
	if e.energy == 0 {
		return 0
	}
	return squares / e.energy
}

// coarseness is the relative rounding error of a typical channel. Beside an outlier, that is
// far more than the tensor's as a whole.
func (e *evidence) coarseness() float64 {
	if e.rounded == 0 {
		return 0
	}
	if _, ratio := e.outlier(); ratio > outlierRatio {
		return e.share(e.rounded) * max(ratio*ratio/float64(len(e.peaks)), 1)
	}
	return e.share(e.rounded)
}

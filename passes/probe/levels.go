package probe

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
)

const (
	// halfTolerance is the relative error that fp16 may cause, unless it causes more on ordinary data.
	halfTolerance = 0.01
	// Below flushedLevel, fp16 holds nothing of noise; above fullLevel, it does not hold the peaks.
	flushedLevel, fullLevel = 0x1p-28, 0x1p13
	// hostRange is how many binades further an input is scaled that the CPU reads, and may bring back into range.
	hostRange = 32
	// noisePeak is the peak of noise of unit level, generously.
	noisePeak = 6
	// A quantized input is scaled down until no code is left of it, and up until it is nearly all clipped.
	quantizedDepth, quantizedHeight = -20, 4
)

// walk scales inputs away from where the results agree, for as long as they do.
type walk struct {
	*pair
	draws     [][]*ir.Tensor
	tolerance []float64 // by output
	varying   []int     // the inputs that are scaled
	leastRise float64   // the exponent under which no upper limit is set
}

func (p *pair) newWalk(draws [][]*ir.Tensor, errors []float64) *walk {
	w := &walk{pair: p, draws: draws}
	for _, e := range errors {
		if p.quantized() {
			w.tolerance = append(w.tolerance, max(p.Tolerance, 1.25*e))
		} else {
			w.tolerance = append(w.tolerance, max(halfTolerance, min(3*e, 1.5*e+halfTolerance)))
		}
	}
	for i, v := range p.inputs {
		if p.varied(v) && level(draws[0][i]) > 0 && !math.IsInf(level(draws[0][i]), 0) {
			w.varying = append(w.varying, i)
		}
	}
	return w
}

// holds reports whether the results agree once each varying input has been changed. Invalid inputs have no wrong result.
func (w *walk) holds(change func(input int, t *ir.Tensor) *ir.Tensor) bool {
	// Noise hits on a step at any scale, so it takes most draws to fail an output that has steps.
	failures := make([]int, len(w.outputs))
	for _, draw := range w.draws {
		inputs := slices.Clone(draw)
		for _, i := range w.varying {
			inputs[i] = change(i, inputs[i])
		}
		for i, e := range w.errors(inputs) {
			if e <= w.tolerance[i] {
				continue
			}
			if failures[i]++; !w.hasSteps(i) || math.IsInf(e, 0) || failures[i] > len(w.draws)/2 {
				return false
			}
		}
	}
	return true
}

// reach is how far each input, by its index, can be scaled one way, as a binary exponent. It is infinite for one that
// meets no fault before the format's end.
type reach map[int]float64

// end returns the exponent past which scaling an input shows nothing new.
func (w *walk) end(input int, up bool) float64 {
	beyond := 0.0
	if slices.ContainsFunc(w.ranges.Users(w.inputs[input]), func(n *ir.Node) bool { return n != nil && !w.reduced[n] }) {
		beyond = hostRange
	}
	switch from := level(w.draws[0][input]); {
	case w.quantized() && up:
		return quantizedHeight
	case w.quantized():
		return quantizedDepth
	case up:
		return max(math.Log2(fullLevel/from), 0) + beyond
	default:
		return min(math.Log2(flushedLevel/from), 0) - beyond
	}
}

// scale scales some inputs together.
func (w *walk) scale(inputs []int, up bool) float64 {
	end := 0.0
	for _, i := range inputs {
		if e := w.end(i, up); math.Abs(e) > math.Abs(end) {
			end = e
		}
	}
	holds := func(exponent float64) bool {
		return w.holdsWith(inputs, func(t *ir.Tensor) *ir.Tensor { return scaled(t, exponent) })
	}
	// A step that is no power of two also meets other roundings.
	step := math.Copysign(1.25, end)
	if w.quantized() && up {
		step = 0.5
	}
	if !w.thorough && !holds(end) {
		return narrowDown(0, end, 3*step, holds)
	}
	for exponent := step; w.thorough && math.Abs(exponent) < math.Abs(end+step); exponent += step {
		switch {
		case holds(exponent):
		case w.quantized():
			return exponent - step
		default:
			// The HTP's own functions give out a little before the native engine's.
			return math.Copysign(max(math.Abs(exponent)-2*math.Abs(step), 0), step)
		}
	}
	// What was fitted to samples is vouched for no further than it was tried.
	if w.quantized() {
		return end
	}
	return math.Inf(int(math.Copysign(1, step)))
}

// narrowDown bisects between an exponent that holds and one that does not, and returns one that holds.
func narrowDown(good, bad, step float64, holds func(float64) bool) float64 {
	for math.Abs(bad-good) > math.Abs(step) {
		if middle := (good + bad) / 2; holds(middle) {
			good = middle
		} else {
			bad = middle
		}
	}
	return good
}

// mostApart is the number of inputs up to which each is also scaled alone.
const mostApart = 4

// apart reports whether it is affordable to try each of several inputs alone.
func (w *walk) apart() bool { return w.thorough && len(w.varying) > 1 && len(w.varying) <= mostApart }

// groups lists the inputs that are changed together.
func (w *walk) groups() [][]int {
	if w.apart() || len(w.varying) == 0 {
		return slices.Collect(slices.Chunk(w.varying, 1))
	}
	return [][]int{w.varying}
}

func (w *walk) reach(up bool) reach {
	r := reach{}
	if len(w.varying) == 0 {
		return r
	}
	together := w.scale(w.varying, up)
	for _, i := range w.varying {
		if r[i] = together; w.apart() {
			if alone := w.scale([]int{i}, up); math.Abs(alone) < math.Abs(together) {
				r[i] = alone
			}
		}
	}
	return r
}

// holdsWith is holds for a change to some of the varying inputs, which are in order.
func (w *walk) holdsWith(inputs []int, change func(*ir.Tensor) *ir.Tensor) bool {
	return w.holds(func(i int, t *ir.Tensor) *ir.Tensor {
		if _, chosen := slices.BinarySearch(inputs, i); chosen {
			return change(t)
		}
		return t
	})
}

// holdCorners narrows the reaches until each input can be at one end while the others are at the opposite one.
func (w *walk) holdCorners(down, up reach) {
	if !w.apart() {
		return
	}
	within := func(r reach, i int, up bool) float64 {
		if math.IsInf(r[i], 0) {
			return w.end(i, up)
		}
		return r[i]
	}
	for _, loud := range w.varying {
		for range 8 {
			if w.holds(func(i int, t *ir.Tensor) *ir.Tensor {
				if i == loud {
					return scaled(t, within(up, i, true))
				}
				return scaled(t, within(down, i, false))
			}) {
				break
			}
			for _, i := range w.varying {
				if i == loud {
					up[i] = within(up, i, true) * 2 / 3
				} else {
					down[i] = within(down, i, false) * 2 / 3
				}
			}
		}
	}
}

// limits walks down from w and up from loud, and returns the limits on the inputs.
func (w *walk) limits(loud *walk) (limits []envelope.Limit) {
	down, up := w.reach(false), loud.reach(true)
	if slices.Equal(w.varying, loud.varying) {
		w.holdCorners(down, up)
	}
	low, orZero := map[int]float64{}, map[int]bool{}
	for _, group := range w.groups() {
		// The inputs of a group share their reach.
		if exponent := down[group[0]]; !math.IsInf(exponent, 0) {
			zero := w.holdsWith(group, func(t *ir.Tensor) *ir.Tensor { return ir.NewTensor(t.DType, t.Shape...) })
			for _, i := range group {
				low[i], orZero[i] = level(w.draws[0][i])*math.Exp2(exponent)/sampleMargin, zero
			}
			limits = append(limits, w.partLimits(group, math.Exp2(exponent)/sampleMargin)...)
		}
	}
	for i, v := range w.inputs {
		l := envelope.Limit{Value: v, Measure: envelope.Level, Low: low[i], High: math.Inf(1), OrZero: orZero[i]}
		if exponent, walked := up[i]; walked && !math.IsInf(exponent, 0) {
			high := level(loud.draws[0][i]) * math.Exp2(max(exponent, loud.leastRise))
			if w.isMask(v) {
				limits = append(limits, envelope.Limit{Value: v, Measure: envelope.Range, Low: math.Inf(-1), High: noisePeak * high},
					envelope.Limit{Value: v, Measure: envelope.Mask, Low: -noisePeak * high})
			} else if l.High = high * sampleMargin; !w.quantized() {
				limits = append(limits, envelope.Limit{Value: v, Measure: envelope.Range, Low: -noisePeak * high, High: noisePeak * high})
			}
		}
		if l.Low > 0 || !math.IsInf(l.High, 0) {
			limits = append(limits, l)
		}
	}
	return append(limits, w.spreadLimits()...)
}

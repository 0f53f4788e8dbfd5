package kv

import (
	"math"
	"slices"
)

// Four bits are too few for keys as they come: a few channels are far larger than the rest, and
// mostly constant. So the part that the page before predicts is taken off, and a rotation spreads
// what is left over all channels. Neither needs calibration or a look at later positions.

// usualDim is the largest head that needs no allocation.
const usualDim = 256

// Rotate applies an orthogonal transform that is its own inverse: the Hadamard transform of each run
// whose length is the largest power of two that divides len(x).
func Rotate(x []float32) {
	run := len(x) & -len(x)
	gain, half := float32(1/math.Sqrt(float64(run))), 1
	if run >= 4 {
		for quad := x; len(quad) >= 4; quad = quad[4:] {
			a, b, c, d := quad[0]+quad[1], quad[0]-quad[1], quad[2]+quad[3], quad[2]-quad[3]
			quad[0], quad[1], quad[2], quad[3] = gain*(a+c), gain*(b+d), gain*(a-c), gain*(b-d)
		}
		half = 4
	} else {
		for i := range x {
			x[i] *= gain
		}
	}
	for ; half < run; half *= 2 {
		for at := 0; at < len(x); at += 2 * half {
			low := x[at : at+half]
			high := x[at+half:][:len(low)]
			for i, a := range low {
				low[i], high[i] = a+high[i], a-high[i]
			}
		}
	}
}

func (h Head) quantize(slot int, k, v []float32) {
	var room [usualDim]float32
	at, group := h.Format.Fields(h.Dim), h.Format.KeyGroup(h.Dim)
	x := append(room[:0], v...)
	h.turn(x)
	h.round(x, at.ValueScales+2*slot)
	for d, code := range x {
		h.putCode(slot*h.Dim+d, code, 0)
	}

	copy(x, k)
	h.turn(x)
	if h.Format == I4 {
		for d := range x {
			x[d] -= h.half(at.Centre + 2*d)
		}
	}
	for d := 0; d < h.Dim; d += group {
		h.round(x[d:min(d+group, h.Dim)], at.KeyScales+2*(d/group*PageSize+slot))
	}
	for d, code := range x {
		h.putCode(at.Keys+d*PageSize+slot, code, 4)
	}
}

// putCode writes a byte, or in I4 the half of it that starts at bit shift.
func (h Head) putCode(at int, code float32, shift uint8) {
	b := byte(int8(code))
	if h.Format == I4 {
		b = h.Data[at]&^(15<<shift) | b&15<<shift
	}
	h.Data[at] = b
}

// round replaces x by its codes, and stores their scale at the given offset.
func (h Head) round(x []float32, scaleAt int) {
	var lowest, highest float32
	for _, v := range x {
		lowest, highest = min(lowest, v), max(highest, v)
	}
	top, scale := float32(127), max(highest, -lowest)/127
	if h.Format == I4 {
		if -lowest > highest {
			highest = lowest
		}
		top, scale = 7, bestScale(x, highest)
	}
	if h.Format == Codes {
		h.FitCodes(scaleAt, lowest, highest)
	} else {
		h.putHalf(scaleAt, scale)
	}
	if scale = h.half(scaleAt); scale == 0 {
		clear(x)
		return
	}
	for i, v := range x {
		x[i] = nearest(v/scale, top)
	}
}

// bestScale tries a few grids of 4 bits that put the largest value near the lowest code, and returns
// the least-squares scale of the one that fits best.
func bestScale(x []float32, largest float32) float32 {
	best, bestFit := largest/-8, float32(0)
	for _, code := range [...]float32{-8.6, -8, -7.4, -6.8} {
		var dot, norm float32
		inverse := code / largest
		for _, v := range x {
			q := nearest(v*inverse, 7)
			dot, norm = dot+q*v, norm+q*q
		}
		if fit := dot * dot / norm; fit > bestFit {
			best, bestFit = dot/norm, fit
		}
	}
	return best
}

// nearest rounds to a whole number from -top-1 to top.
func nearest(v, top float32) float32 {
	const dropsFraction = 3 << 22
	if v > top {
		return top
	}
	if v < -top-1 {
		return -top - 1
	}
	return float32(v+dropsFraction) - dropsFraction
}

func (h Head) dequantizeValue(slot int, v []float32) {
	scale := h.half(h.Format.Fields(h.Dim).ValueScales + 2*slot)
	for d, code := range h.Data[slot*h.Dim:][:h.Dim] {
		if h.Format == I4 {
			code = byte(int8(code<<4) >> 4)
		}
		v[d] = scale * float32(int8(code))
	}
}

func (h Head) dequantizeKey(slot int, k []float32) {
	at, group := h.Format.Fields(h.Dim), h.Format.KeyGroup(h.Dim)
	for first := 0; first < h.Dim; first += group {
		scale := h.half(at.KeyScales + 2*(first/group*PageSize+slot))
		for d := first; d < min(first+group, h.Dim); d++ {
			if code := int8(h.Data[at.Keys+d*PageSize+slot]); h.Format == I4 {
				k[d] = scale*float32(code>>4) + h.half(at.Centre+2*d)
			} else {
				k[d] = scale * float32(code)
			}
		}
	}
}

// predictCentre sets the centre of an I4 head from the full head before it: the mean key, shrunk in
// the pairs of channels that RoPE turns fast enough for the two halves of that page to disagree.
func (h Head) predictCentre(before Head) {
	var room [3 * usualDim]float32
	all := slices.Grow(room[:0], 3*h.Dim)[:3*h.Dim]
	key, early, late := all[:h.Dim], all[h.Dim:2*h.Dim], all[2*h.Dim:]
	const span = PageSize/2 - 1 // leaves out slot 0: a sequence's first key is unlike the others
	for i := range span {
		for half, mean := range [...][]float32{early, late} {
			before.Key(PageSize-(2-half)*span+i, key)
			for d, v := range key {
				mean[d] += v / span
			}
		}
	}
	before.turn(early)
	before.turn(late)
	square := func(v float32) float32 { return v * v }
	for a := range h.Dim {
		b := (a + h.Dim/2) % h.Dim
		steady := (square(early[a]+late[a]) + square(early[b]+late[b])) / 4
		drift := square(early[a]-late[a]) + square(early[b]-late[b])
		key[a] = (early[a] + late[a]) / 2 * steady / (steady + drift + 1e-30)
	}
	Rotate(key)
	for d, v := range key {
		h.putHalf(h.Format.Fields(h.Dim).Centre+2*d, v)
	}
}

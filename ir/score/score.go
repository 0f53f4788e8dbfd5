// Package score measures how far one model's results are from another's, a piece at a time. It may change in
// any release.
package score

import "math"

// Limit is the SQNR, in dB, of results that are exact. Its negative is that of results
// that are not numbers. JSON has no infinity.
const Limit = 200

// Signal compares numbers with what they should be, pooled over everything added.
type Signal struct {
	want, got, cross, noise float64
	broken                  bool
}

// Add compares got with want. Where want is not finite, got need only not be NaN.
func (s *Signal) Add(want, got []float32) {
	got = got[:len(want)]
	for i, x := range want {
		a, b := float64(x), float64(got[i])
		if miss := a - b; miss-miss == 0 {
			s.want, s.got, s.cross, s.noise = s.want+a*a, s.got+b*b, s.cross+a*b, s.noise+miss*miss
		} else if a-a == 0 || (math.IsNaN(b) && !math.IsNaN(a)) {
			s.broken = true
		}
	}
}

// Merge adds all that other has compared.
func (s *Signal) Merge(other Signal) {
	*s = Signal{s.want + other.want, s.got + other.got, s.cross + other.cross, s.noise + other.noise, s.broken || other.broken}
}

// Energy returns the sum of the squares of what the numbers should be.
func (s *Signal) Energy() float64 { return s.want }

// SQNRAtLeast is SQNR for a signal that counts as having at least that energy.
func (s *Signal) SQNRAtLeast(energy float64) float64 {
	raised := *s
	raised.want = max(s.want, energy)
	return raised.SQNR()
}

// Noise returns the error's energy as a fraction of the signal's.
func (s *Signal) Noise() float64 { return math.Pow(10, -s.SQNR()/10) }

// SQNR returns the ratio of the signal's energy to the error's, in dB.
func (s *Signal) SQNR() float64 {
	switch {
	case s.broken:
		return -Limit
	case s.noise == 0:
		return Limit
	}
	return min(max(10*math.Log10(s.want/s.noise), -Limit), Limit)
}

// Cosine returns the cosine of the angle between the two.
func (s *Signal) Cosine() float64 {
	switch {
	case s.noise == 0 && !s.broken:
		return 1
	case s.broken || s.want == 0 || s.got == 0:
		return 0
	}
	return s.cross / math.Sqrt(s.want) / math.Sqrt(s.got)
}

// Text compares two language models' predictions, position by position.
type Text struct {
	Positions int

	kl, surprise, referenceSurprise float64
	agreed, predicted               int
}

// worstKL, in nats, is charged for a position whose logits are not numbers.
const worstKL = 100

// Add compares one position's logits, and returns their divergence. next is the token that follows,
// or -1 if none does.
func (t *Text) Add(want, got []float32, next int) (kl float64) {
	wantTop, gotTop := Argmax(want), Argmax(got)
	var wantSum, gotSum, gap float64
	for i, x := range want {
		a, b := float64(x-want[wantTop]), float64(got[i]-got[gotTop])
		// Terms below e^-30 change no digit that is reported.
		if a > -30 {
			p := math.Exp(a)
			wantSum, gap = wantSum+p, gap+p*(a-b)
		}
		if !(b <= -30) {
			gotSum += math.Exp(b)
		}
	}
	wantLog, gotLog := math.Log(wantSum), math.Log(gotSum)
	t.Positions++
	kl = bounded(gap/wantSum - wantLog + gotLog)
	t.kl += kl
	if wantTop == gotTop {
		t.agreed++
	}
	if next >= 0 {
		t.predicted++
		t.referenceSurprise += bounded(wantLog - float64(want[next]-want[wantTop]))
		t.surprise += bounded(gotLog - float64(got[next]-got[gotTop]))
	}
	return kl
}

func bounded(nats float64) float64 {
	if nats < worstKL {
		return max(nats, 0)
	}
	return worstKL
}

// KL returns the mean Kullback-Leibler divergence from the reference, in nats.
func (t *Text) KL() float64 { return t.kl / float64(max(t.Positions, 1)) }

// Top1 returns the fraction of positions at which both favour the same token.
func (t *Text) Top1() float64 { return float64(t.agreed) / float64(max(t.Positions, 1)) }

// Perplexities returns that of the model under test and that of the reference.
func (t *Text) Perplexities() (tested, reference float64) {
	n := float64(max(t.predicted, 1))
	return math.Exp(t.surprise / n), math.Exp(t.referenceSurprise / n)
}

// Argmax returns the index of the first of the largest values.
func Argmax(values []float32) int {
	top := 0
	for i, x := range values {
		if x > values[top] {
			top = i
		}
	}
	return top
}

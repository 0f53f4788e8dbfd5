package score

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"gonum.org/v1/gonum/stat"
)

func TestSignal(t *testing.T) {
	inf := float32(math.Inf(1))
	var s Signal
	s.Add([]float32{3, -inf}, []float32{3, -100})
	assert.Equal(t, []float64{Limit, 1}, []float64{s.SQNR(), s.Cosine()})
	s.Add([]float32{4}, []float32{4.5})
	assert.InDelta(t, 20, s.SQNR(), 1e-9)
	assert.InDelta(t, 27/(5*math.Hypot(3, 4.5)), s.Cosine(), 1e-9)
	s.Add([]float32{1}, []float32{inf})
	assert.Equal(t, []float64{-Limit, 0}, []float64{s.SQNR(), s.Cosine()})
}

func logits(p []float64, shift float64) (out []float32) {
	for _, x := range p {
		out = append(out, float32(math.Log(x)+shift))
	}
	return out
}

func TestText(t *testing.T) {
	p, q := []float64{0.5, 0.25, 0.25}, []float64{0.2, 0.7, 0.1}
	var text Text
	text.Add(logits(p, 3), logits(q, -8), 2)
	text.Add(logits(p, 0), logits(p, 1), -1)
	assert.InDelta(t, stat.KullbackLeibler(p, q)/2, text.KL(), 1e-6)
	assert.Equal(t, 0.5, text.Top1())
	tested, reference := text.Perplexities()
	assert.InDeltaSlice(t, []float64{10, 4}, []float64{tested, reference}, 1e-4)

	text.Add(logits(p, 0), []float32{0, float32(math.NaN()), 0}, -1)
	assert.Greater(t, text.KL(), 30.0)
}

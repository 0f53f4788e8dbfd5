package kv

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newCache(spec Spec, formats ...Format) *Cache {
	c := &Cache{Spec: spec, Tables: make([][]*Page, 1)}
	for _, f := range formats {
		c.Tables[0] = append(c.Tables[0], spec.NewPage(f))
	}
	return c
}

// roundTrip stores two pages in every layer, and returns the relative errors of the second page's
// keys and values. Keys are unit noise, plus bias in a few channels.
func roundTrip(c *Cache, bias float32) (keyError, valueError float64) {
	noise := func(layer, pos, n int) (k, v []float32) {
		rng := rand.New(rand.NewPCG(uint64(layer), uint64(pos)))
		for i := range n {
			k, v = append(k, float32(rng.NormFloat64())), append(v, float32(rng.NormFloat64()))
			if i%16 == 3 {
				k[i] += bias
			}
		}
		return k, v
	}
	for pos := range 2 * PageSize {
		for layer, g := range c.Spec.Layers {
			k, v := noise(layer, pos, g.Heads*g.Dim)
			c.Store(layer, 0, pos, k, v)
		}
	}
	count := 0.0
	for pos := PageSize; pos < 2*PageSize; pos++ {
		for layer, g := range c.Spec.Layers {
			k, v := noise(layer, pos, g.Heads*g.Dim)
			gotK, gotV := make([]float32, len(k)), make([]float32, len(v))
			c.Load(layer, 0, pos, gotK, gotV)
			for i := range k {
				keyError += math.Pow(float64(gotK[i]-k[i]), 2)
				valueError += math.Pow(float64(gotV[i]-v[i]), 2)
				count++
			}
		}
	}
	return math.Sqrt(keyError / count), math.Sqrt(valueError / count)
}

var ragged = Spec{Layers: []Geometry{{2, 64}, {3, 6}, {1, 80}}}

func TestEachFormatHasThePrecisionOfItsBits(t *testing.T) {
	for f, limit := range map[Format]float64{F32: 0, F16: 3e-4, I8: 0.007, I4: 0.1} {
		keyError, valueError := roundTrip(newCache(ragged, f, f), 0)
		assert.LessOrEqual(t, max(keyError, valueError), limit, f)
	}
}

func TestLargeSteadyChannelsCostInt4KeysNothing(t *testing.T) {
	centred, _ := roundTrip(newCache(ragged, I8, I4), 30)
	assert.Less(t, centred, 0.1)
}

func TestPageSizes(t *testing.T) {
	spec := Spec{Layers: slices.Repeat([]Geometry{{3, 64}}, 30)}
	for f, bits := range map[Format]float64{F32: 32, F16: 16, I8: 8.25, I4: 4.875} {
		assert.InDelta(t, bits, float64(8*spec.PageBytes(f))/(30*3*64*2*PageSize), 0, f)
	}
}

func TestZerosAndHugeValuesStayFinite(t *testing.T) {
	for _, f := range []Format{F16, I8, I4} {
		c, k, v := newCache(Spec{Layers: []Geometry{{1, 4}}}, f), make([]float32, 4), make([]float32, 4)
		c.Store(0, 0, 0, []float32{1e12, 0, 0, 0}, make([]float32, 4))
		c.Load(0, 0, 0, k, v)
		assert.Equal(t, make([]float32, 4), v, f)
		assert.True(t, k[0] >= MaxHalf && k[0] < 1e12, "%v gives %v", f, k)
	}
}

func TestRotateIsTheHadamardTransformOfEachRun(t *testing.T) {
	x := []float32{1, 2, 3, 4, 0, 2, 0, 0, 0, 0, 0, 0}
	Rotate(x)
	require.Equal(t, []float32{5, -1, -2, 0, 1, -1, 1, -1, 0, 0, 0, 0}, x)
}

func TestAForkedSequenceGoesItsOwnWay(t *testing.T) {
	c, got := &Cache{Spec: Spec{Layers: []Geometry{{Heads: 1, Dim: 1}}}}, []float32{0}
	c.Reserve(0, 1, nil)
	c.Store(0, 0, 0, []float32{3}, []float32{3})
	c.Fork(0, 2)
	c.Store(0, 0, 0, []float32{5}, []float32{5})
	c.Drop(0)
	c.Load(0, 2, 0, got, got)
	assert.Equal(t, []float32{3}, got)
	assert.True(t, c.Rewind(2, 1))
	assert.False(t, c.Rewind(0, 1))
}

func TestCodesGiveADevicesCodesBack(t *testing.T) {
	const step = 0.0371
	c, k, v := newCache(Spec{Layers: []Geometry{{1, 256}}}, Codes), make([]float32, 256), make([]float32, 256)
	for peak := 1; peak <= 128; peak++ {
		var given []float32
		for code := -128; code < 128; code++ {
			given = append(given, step*float32(min(max(code, -peak), peak)))
		}
		c.Store(0, 0, 0, given, given)
		c.Load(0, 0, 0, k, v)
		require.InDeltaSlice(t, given, k, 0.499*step, "up to %d", peak)
		require.Equal(t, k, v)
	}
}

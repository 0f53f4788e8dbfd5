package ir

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
	"pgregory.net/rapid"
)

func TestHalfAgreesWithAnotherImplementation(t *testing.T) {
	for code := range 1 << 16 {
		want, got := float64(float16.Frombits(uint16(code)).Float32()), minifloats[F16].decode(uint16(code))
		if want != got && (!math.IsNaN(want) || !math.IsNaN(got)) {
			t.Fatalf("%#x decodes to %v, want %v", code, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		x := rapid.Float32Range(-70000, 70000).Draw(t, "x")
		require.Equal(t, float16.Fromfloat32(x).Bits(), minifloats[F16].encode(float64(x)))
	})
}

// The figures are those of ONNX's pages on float8 and float4.
func TestSmallFloatsHaveTheirPublishedRanges(t *testing.T) {
	for d, want := range map[DType][2]float64{
		F8E4M3FN: {0x1p-9, 448}, F8E4M3FNUZ: {0x1p-10, 240}, F8E5M2: {0x1p-16, 57344}, F8E5M2FNUZ: {0x1p-17, 57344}, F4E2M1: {0.5, 6},
	} {
		_, largest := d.Range()
		assert.Equal(t, want, [2]float64{minifloats[d].decode(1), largest}, "%v", d)
		for code := range uint16(1) << d.Bits() {
			if x := minifloats[d].decode(code); !math.IsNaN(x) {
				assert.Equal(t, code, minifloats[d].encode(x), "%v: %v", d, x)
			}
		}
	}
}

func TestOverflowFollowsEachFormat(t *testing.T) {
	overflowed := func(d DType) float64 { return FromFloats(d, []float64{1e6}).Floats()[0] }
	assert.True(t, math.IsInf(overflowed(F8E5M2), 1))
	assert.True(t, math.IsNaN(overflowed(F8E4M3FN)))
	assert.Equal(t, 6.0, overflowed(F4E2M1))
}

func TestNarrowIntegersWrap(t *testing.T) {
	numbers := []float64{-9, -1.9, 8, 17}
	assert.Equal(t, []int64{7, -1, -8, 1}, FromFloats(I4, numbers, 4).Ints())
	assert.Equal(t, []int64{7, 15, 8, 1}, FromFloats(U4, numbers, 4).Ints())
}

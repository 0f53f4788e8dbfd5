package ir

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachKindOfEncoding(t *testing.T) {
	scales := func(values []float32, shape ...int) *Constant { return NewConstant(FromSlice(values, shape...)) }
	for name, c := range map[string]struct {
		quant *Quant
		want  []float32
	}{
		"per tensor":  {PerTensor(0.5, 1), []float32{0, 0.5, 1, 1.5, 2, 2.5}},
		"per channel": {&Quant{Scale: scales([]float32{1, 2, 4}), Axis: 1}, []float32{1, 4, 12, 4, 10, 24}},
		"per block":   {&Quant{Scale: scales([]float32{1, 2, 4, 8}, 2, 2), Axis: 1, Block: 2}, []float32{1, 2, 6, 16, 20, 48}},
		"LPBQ": {
			&Quant{Scale: scales([]float32{1, 0.5}), Steps: NewConstant(FromSlice([]uint8{1, 2, 4, 16}, 2, 2)), Block: 2},
			[]float32{1, 2, 6, 8, 10, 48},
		},
	} {
		stored := FromSlice([]int8{1, 2, 3, 4, 5, 6}, 2, 3)
		stored.Quant = c.quant
		require.NoError(t, stored.Type().Check(), name)
		plain, err := stored.Plain()
		require.NoError(t, err)
		assert.Equal(t, c.want, View[float32](plain), name)
		again, err := Quantize(plain, I8, c.quant)
		require.NoError(t, err)
		assert.Equal(t, stored.Data, again.Data, name)
	}
}

func TestQuantizeRoundsHalfToEvenAndSaturates(t *testing.T) {
	stored, err := Quantize(FromSlice([]float32{0.5, 1.5, 2.5, -300, 300}), U8, PerTensor(1, 10))
	require.NoError(t, err)
	assert.Equal(t, []byte{10, 12, 12, 0, 255}, stored.Data)
}

func TestScalesMustFitTheirValue(t *testing.T) {
	typ := TypeOf(I8, 2, 3)
	typ.Quant = &Quant{Scale: NewConstant(FromSlice([]float32{1, 2})), Axis: 1}
	assert.ErrorContains(t, typ.Check(), "want f32[3]")
}

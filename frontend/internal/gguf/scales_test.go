package gguf

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

func TestEachExpertGetsItsScale(t *testing.T) {
	const one, minusTwo, nan = 0x38, 0xc0, 0x7f // in E4M3
	fold := func(codes []byte, scales ...float32) ([]float32, error) {
		scale := &checkpoint.Tensor{Name: "w.scale", Shape: []int{len(scales)}, Read: checkpoint.Stored(ir.FromSlice(scales).Data)}
		c := &checkpoint.Checkpoint{Tensors: map[string]*checkpoint.Tensor{
			"w.weight": {Shape: []int{2, 2, 1}, Format: checkpoint.Format{Layout: layout.FP8}, Read: checkpoint.Stored(codes)},
			"w.scale":  scale, "w.input_scale": scale,
		}}
		if err := foldScales(c); err != nil {
			return nil, err
		}
		require.Len(t, c.Tensors, 1)
		require.Len(t, c.Notes, 1)
		return c.Tensors["w.weight"].Floats()
	}
	values, err := fold([]byte{one, minusTwo, one, minusTwo}, 3, 5)
	require.NoError(t, err)
	require.Equal(t, []float32{3, -6, 5, -10}, values)
	_, err = fold([]byte{one, one, one, one}, 3, 5, 7)
	require.ErrorContains(t, err, "w.scale has 3 scales")
	_, err = fold([]byte{one, one, nan, one}, 3)
	require.ErrorContains(t, err, "not finite in row 2")
}

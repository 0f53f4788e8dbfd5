package cpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func TestPadCropsBeforeItRepeats(t *testing.T) {
	b := newBackend(isa.Portable, 1)
	defer b.Close()
	x := ir.FromSlice([]float32{0, 1, 2, 3, 4})
	for _, c := range []struct {
		mode op.PadMode
		pads []int64
		want []float32
	}{
		{op.PadWrap, []int64{-1, 2}, []float32{1, 2, 3, 4, 1, 2}},
		{op.PadWrap, []int64{1, -1}, []float32{3, 0, 1, 2, 3}},
		{op.PadReflect, []int64{-3, 2}, []float32{3, 4, 3, 4}},
		{op.PadConstant, []int64{-1, 1}, []float32{1, 2, 3, 4, 0}},
	} {
		o, in := op.Pad{Mode: c.mode}, []*ir.Tensor{x, ir.FromSlice(c.pads)}
		plain, err := evaluate(o, in...)
		require.NoError(t, err)
		assert.Equal(t, c.want, floatsOf(plain), c)

		kernel, err := b.Kernel(&ir.Node{Op: o, In: []*ir.Value{{Type: x.Type()}, ir.Const(in[1])}, Out: []*ir.Value{{Type: plain.Type()}}})
		require.NoError(t, err)
		y := ir.NewTensor(ir.F32, len(c.want))
		require.NoError(t, kernel([]*ir.Tensor{y}, in))
		assert.Equal(t, c.want, floatsOf(y), c)
	}
}

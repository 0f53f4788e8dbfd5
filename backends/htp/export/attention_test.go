package export

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

type attentionCase struct {
	heads, shared, dim, rows, slots int
	quantized                       bool
	softcap                         float32
	onChip                          int
}

func (c attentionCase) graph(t *testing.T) *ir.Graph {
	var b ir.Builder
	input := func(d ir.DType, sizes ...int) *ir.Value {
		v := b.Input(fmt.Sprint("x", rand.Int()), ir.TypeOf(ir.F32, sizes...))
		if _, most := d.Range(); c.quantized {
			v.DType, v.Quant = d, ir.PerTensor(float32(4/most), int32(most+1)/2)
		}
		return v
	}
	o, mask := op.StepAttention{HeadDim: c.dim, Scale: 0.4, Softcap: c.softcap, OnChip: c.onChip}, ir.F32
	if c.quantized {
		o.ScoreBound, mask = 9, ir.Bool
	}
	q := input(ir.U16, c.rows, c.heads*c.dim)
	y := b.Emit(o, q, input(ir.U8, c.rows, c.shared*c.dim), input(ir.U8, c.rows, c.shared*c.dim),
		input(ir.U8, 1, c.shared, c.dim, c.slots), input(ir.U8, 1, c.shared, c.slots, c.dim),
		b.Input("mask", ir.TypeOf(mask, c.rows, c.slots+c.rows)))
	y.DType, y.Quant = q.DType, q.Quant
	b.Output("y", y)
	g, err := b.Graph()
	require.NoError(t, err)
	return g
}

func TestSplitHeadsKeepTheResult(t *testing.T) {
	for c, softmaxes := range map[attentionCase]int{
		{4, 2, 4, 1, 32, true, 0, 0}:       2,
		{6, 1, 4, 3, 32, true, 2, 0}:       1,
		{6, 1, 4, 3, 32, true, 0, 6000}:    2,
		{4, 2, 4, 16, 32, true, 2, 0}:      4,
		{2, 2, 4, 70, 32, true, 0, 30_000}: 4,
		{4, 2, 4, 8, 32, false, 2, 0}:      2,
		{2, 1, 4, 40, 32, false, 0, 0}:     2,
	} {
		g := c.graph(t)
		inputs := randomCodes(irtest.Inputs(g, 1))
		want := irtest.Run(t, g, inputs)
		g.Nodes = decompose.Try(g.Nodes[0], splitHeads)
		irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 1e-3)
		for _, n := range g.Nodes {
			if _, is := n.Op.(op.Softmax); is {
				softmaxes--
			}
		}
		assert.Zero(t, softmaxes, c)
	}
}

func TestNoLargeMaskIsAdded(t *testing.T) {
	for _, c := range []attentionCase{{2, 1, 4, 128, 4096, false, 0, 8 << 20}, {2, 1, 4, 256, 32768, false, 0, 0}, {2, 1, 4, 1, 1 << 20, false, 0, 0}} {
		added := 0
		for _, n := range decompose.Try(c.graph(t).Nodes[0], splitHeads) {
			if n.Op == op.Add {
				assert.LessOrEqual(t, 2*n.In[1].Elements(), 1<<20, c)
				added += n.Out[0].Elements()
			}
		}
		assert.Equal(t, c.heads*c.rows*(c.slots+c.rows), added, c)
	}
}

func TestQuantizedRoPEKeepsTheResult(t *testing.T) {
	for _, rows := range []int{1, 5, manyRows} {
		var b ir.Builder
		coded := func(v *ir.Value, bound float32) *ir.Value {
			v.DType, v.Quant = ir.U16, ir.PerTensor(bound/30000, 30000)
			return v
		}
		input := func(name string, width int, bound float32) *ir.Value {
			return coded(b.Input(name, ir.TypeOf(ir.F32, rows, width)), bound)
		}
		b.Output("y", coded(b.Emit(op.RoPE{HeadDim: 64}, input("x", 192, 3), input("cos", 32, 1), input("sin", 32, 1)), 9))
		g, err := b.Graph()
		require.NoError(t, err)
		inputs := randomCodes(irtest.Inputs(g, 1))
		want := irtest.Run(t, g, inputs)
		g.Nodes = decompose.Try(g.Nodes[0], rotateCodes)
		irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 1e-4)
	}
}

func TestANormByHeadKeepsTheResult(t *testing.T) {
	g := irtest.Parse(t, `
%x = input u16[64,96]{scale=0.001 zero=30000}
%heads = reshape %x, i64[3](64,3,32) : u16[64,3,32]{scale=0.001 zero=30000}
%y = rms_norm %heads {axis=-1 eps=0.01} : u16[64,3,32]{scale=0.0001 zero=32768}
output %y`)
	inputs := randomCodes(irtest.Inputs(g, 1))
	want, parts := irtest.Run(t, g, inputs), decompose.Try(g.Nodes[1], normalizeByHead)
	require.NotNil(t, parts)
	g.Nodes = append(g.Nodes[:1], parts...)
	irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 0)
}

// randomCodes spreads the quantized tensors over their whole ranges.
func randomCodes(tensors []*ir.Tensor) []*ir.Tensor {
	random := rand.New(rand.NewPCG(1, 2))
	for _, x := range tensors {
		for i := 0; x.Quant != nil && i < len(x.Data); i++ {
			x.Data[i] = byte(random.Uint32())
		}
	}
	return tensors
}

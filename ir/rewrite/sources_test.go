package rewrite

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func TestAChainThatCollapsesKeepsItsNamesInLinearSpace(t *testing.T) {
	const length = 3000
	var b ir.Builder
	var names []string
	x := b.Input("x", ir.TypeOf(ir.F32, 2))
	for i := range length {
		names = append(names, fmt.Sprint("n", i))
		b.Sources = names[i:]
		x = b.Emit(op.Relu, x)
	}
	b.Output("y", x)
	g, err := b.Graph()
	require.NoError(t, err)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, Apply(g, One(func(b *Builder, n *ir.Node) *ir.Value {
		if inner := n.In[0].Def; inner != nil {
			return b.Emit(op.Relu, inner.In[0])
		}
		return nil
	})))
	runtime.ReadMemStats(&after)
	require.Len(t, g.Nodes, 1)
	assert.Equal(t, names, g.Nodes[0].Sources)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(length*4<<10))
}

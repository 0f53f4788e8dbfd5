package pages

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir/kv"
)

// recur computes a prompt and an answer with one recurrent layer, and returns the pages that it could skip.
func recur(t *testing.T, p *Pool, prompt []int32, answer int) (found int) {
	table, tokens := p.NewTable(), slices.Concat(prompt, []int32{1}, pagesOf(9, answer))
	defer table.Release()
	table.Adopt(prompt)
	require.True(t, table.Reserve(len(tokens)))
	found = table.sealed
	cache := kv.Cache{Tables: [][]*kv.Page{nil}, States: []*kv.State{table.State()}}
	for position := table.Sealed(); position < len(tokens); position++ {
		table.Slide(position, position+1)
		_, err := cache.Plan(nil, kv.Recurrence{Data: 1 << 10}, []int32{int32(position)}, []int32{0})
		require.NoError(t, err)
		table.Seal(tokens[:position+1])
		require.LessOrEqual(t, p.checkpoints.kept.Len(), leastCheckpoints)
		require.LessOrEqual(t, len(table.state.Marks), 1)
	}
	return found
}

func TestARecurrentModelGoesOnOnlyFromItsFewCheckpoints(t *testing.T) {
	p := poolOf(kv.Spec{States: []int{1 << 10}}, 100)
	asking := func(question int32) []int32 { return slices.Concat(pagesOf(1, 2), pagesOf(question, 3)) }
	assert.Zero(t, recur(t, p, asking(2), 6))
	assert.Equal(t, 2, p.checkpoints.kept.Len(), "one of the prompt, and one of the whole answer")
	assert.Equal(t, 4, recur(t, p, asking(2), 0))
	assert.Zero(t, recur(t, p, asking(3), 0), "it leaves a checkpoint where the two part")
	for question := range int32(5) {
		assert.Equal(t, 2, recur(t, p, asking(4+question), 1))
	}
	assert.Equal(t, 2, recur(t, p, asking(2), 0), "its own checkpoints have made room")
}

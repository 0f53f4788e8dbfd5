package kv_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir/kv"
)

// sum runs a layer whose state is the sum of its rows, each of which is its position, and returns the state before them.
func sum(c *kv.Cache, start, end int32) (before float32, _ error) {
	var positions []int32
	for p := start; p < end; p++ {
		positions = append(positions, p)
	}
	stages, err := c.Plan(nil, kv.Recurrence{Data: 1, Row: 1}, positions, make([]int32, len(positions)))
	for _, s := range stages {
		if s.Clear {
			s.Floats[0] = 0
		}
		for _, x := range s.Floats[1:][s.FoldFrom:s.FoldTo] {
			s.Floats[0] += x
		}
		if copy(s.Save, s.Floats[:1]); s.Rows > 0 && s.Row == 0 {
			before = s.Floats[0]
		}
		for i := range s.Rows {
			s.Floats[1+i] = float32(positions[s.Row+i])
		}
	}
	return before, err
}

func TestAStateGoesBackIntoItsLastStep(t *testing.T) {
	c := &kv.Cache{Spec: kv.Spec{States: []int{1}}, Tables: make([][]*kv.Page, 1)}
	mark := c.Spec.NewCheckpoint()
	mark.Position, c.State(0).Marks = 45, []*kv.Checkpoint{mark}
	run := func(start, end int32) {
		before, err := sum(c, start, end)
		require.NoError(t, err)
		require.EqualValues(t, start*(start-1)/2, before)
	}
	run(0, 40)
	run(40, 56)
	run(41, 50)
	run(50, 90)
	assert.EqualValues(t, 45*44/2, mark.Layers[0][0])
	_, err := sum(c, 50, 90)
	require.ErrorContains(t, err, "cannot go on from position 50")

	c.State(0).Restore(mark)
	c.Repeatable = true
	run(45, 90)
	run(45, 90)
	run(90, 91)
}

package htp

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// overTime returns a model of one Conv over time, placed on the HTP with its default rewrites.
func overTime(t *testing.T) (*compiler, *model.Model) {
	return asRows(t, "%x = input f32[1,64,40]\n%w = const f32[64,64,3]\n%y = conv %x, %w\noutput %y")
}

// asRows places a graph of one node on the HTP, and requires that it becomes a product of rows.
func asRows(t *testing.T, source string) (*compiler, *model.Model) {
	g := irtest.Parse(t, source)
	p := &plan.Plan{Verdicts: []plan.Verdict{{Device: plan.HTP}}, Regions: []plan.Region{{Device: plan.HTP, End: 1}}}
	m := &model.Model{Target: modeltest.SoC(t, "sm8650"), Entries: []*model.Entry{{Graph: g, Plan: p}}}
	c, err := NewCompiler(m.Target)
	require.NoError(t, err)
	require.NoError(t, c.(*compiler).chooseRewrites(m))
	require.Equal(t, "time-as-rows", m.Entries[0].Plan.Regions[0].Rewrites)
	return c.(*compiler), m
}

func TestAWideConvWithAGeluBecomesRowsToo(t *testing.T) {
	for _, steps := range []string{"40", "1501"} {
		asRows(t, "%x = input f32[1,256,"+steps+"]\n%w = const f32[64,256,3]\n%y = conv %x, %w {act.fn=gelu}\noutput %y")
	}
}

// byRank prices a graph by the rank of its Conv's input, or by 0 if it has none. It refuses any other.
type byRank map[int]target.Simulation

func (costs byRank) SimulateGraph(_ context.Context, _ *target.Target, g *ir.Graph) (target.Simulation, error) {
	rank := 0
	if at := slices.IndexFunc(g.Nodes, ir.Is[op.Conv]); at >= 0 {
		rank = g.Nodes[at].In[0].Rank()
	}
	if cost, known := costs[rank]; known {
		return cost, nil
	}
	return target.Simulation{}, errors.New("refused")
}

func TestTuningKeepsTheFastestForm(t *testing.T) {
	const rows, plain, height = 0, 3, 4
	for name, c := range map[string]struct {
		costs byRank
		want  string
	}{
		"the default":          {byRank{plain: {Cycles: 9}, rows: {Cycles: 5}, height: {Cycles: 7}}, "time-as-rows"},
		"an optional rule":     {byRank{plain: {Cycles: 9}, rows: {Cycles: 5}, height: {Cycles: 3}}, "time-as-height"},
		"the untouched graph":  {byRank{plain: {Cycles: 2}, rows: {Cycles: 5}, height: {Cycles: 3}}, ""},
		"one that compiles":    {byRank{rows: {Cycles: 5}}, "time-as-rows"},
		"one that has a price": {byRank{plain: {Cycles: 9}, rows: {Cycles: 5}, height: {Cycles: 3, UnpricedOps: 1}}, "time-as-rows"},
	} {
		compiler, m := overTime(t)
		require.NoError(t, compiler.Tune(t.Context(), m, c.costs.SimulateGraph, func(string, int64, int64) {}), name)
		assert.Equal(t, c.want, m.Entries[0].Plan.Regions[0].Rewrites, name)
	}
	compiler, m := overTime(t)
	assert.ErrorContains(t, compiler.Tune(t.Context(), m, byRank{}.SimulateGraph, func(string, int64, int64) {}), "refused")
}

package capability

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/backends/htp/probes"
	"github.com/seam/seam/frontend"
	"github.com/seam/seam/internal/testkit/modeltest"
)

func checkerFor(t *testing.T, name string) *Checker {
	target := modeltest.SoC(t, name)
	checker, err := For(target)
	require.NoError(t, err)
	return checker
}

// tally counts how the table does on the recorded probes of one SoC.
type tally struct{ probes, agreed, hazards, warned int }

// evidence counts, by rule id or by op, the recorded answers that confirm it.
type evidence map[string]int

func (c *tally) add(outcome string, v Verdict, found evidence) {
	c.probes++
	// A graph that fails to compile may have been refused in part first.
	if v.Supported != (outcome == "refused") || outcome == "fails" {
		c.agreed++
	}
	if outcome != "refused" && outcome != "right" {
		if c.hazards++; !v.Safe() {
			c.warned++
		}
	}
	if outcome != "right" && v.Supported == (outcome != "refused") {
		found[v.Rule]++
	}
}

func replay(t *testing.T) (map[string]*tally, evidence) {
	tallies, checkers, found := map[string]*tally{}, map[string]*Checker{}, evidence{}
	path := filepath.Join(t.TempDir(), "probe.onnx")
	for _, p := range probes.All() {
		require.NoError(t, p.Save(path))
		m, err := frontend.Import(t.Context(), path, frontend.Options{})
		require.NoError(t, err, p.Name)
		source := m.Entries[0].Source
		for name, outcome := range p.Outcomes {
			if checkers[name] == nil {
				checkers[name], tallies[name] = checkerFor(t, name), &tally{}
			}
			v := accepted
			for i, each := range checkers[name].AsIs(source.Nodes, source.Outputs) {
				if v = worse(v, each); outcome != "refused" && each.Supported {
					found[source.Nodes[i].Op]++
				}
			}
			tallies[name].add(outcome, v, found)
		}
		require.NoError(t, m.Close())
	}
	return tallies, found
}

func TestTableHoldsToTheValidator(t *testing.T) {
	tallies, found := replay(t)
	require.Len(t, tallies, 4)
	for name, c := range tallies {
		t.Logf("%s: %+v", name, *c)
		if name == "sm8650" || name == "qcm6490" {
			assert.GreaterOrEqual(t, float64(c.agreed), 0.99*float64(c.probes), name)
			assert.GreaterOrEqual(t, float64(c.warned), 0.92*float64(c.hazards), name)
		} else { // asked only where the first two differ
			assert.GreaterOrEqual(t, float64(c.agreed), 0.95*float64(c.probes), name)
		}
	}
	t.Run("every rule has a source or a probe", func(t *testing.T) {
		for _, r := range builtin().Rules {
			assert.True(t, found[r.ID] > 0 || builtin().Sources[r.Source] != "", r.ID)
		}
		for _, r := range builtin().Ops {
			probed := slices.ContainsFunc(strings.Fields(r.Ops), func(name string) bool { return found[name] > 0 })
			assert.True(t, probed || r.Ops == export.Convert || builtin().Sources[r.Source] != "", r.Ops)
		}
	})
	t.Run("the support page is current", func(t *testing.T) { checkPage(t, supportPage(builtin(), found)) })
}

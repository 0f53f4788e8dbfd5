package envelope

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seam/seam/ir"
)

func TestEachMeasureAdmitsAndRefuses(t *testing.T) {
	nan := math.NaN()
	for name, c := range map[string]struct {
		limit           Limit
		inside, outside [][]float64
	}{
		"range": {Limit{Measure: Range, Low: -1, High: 4}, [][]float64{{-1, 4, 0, 0}}, [][]float64{{-2, 0, 0, 0}, {0, 0, 0, 5}, {0, nan, 0, 0}}},
		"range with slack": {Limit{Measure: Range, Low: -1, High: 4, Slack: 0.01},
			[][]float64{{4.5, 4, 4, 4}}, [][]float64{{5, 0, 0, 0}, {math.Inf(1), 0, 0, 0}}},
		"level":             {Limit{Measure: Level, Low: 1, High: 2}, [][]float64{{4, 0, 0, 0}, {1, -1, 1, 1}}, [][]float64{{1, 0, 0, 0}, {0, 0, 0, 0}, {3, 3, 0, 0}}},
		"level or zero":     {Limit{Measure: Level, Low: 1, High: 2, OrZero: true}, [][]float64{{0, 0, 0, 0}}, [][]float64{{1e-30, 0, 0, 0}}},
		"spread":            {Limit{Measure: Spread, Low: 0.1}, [][]float64{{7, 7, 7, 7}, {8, 9, 10, 10}}, [][]float64{{100, 101, 100, 99}}},
		"rows":              {Limit{Measure: Rows, Low: 0.1, OrZero: true}, [][]float64{{0, 0, 1e-9, -1}}, [][]float64{{0, 0.01, 1, 1}}},
		"elements":          {Limit{Measure: Elements, Low: 0.1, OrZero: true}, [][]float64{{0, -1, 0.5, 0}}, [][]float64{{1, 1, -0.01, 1}}},
		"rows but no zeros": {Limit{Measure: Rows, Low: 0.1}, [][]float64{{0, 1, 0, -1}}, [][]float64{{0, 0, 1, 1}}},
		"mask":              {Limit{Measure: Mask, Low: -100}, [][]float64{{0, -1e9, math.Inf(-1), -3}}, [][]float64{{0, 0, -1e9, -1e4}}},
	} {
		c.limit.Value = &ir.Value{Name: "x"}
		for _, d := range []ir.DType{ir.F32, ir.F64} {
			test := func(x []float64) *Breach { return Test([]Limit{c.limit}, ir.FromFloats(d, x, 2, 2), Summarize) }
			for _, x := range c.inside {
				assert.Nil(t, test(x), "%s: %v", name, x)
			}
			for _, x := range c.outside {
				assert.NotNil(t, test(x), "%s: %v", name, x)
			}
		}
	}
}

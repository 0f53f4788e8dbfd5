package estimate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends"
	"github.com/seam/seam/backends/htp/cost"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/partition"
)

// placed offloads a graph whose weights cannot be read.
func placed(t *testing.T, source string, device *target.Target) *model.Model {
	g := irtest.Parse(t, source)
	for _, n := range g.Nodes {
		for _, w := range target.Weights(n) {
			w.Const = ir.LazyConstant(w.Type, func() ([]byte, error) { return nil, errors.New("a weight was read") })
		}
	}
	m := &model.Model{Target: device, Entries: []*model.Entry{{Name: "main", Graph: g}}}
	devices, err := backends.For(device)
	require.NoError(t, err)
	require.NoError(t, partition.Place(m, devices, partition.Options{Max: true}))
	return m
}

// roundSoC does 2 TMAC/s, moves 50 GB/s and takes 100 µs a call. All else is free.
func roundSoC(t *testing.T) *target.Target {
	device := modeltest.SoC(t, "sm8650")
	r := &device.Rates
	*r = target.Rates{PerNanosecond: map[target.Term]float64{}, CallMicros: 100}
	for term := range modeltest.SoC(t, "sm8650").Rates.PerNanosecond {
		r.PerNanosecond[term] = 1e9
	}
	r.PerNanosecond[target.DRAM], r.PerNanosecond[cost.MatrixFP16] = 50, 2000
	return device
}

func linear(rows, width int) string {
	return fmt.Sprintf("%%x = input f32[%d,%d]\n%%w = const f32[%[2]d,%[2]d]\n%%y = linear %%x, %%w\noutput %%y", rows, width)
}

func TestEachBoundGivesItsRoofline(t *testing.T) {
	for _, c := range []struct {
		bound       string
		rows, width int
		least       float64 // milliseconds of the bounding part alone
		slack       float64
	}{
		{"memory", 1, 8192, 8192 * 8192 * 2 / 50e6, 1.06},
		{"compute", 2048, 4096, 2048 * 4096 * 4096 / 2e9, 1.05},
		{"hand-offs", 1, 32, 0.1, 1.03},
	} {
		r, err := New(placed(t, linear(c.rows, c.width), roundSoC(t)), Options{})
		require.NoError(t, err)
		assert.Equal(t, c.bound, r.Regions[0].Bound)
		assert.Greater(t, r.LatencyMillis, c.least, c.bound)
		assert.Less(t, r.LatencyMillis, c.least*c.slack, "%s: transfers and computing overlap", c.bound)
		assert.InEpsilon(t, r.LatencyMillis*1000, r.CriticalPath.Total(), 1e-9)
	}
}

func TestTheTraceIsTheSchedule(t *testing.T) {
	r, err := New(placed(t, linear(512, 4096), modeltest.SoC(t, "sm8650")), Options{})
	require.NoError(t, err)
	var file bytes.Buffer
	require.NoError(t, r.WriteTrace(&file))
	var read trace
	require.NoError(t, json.Unmarshal(file.Bytes(), &read))
	tracks, ends := map[int]string{}, map[string]float64{}
	for _, e := range read.Events {
		if e.Phase == "M" {
			tracks[e.Thread] = e.Args["name"]
			continue
		}
		require.GreaterOrEqual(t, e.Start, ends[tracks[e.Thread]], "a unit does one thing at a time")
		ends[tracks[e.Thread]] = e.Start + e.Length
	}
	assert.InDelta(t, r.LatencyMillis*1000, ends["DMA"], 0.01, "the last store ends the region")
	assert.Positive(t, ends["HMX"])
}

func TestTheKVCacheAndTheLargestContext(t *testing.T) {
	m := placed(t, linear(1, 1024), modeltest.SoC(t, "sm8650"))
	m.Language = &model.Language{Context: 2048, Chunk: 1, Cache: kv.Spec{Layers: slices.Repeat([]kv.Geometry{{Heads: 4, Dim: 128}}, 24)}}
	r, err := New(m, Options{MemoryBudget: 51 << 20})
	require.NoError(t, err)
	assert.Equal(t, []int64{48 << 10, 96 << 20, 2 << 20}, []int64{r.Memory.KVBytesPerPosition, r.Memory.KVBytes, r.Memory.WeightsBytes})
	assert.Equal(t, 1024, *r.Memory.LargestContext, "2 MiB of weights, 48 of cache, and less than a page to spare")
	require.ErrorContains(t, r.Memory.Unmet(), "‹context› 1024 fits")

	_, err = New(m, Options{PromptTokens: 2000, DecodeTokens: 49})
	require.ErrorContains(t, err, "do not fit the context of 2048")
}

func TestAFigureSaysWhatBacksIt(t *testing.T) {
	for device, want := range map[*target.Target]string{
		modeltest.SoC(t, "sm8750"): "published float figures of",
		modeltest.SoC(t, "sm8845"): "no published measurement backs it: SM8845 has none",
		roundSoC(t):                "the rates are the target file's own",
	} {
		r, err := New(placed(t, linear(512, 1024), device), Options{})
		require.NoError(t, err)
		var text strings.Builder
		require.NoError(t, r.WriteText(&text))
		assert.Contains(t, text.String(), want)
		assert.Equal(t, device.ID == "sm8750", r.Errors["latency_ms"].Backed)
		assert.False(t, r.Errors["energy_mj"].Backed)
	}
}

func TestOpenShapesAreNamed(t *testing.T) {
	_, err := New(placed(t, "%x = input f32[batch,4]\n%y = relu %x\noutput %y", modeltest.SoC(t, "sm8650")), Options{})
	require.ErrorContains(t, err, "‹dim› batch=N")
}

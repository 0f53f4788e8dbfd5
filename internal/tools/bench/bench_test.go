package bench

import (
	"bytes"
	"math"
	"runtime"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

func TestDefaultLengthsShrinkToTheContext(t *testing.T) {
	for _, c := range []struct {
		Options
		context, prompt, decode int
	}{
		{Options{}, 4096, 512, 128},
		{Options{}, 512, 384, 128},
		{Options{Depth: 90}, 100, 5, 5},
		{Options{PromptTokens: 250}, 256, 250, 6},
		{Options{DecodeTokens: 200}, 256, 56, 200},
	} {
		got, err := fit(c.Options, c.context)
		require.NoError(t, err)
		assert.Equal(t, Text{Depth: c.Depth, PromptTokens: c.prompt, DecodeTokens: c.decode}, got)
	}
	for _, o := range []Options{{PromptTokens: 256}, {Depth: 300}, {PromptTokens: math.MaxInt, DecodeTokens: math.MaxInt}} {
		_, err := fit(o, 256)
		require.ErrorContains(t, err, "do not fit the context of 256")
	}
}

func TestPercentiles(t *testing.T) {
	var times []time.Duration
	for i := range 200 {
		times = append(times, time.Duration(200-i)*time.Millisecond)
	}
	assert.Equal(t, []float64{100, 198, 200}, []float64{percentile(times, 50), percentile(times, 99), percentile(times[:1], 99)})
}

func TestEnergySumsPackagesAcrossAWrap(t *testing.T) {
	files := fstest.MapFS{}
	set := func(zone, name, microjoules string) {
		for file, text := range map[string]string{"name": name, "energy_uj": microjoules, "max_energy_range_uj": "10000"} {
			files["intel-rapl:"+zone+"/"+file] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	set("0", "package-0", "1000")
	set("0:0", "core", "0")
	set("1", "package-1", "9000")
	meter := newEnergyMeter(files)
	set("0", "package-0", "4000")
	set("0:0", "core", "2500")
	set("1", "package-1", "1000")
	assert.InDelta(t, 5, meter.read(), 0)
	assert.Zero(t, newEnergyMeter(fstest.MapFS{}).read())
}

func TestTheProfileNamesTheNearestLimit(t *testing.T) {
	weight := &ir.Tensor{DType: ir.F32, Shape: []int{1024, 1024}, Layout: layout.Q4, Data: make([]byte, 1024*1024*18/32)}
	rows := &ir.Value{Type: ir.Type{DType: ir.F32, Shape: ir.Shape{ir.Named("rows", 512), ir.Fixed(1024)}}}
	n := &ir.Node{Op: op.Linear{}, In: []*ir.Value{rows, ir.Const(weight)}, Out: []*ir.Value{rows}}
	p := &profiler{index: map[[2]string]int{}, phases: []string{"prefill", "decode"}}
	for phase, count := range map[string]int{"": 7, "prefill": 100, "decode": 1} {
		x := ir.NewTensor(ir.F32, count, 1024)
		p.phase = phase
		p.record(n, []*ir.Tensor{x}, []*ir.Tensor{x, weight}, time.Millisecond)
	}
	got := p.finish(1, cpu.Limits{MemoryGBs: 10, FP32GFLOPS: 100, Int8GOPS: 400})
	require.Len(t, got, 2)
	assert.Equal(t, []string{"linear q4", "int8", "memory"}, []string{got[0].Op, got[0].Limit, got[1].Limit})
	assert.InDelta(t, 2*100*1024*1024/1e6/400, got[0].OfLimit, 1e-9)
	assert.InDelta(t, (589824+8192)/1e6/10, got[1].OfLimit, 1e-9)
}

func TestInputsOfNoFixedSizeAreNotMadeUp(t *testing.T) {
	_, err := madeUp([]*ir.Value{{Name: "ids", Type: ir.Type{DType: ir.I64, Shape: ir.Shape{ir.Named("length", 0)}}}})
	require.ErrorContains(t, err, "bind its dimensions with ‹dim›")
}

func TestMadeUpInputsTakeLittleMoreThanTheirOwnMemory(t *testing.T) {
	const elements = 1<<20 + 3
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	tensors, err := madeUp([]*ir.Value{{Name: "mask", Type: ir.TypeOf(ir.U8, elements)}, {Name: "x", Type: ir.TypeOf(ir.F64, 2000)}})
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2*elements))
	require.Equal(t, elements, bytes.Count(tensors[0].Data, []byte{1}))
	require.InDelta(t, 0.5, slices.Sorted(slices.Values(tensors[1].Floats()))[1000], 0.05)
}

package engine

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
)

func load(t *testing.T, entry *model.Entry, o Options) model.Runner {
	e, err := New(o)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, e.Close()) })
	r, err := e.Load(entry)
	require.NoError(t, err)
	return r
}

func run(t *testing.T, r model.Runner, inputs ...*ir.Tensor) []*ir.Tensor {
	outputs, err := r.Run(t.Context(), inputs, nil)
	require.NoError(t, err)
	return outputs
}

func TestAgreesWithThePlainEvaluation(t *testing.T) {
	for name, source := range map[string]string{
		"an alias outlives its operand": `
			%x = input f32[4,6]
			%a = exp %x
			%view = reshape %a, i64[2](6,4)
			%b = neg %x
			%c = abs %b
			%d = matmul %c, %view
			output %d
			output %view
			output %x
			output f32[1](7) as constant`,
		"shapes depend on data": `
			%x = input f32[n,4]
			%positive = greater %x, f32[](0)
			%where = non_zero %positive
			%f = cast %where {to=f32}
			%flat = reshape %f, i64[1](-1)
			%s = shape %flat
			%wide = expand f32[1](2), %s
			%y = mul %flat, %wide
			output %y`,
		"a loop carries and scans": `
			%x = input f32[3]
			%last, %all = loop i64[](4), _, %x, %x {carried=1}
			(
			  %trip = input i64[]
			  %go = input bool[]
			  %sum = input f32[3]
			  %step = input f32[3]
			  %next = add %sum, %step
			  output %go
			  output %next
			  output %next
			)
			%y = mul %last, %all
			output %y`,
		"a branch passes its capture through": `
			%x = input f32[3]
			%c = input bool[]
			%a = exp %x
			%y = if %c, %a
			(
			  %v = input f32[3]
			  output %v
			)
			(
			  %v = input f32[3]
			  %u = unsqueeze %v, i64[1](0)
			  output %u
			)
			%b = neg %x
			%z = add %y, %b
			output %z`,
	} {
		t.Run(name, func(t *testing.T) {
			g := irtest.Parse(t, source)
			r := load(t, &model.Entry{Graph: g}, Options{Threads: 2})
			for seed := range uint64(6) {
				inputs := irtest.Inputs(g, seed)
				irtest.RequireClose(t, irtest.Run(t, g, inputs), run(t, r, inputs...), 1e-5)
			}
		})
	}
}

func TestOpenDimensionsChangeBetweenRuns(t *testing.T) {
	g := irtest.Parse(t, "%x = input f32[n<=8,2]\n%u = input f32[n<=8,2]\n%y = add %x, %u\noutput %y")
	r := load(t, &model.Entry{Graph: g}, Options{})
	for _, rows := range []int{8, 1, 0, 5} {
		x := ir.NewTensor(ir.F32, rows, 2)
		assert.Equal(t, []int{rows, 2}, run(t, r, x, x)[0].Shape)
	}
	_, err := r.Run(t.Context(), []*ir.Tensor{ir.NewTensor(ir.F32, 2, 2), ir.NewTensor(ir.F32, 3, 2)}, nil)
	assert.ErrorContains(t, err, "do not broadcast")
}

// threeRegions puts the middle one of three nodes on the HTP.
func threeRegions(t *testing.T) *model.Entry {
	p := plan.OnCPU(3, "")
	p.Verdicts[1].Device = plan.HTP
	p.Regions = []plan.Region{{Device: plan.CPU, End: 1}, {Device: plan.HTP, Start: 1, End: 2}, {Device: plan.CPU, Start: 2, End: 3}}
	return &model.Entry{Plan: p, Graph: irtest.Parse(t, `
		%x = input f32[3]
		%a = neg %x
		%b = mul %a, f32[](-3)
		%c = add %b, f32[](0.25)
		output %c`)}
}

func TestHTPRegionsComputeInHalfPrecision(t *testing.T) {
	// fp16 has steps of 2 from 2048 and of 4 from 4096, and the HTP's saturates at 131008.
	got := run(t, load(t, threeRegions(t), Options{NoRecompute: true}), ir.FromSlice([]float32{2049, 2050, 1e9}))
	assert.Equal(t, []float32{6144.25, 6152.25, 131008.25}, ir.View[float32](got[0]))
}

// plainOffloader runs regions on the plain evaluation.
type plainOffloader struct{ prepared []int }

func (*plainOffloader) Name() string { return "plain" }
func (*plainOffloader) Close() error { return nil }

func (o *plainOffloader) Prepare(_ *model.Entry, region int, g *ir.Graph) (func(context.Context, []*ir.Tensor, []*ir.Tensor) error, error) {
	o.prepared = append(o.prepared, region)
	return func(ctx context.Context, out, in []*ir.Tensor) error {
		results, err := ir.Interpreter{}.Run(ctx, g, in)
		for i, result := range results {
			copy(out[i].Data, result.Data)
		}
		return err
	}, nil
}

func TestAnOffloaderTakesTheHTPRegions(t *testing.T) {
	offloader := &plainOffloader{}
	got := run(t, load(t, threeRegions(t), Options{Offloader: offloader}), ir.FromSlice([]float32{2049, 0, 1}))
	assert.Equal(t, []float32{6147.25, 0.25, 3.25}, ir.View[float32](got[0]))
	assert.Equal(t, []int{1}, offloader.prepared)
}

func TestObserveSeesTheEntrysOwnValues(t *testing.T) {
	entry, seen := threeRegions(t), map[*ir.Value]float64{}
	observe := func(v *ir.Value, x *ir.Tensor) { seen[v] = x.Floats()[0] }
	run(t, load(t, entry, Options{Observe: observe}), ir.FromSlice([]float32{2049, 0, 0}))
	nodes := entry.Graph.Nodes
	assert.Equal(t, map[*ir.Value]float64{nodes[0].Out[0]: -2049, nodes[1].Out[0]: 6144, nodes[2].Out[0]: 6144.25}, seen)
}

func TestACancelledRunStops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := load(t, threeRegions(t), Options{}).Run(ctx, []*ir.Tensor{ir.NewTensor(ir.F32, 3)}, nil)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestBuffersThatLiveTogetherNeverOverlap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		buffers := make([]*buffer, rapid.IntRange(0, 40).Draw(t, "count"))
		for i := range buffers {
			buffers[i] = &buffer{bytes: rapid.IntRange(0, 1000).Draw(t, "bytes"), first: i / 2, last: i/2 + rapid.IntRange(0, 8).Draw(t, "life")}
		}
		place(buffers)
		require.NoError(t, checkOverlap(buffers))
	})
	assert.Error(t, checkOverlap([]*buffer{{bytes: 8, last: 1}, {bytes: 8, first: 1, last: 2, offset: 4}}))
}

func TestAChainNeedsTwoBuffers(t *testing.T) {
	var chain []*buffer
	for i := range 10 {
		chain = append(chain, &buffer{bytes: 640, first: i, last: i + 1})
	}
	assert.Equal(t, 1280, place(chain))
}

func TestAnOutputIsComputedInTheCallersBuffer(t *testing.T) {
	buffer, inPlace := make([]float32, 4), false
	r := load(t, &model.Entry{Graph: irtest.Parse(t, "%x = input f32[4]\n%y = add %x, %x\noutput %y")},
		Options{Observe: func(_ *ir.Value, y *ir.Tensor) { inPlace = &ir.View[float32](y)[0] == &buffer[0] }})
	c := model.Call{Inputs: []*ir.Tensor{ir.FromSlice([]float32{1, 2, 3, 4})}, Outputs: []*ir.Tensor{ir.FromSlice(buffer)}}
	require.NoError(t, c.Do(t.Context(), r))
	assert.True(t, inPlace)
	_, err := r.Run(t.Context(), c.Outputs, nil)
	require.NoError(t, err)
	assert.Equal(t, []float32{2, 4, 6, 8}, buffer, "a later run has let go of it")
}

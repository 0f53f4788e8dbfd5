package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/htp"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/internal/tools/check"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// checked places a model, and holds the result to the verifier, which also
// finds a node that runs before its operands.
func checked(t *testing.T, source string, device *target.Target, p seam.Placement) *check.Report {
	m, err := seam.Plan(t.Context(), subject{t: t, source: source}.model(), seam.Options{Target: device, Placement: p})
	require.NoError(t, err)
	e := m.Entries[0]
	require.NoError(t, ir.Verify(e.Graph))
	require.NoError(t, e.Plan.Check(len(e.Graph.Nodes)))
	return reportOn(t, m)
}

func reportOn(t *testing.T, m *model.Model) *check.Report {
	r, err := check.New(m, false)
	require.NoError(t, err)
	return r
}

func checkedMax(t *testing.T, source string) *check.Report {
	return checked(t, source, modeltest.SoC(t, "sm8650"), seam.Placement{Max: true})
}

// regionsOf spells a report's regions as in "htp:a,b cpu:c".
func regionsOf(r *check.Report) string {
	var words []string
	for _, region := range r.Regions {
		words = append(words, fmt.Sprintf("%s:%s", region.Device, strings.Join(region.Nodes, ",")))
	}
	return strings.Join(words, " ")
}

func textOf(t *testing.T, r *check.Report) string {
	var text strings.Builder
	require.NoError(t, r.WriteText(&text, false))
	return text.String()
}

func TestAPathThroughTheCPUSplitsARegion(t *testing.T) {
	pinned := seam.Placement{Max: true, OnCPU: []string{"b*"}}
	r := checked(t, `
		%x = input f32[4,8]
		%a = relu %x
		%b = tanh %a
		%y = add %a, %b
		output %y`, modeltest.SoC(t, "sm8650"), pinned)
	assert.Equal(t, "htp:a cpu:b htp:y", regionsOf(r))
	require.Len(t, r.Seams, 2)
	assert.Equal(t, []any{"a", 128, []int{1, 2}}, []any{r.Seams[0].Tensor, r.Seams[0].Bytes, r.Seams[0].To})
	assert.InDelta(t, 1, r.Coverage.Nodes, 0, "a pinned node could still go")

	crossing := checked(t, `
		%x = input f32[4,8]
		%a1 = relu %x
		%b1 = tanh %a1
		%a2 = sigmoid %x
		%y2 = mul %a2, %b1
		%b2 = tanh %a2
		%y1 = add %a1, %b2
		output %y1
		output %y2`, modeltest.SoC(t, "sm8650"), pinned)
	assert.Equal(t, "htp:a1,a2 cpu:b1,b2 htp:y2,y1", regionsOf(crossing))
}

func TestNoOptimizationLowersCoverage(t *testing.T) {
	r := checkedMax(t, `
		%x = input f32[1,2,2,3,8]
		%w = const f32[8,4]
		%r = reshape %x, i64[2](12,8)
		%y = matmul %r, %w
		output %y`)
	assert.Equal(t, "htp:r,y", regionsOf(r))
}

func TestEndsOfRankSixAreViews(t *testing.T) {
	const source = "%x = input f32[2,2,2,2,2,3]\n%t = tanh %x\n%y = relu %t\noutput %y"
	built := func(p seam.Placement) *model.Model {
		m, err := seam.Build(t.Context(), subject{t: t, source: source}.model(), seam.Options{Target: modeltest.SoC(t, "sm8650"), Placement: p})
		require.NoError(t, err)
		return m
	}
	ends := func(m *model.Model) string {
		exported, err := seam.Export(m, "", 0)
		require.NoError(t, err)
		in, out := exported.Inputs[0], exported.Outputs[0]
		return fmt.Sprint(in.Name, in.Value.Shape, out.Name, out.Value.Shape)
	}
	whole := built(seam.Placement{NoFallback: true})
	assert.Equal(t, 6, whole.Entries[0].Graph.Outputs[0].Value.Rank(), "the artifact keeps the source's shapes")
	text := textOf(t, reportOn(t, whole))
	assert.Contains(t, text, "runs wholly on the HTP")
	assert.Contains(t, text, `takes input "x" as [96]`)
	assert.Equal(t, "x[96]y[96]", ends(whole))
	assert.Len(t, htp.ExportNotes(whole, "", 0), 2)

	mixed := built(seam.Placement{Max: true, OnCPU: []string{"t"}})
	assert.Equal(t, "x[2,2,2,2,2,3]y[2,2,2,2,2,3]", ends(mixed), "an export that needs the CPU keeps its shapes")

	alone := checkedMax(t, "%x = input f32[2,2,2,2,2,3]\n%y = reshape %x, i64[1](96)\noutput %y")
	assert.Equal(t, "rank.too-high", alone.Nodes[0].Rule, "with nothing on the HTP, there is nothing to view it for")
}

func TestShapesThatAreNotFixedStayOnTheCPU(t *testing.T) {
	const conv = "\n%w = const f32[4,3,3,3]\n%c = conv %x, %w\n"
	unbound := checkedMax(t, "%x = input f32[N,3,H,W]"+conv+"output %c").Nodes[0]
	assert.Equal(t, []any{plan.CPU, false, "shape.unbound"}, []any{unbound.Device, unbound.Supported, unbound.Rule})
	for _, name := range []string{"N", "H", "W"} {
		assert.Contains(t, unbound.Remedy, "‹dim› "+name+"=")
	}
	assert.Equal(t, "cpu:y", regionsOf(checkedMax(t, "%x = input f32[*]\n%y = relu %x\noutput %y")), "an unknown rank is no scalar")

	r := checkedMax(t, "%x = input f32[1,3,8,8]"+conv+"%n = non_zero %c\noutput %n")
	assert.Equal(t, "htp:c cpu:n", regionsOf(r))
	assert.Equal(t, []float64{0.5, 1}, []float64{r.Coverage.Nodes, r.Coverage.MACs})
}

func TestFP16BelongsToTheSoCAndNotToItsArchitecture(t *testing.T) {
	const source = `
		%x = input f32[256,512]
		%w = const f32[512,512]
		%g = const f32[512]
		%l = linear %x, %w
		%y = layer_norm %l, %g {axis=-1 eps=1e-05}
		output %y`
	assert.Equal(t, "htp:l,y", regionsOf(checked(t, source, modeltest.SoC(t, "sm8550"), seam.Placement{})))
	without := checked(t, source, modeltest.SoC(t, "sm8635"), seam.Placement{})
	assert.Equal(t, "cpu:l,y", regionsOf(without))
	assert.Contains(t, textOf(t, without), "quantize")
}

func TestStatisticsAreTiledOrRefusedWithTheirBytes(t *testing.T) {
	const source = `
		%x = input f16[1,128,384,384]
		%g = const f16[128]
		%y = group_norm %x, %g, %g {eps=1e-05}
		output %y`
	assert.Equal(t, "htp:y", regionsOf(checkedMax(t, source)), "a channel at a time fits 8 MiB")
	small := modeltest.SoC(t, "sm8650")
	small.VTCMBytes = 256 << 10
	n := checked(t, source, small, seam.Placement{Max: true}).Nodes[0]
	assert.Equal(t, []any{plan.CPU, "memory.vtcm"}, []any{n.Device, n.Rule})
	assert.Regexp(t, `589824 bytes.*262144`, n.Reason)
}

func TestSpeltOutGELUsAreOneRegion(t *testing.T) {
	layers := func(half string) string {
		source := "%y0 = input f32[8,16]\n%w = const f32[16,16]\n"
		for i, product := range []string{"%m#, %a#", "%a#, %m#", "%m#, %a#"} {
			source += strings.NewReplacer("#", fmt.Sprint(i+1), "@", fmt.Sprint(i)).Replace(`
				%m# = matmul %y@, %w
				%d# = div %m#, f32[](1.4142135)
				%e# = erf %d#
				%a# = add f32[](1), %e#
				%p# = mul ` + product + `
				%y# = mul %p#, f32[](` + half + `)`)
		}
		return source + "\noutput %y3"
	}
	r := checkedMax(t, layers("0.5"))
	require.Len(t, r.Regions, 1)
	assert.Equal(t, plan.HTP, r.Regions[0].Device)
	assert.Len(t, r.Regions[0].Nodes, 18)

	other := subject{t: t, source: layers("0.4")}
	in := other.sample(1)
	assert.InDeltaSlice(t, other.exact(in), other.run(other.float(), in), 1e-4, "other constants are no GELU")
}

func TestRegionsAreSplitToFitTheMemoryCap(t *testing.T) {
	source := "%y0 = input f32[64,512]\n"
	for i := range 4 { // each weight is 1 MiB in fp16
		shape := []string{"1024,512", "512,1024"}[i%2]
		source += fmt.Sprintf("%%w%d = const f32[%s]\n%%y%d = linear %%y%d, %%w%d\n", i, shape, i+1, i, i)
	}
	source += "output %y4"
	capped := modeltest.SoC(t, "sm8650")
	capped.MemoryCap = 5 << 19
	r := checked(t, source, capped, seam.Placement{Max: true})
	assert.Equal(t, "htp:y1,y2 htp:y3,y4", regionsOf(r))
	assert.Contains(t, textOf(t, r), "split to fit the target's memory cap")

	capped.MemoryCap = 1 << 19
	assert.Equal(t, "memory.region-cap", checked(t, source, capped, seam.Placement{Max: true}).Nodes[0].Rule)
}

func TestCannotRunAndIsNotWorthRunningAreApart(t *testing.T) {
	r := checked(t, "%x = input f32[2,4]\n%y = relu %x\noutput %y", modeltest.SoC(t, "sm8650"), seam.Placement{})
	n := r.Nodes[0]
	assert.Equal(t, []any{plan.CPU, true, "placement.not-worth-it", 1.0}, []any{n.Device, n.Supported, n.Rule, r.Coverage.Nodes})
	assert.NotContains(t, textOf(t, r), "Blockers")
}

func TestNamesCannotActOnTheTerminal(t *testing.T) {
	m := subject{t: t, source: "%x = input f32[2,4]\n%n = non_zero %x\noutput %n"}.model()
	m.Name, m.Entries[0].Graph.Nodes[0].Sources = "a\x1b[2J", []string{"b\x1b]0;c\a\n"}
	placed, err := seam.Plan(t.Context(), m, seam.Options{Target: modeltest.SoC(t, "sm8650")})
	require.NoError(t, err)
	assert.NotContains(t, textOf(t, reportOn(t, placed)), "\x1b")
}

package tests

import (
	"slices"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/qnn/provider"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/runtime/engine"
)

// troubled is a graph that Qualcomm's runtime refuses or gets wrong, unless it is rewritten.
type troubled struct {
	soc, source string
	rule        string  // of the rewrite, if it is one that leaves a note
	tolerance   float64 // as a share of the largest value
}

// holds checks that the graph is wholly on the HTP and keeps its values: on native, and on the
// emulator where that is installed.
func (c troubled) holds(t *testing.T) {
	s := subject{t: t, source: c.source}
	m, err := seam.Build(t.Context(), s.model(), seam.Options{Target: modeltest.SoC(t, c.soc), Placement: seam.Placement{Max: true}})
	require.NoError(t, err)
	regions := m.Entries[0].Plan.Regions
	require.Len(t, regions, 1)
	require.Equal(t, plan.HTP, regions[0].Device)
	if c.rule != "" {
		assert.True(t, slices.ContainsFunc(m.Notes, func(n model.Note) bool { return n.Rule == "legalize."+c.rule }), "%v", m.Notes)
	}
	offloaders := []device.Executor{nil}
	if emulator, err := provider.New(m, provider.Options{CacheDir: t.TempDir()}); err == nil {
		offloaders = append(offloaders, emulator)
	}
	inputs := s.sample(1)
	want := irtest.Run(t, s.model().Entries[0].Graph, inputs)
	for _, offloader := range offloaders {
		e := modeltest.Engine(t, engine.Options{Offloader: offloader, NoRecompute: true})
		runner, err := e.Load(m.Entries[0])
		require.NoError(t, err, e.Name())
		got, err := runner.Run(t.Context(), inputs, nil)
		require.NoError(t, err, e.Name())
		irtest.RequireClose(t, want, got, c.tolerance)
	}
}

const (
	image16 = `%x = input f32[1,2,4,4]
		%xq = quantize_linear %x, f32[](0.000125), u16[](32768) {to=u16}
		%xd = dequantize_linear %xq, f32[](0.000125), u16[](32768) {to=f32}
		`
	result16 = `
		%yq = quantize_linear %r, f32[](0.00025), u16[](30000) {to=u16}
		%y = dequantize_linear %yq, f32[](0.00025), u16[](30000) {to=f32}
		output %y`
)

func TestDeadFaintAndNegatedChannelsAreRightOnTheHTP(t *testing.T) {
	for name, weight := range map[string]string{
		"dead, with a tiny scale": "(100,-50,0,0), f32[2](0.01,1e-12)",
		"dead, with a scale of 9": "(100,-50,0,0), f32[2](0.01,9)",
		"faint":                   "(100,-50,127,9), f32[2](0.01,1e-9)",
		"negated":                 "(100,-50,127,9), f32[2](0.01,-0.01)",
	} {
		for _, soc := range []string{"qcm6490", "sm8650"} {
			t.Run(name+" on "+soc, troubled{soc, image16 + "%w = dequantize_linear i8[2,2,1,1]" + weight + ` {to=f32}
				%r = conv %xd, %w, f32[2](0.5,0.001)` + result16, "gains", 0.002}.holds)
		}
	}
}

// Left as they are, these gains shift both channels by about 14 steps, or 0.5% of these faint results.
func TestGainsFitTheBitsOfOlderHTPs(t *testing.T) {
	troubled{"qcm6490", image16 + `%w = dequantize_linear i8[2,2,1,1](100,-50,127,9), f32[2](0.0019540,0.00097701) {to=f32}
		%r = conv %xd, %w` + result16, "gains", 0.002}.holds(t)
}

func TestNeighboursThatGoWrongTogetherAreParted(t *testing.T) {
	for name, c := range map[string]troubled{
		"a bias after a quantized ConvTranspose": {"qcm6490", image16 + `
			%w = dequantize_linear i8[2,2,1,2](100,-50,7,127,3,-90,60,1), f32[](0.01) {to=f32}
			%t = conv_transpose %xd, %w {strides=[1,2]}
			%tq = quantize_linear %t, f32[](0.00025), u16[](32768) {to=u16}
			%td = dequantize_linear %tq, f32[](0.00025), u16[](32768) {to=f32}
			%b = dequantize_linear u16[1,2,1,1](0,65535), f32[](0.00003), u16[](20000) {to=f32}
			%r = add %td, %b` + result16, "addend", 0.002},
		"as many heads as sequences, split": {"sm8650", `%x = input f32[2,1,10]
			%w = const f32[10,10]
			%q = linear %x, %w
			%y = reshape %q, i64[4](2,2,1,5)
			output %y`, "fence", 0.005},
		"as many heads as sequences, joined": {"sm8650", `%x = input f32[2,2,1,5]
			%w = const f32[10,10]
			%j = reshape %x, i64[3](2,1,10)
			%y = linear %j, %w
			output %y`, "input", 0.005},
		"a Relu after a reshaped Conv": {"sm8650", image16 + `
			%w = const i8[8,2,3,3]{scale=0.005 zero=0}
			%c = conv %xd, %w {pads=[1,1,1,1] strides=[2,2]}
			%cq = quantize_linear %c, f32[](0.00025), u16[](32768) {to=u16}
			%cd = dequantize_linear %cq, f32[](0.00025), u16[](32768) {to=f32}
			%s = reshape %cd, i64[3](8,2,2)
			%r = relu %s` + result16, "input", 0.002},
		"a column of rank 5, reshaped": {"sm8650", `%x = input f32[1,1,8,2,1]
			%w = const f32[2,1]
			%y = linear %x, %w
			output %y`, "column", 0.005},
		"a padded Conv after a crop of signed codes": {"qcm6490", `%x = input f32[1,1,8,8]
			%q = convert %x : i8[1,1,8,8]{scale=0.03 zero=0}
			%w = const i8[8,1,3,3]{scale=0.01 zero=0}
			%v = const i8[2,8,3,3]{scale=0.01 zero=0}
			%c = conv %q, %w {pads=[1,1,1,1]} : i8[1,8,8,8]{scale=0.06 zero=0}
			%s = slice %c, i64[1](2), i64[1](8), i64[1](3) : i8[1,8,8,6]{scale=0.06 zero=0}
			%d = conv %s, %v {pads=[1,1,1,1]} : i8[1,2,8,6]{scale=0.4 zero=0}
			%y = convert %d
			output %y`, "input", 0.04},
		"a padded Conv after a crop": {"sm8650", `%x = input f32[1,8,8,8]
			%w = const f32[8,8,3,3]
			%c = conv %x, %w {pads=[1,1,1,1]}
			%s = slice %c, i64[1](2), i64[1](8), i64[1](3)
			%y = conv %s, %w {pads=[1,1,1,1]}
			output %y`, "input", 0.005},
	} {
		t.Run(name, c.holds)
	}
}

func TestAQuantizedConvTransposeWithWideOutputPaddingNeedsNoFloats(t *testing.T) {
	troubled{"qcm6490", image16 + `
		%w = dequantize_linear i8[2,2,1,2](100,-50,7,127,3,-90,60,1), f32[2](0.01,0.005) {to=f32 axis=1}
		%r = conv_transpose %xd, %w {strides=[3,3] output_padding=[2,2]}` + result16, "conv-transpose", 0.002}.holds(t)
}

func TestFunctionsAreRightOnTheHTPOverTheirDomains(t *testing.T) {
	const wide = "%x = input f32[16,4]\n%z = add %x, f32[4](0,-3,-100,-1000)\n"
	for name, c := range map[string]troubled{
		"exp": {"sm8650", wide + "%y = exp %z\noutput %y", "function", 0.002},
		"gelu after a product": {"sm8650", `%x = input f32[64,2]
			%l = linear %x, f32[2,2](0.5,0,0,0.5), f32[2](-1,0)
			%y = gelu %l
			output %y`, "", 0.004},
		"sigmoid after a product": {"sm8650", `%x = input f32[64,2]
			%l = linear %x, f32[2,2](2,0,0,0.5), f32[2](-1,0)
			%y = sigmoid %l
			output %y`, "activation", 0.0015},
		"silu after a Conv": {"sm8750", `%x = input f32[1,2,8,8]
			%y = conv %x, f32[2,2,1,1](1,0,0,0.5), f32[2](-1,0) {act.fn=silu}
			output %y`, "activation", 0.002},
		"silu after a product": {"sm8650", `%x = input f32[64,2]
			%l = linear %x, f32[2,2](2,0,0,0.5), f32[2](-4,0)
			%y = silu %l
			output %y`, "", 0.005},
		"softplus": {"sm8650", wide + "%y = softplus %z\noutput %y", "softplus", 0.002},
		"a Clip whose minimum is over its maximum": {"sm8650", `%x = input f32[1,4,4,4]
			%w = const f32[4,4,1,1]
			%c = conv %x, %w
			%y = clip %c {alpha=2 beta=1}
			output %y`, "function", 1e-6},
	} {
		t.Run(name, c.holds)
	}
}

// Files in the QOperator form do these to plain integers, between their layers.
func TestEditsOfQuantizedIntegersStayQuantized(t *testing.T) {
	for _, codes := range []string{"u8", "i8"} {
		quantize, dequantize := ", f32[](0.04), "+codes+"[](60) {to="+codes+"}\n", ", f32[](0.04), "+codes+"[](60) {to=f32}\n"
		layer := func(from, to string) string {
			return "%d" + to + " = dequantize_linear %" + from + dequantize + "%c" + to + " = conv %d" + to + ", %w\n%" + to + " = quantize_linear %c" + to + quantize
		}
		for name, edit := range map[string]string{
			"pad":    "%e = pad %a, i64[8](0,0,1,1,0,0,1,1) {mode=constant}",
			"concat": "%e = concat %a, %a {axis=2}",
			"split":  "%f, %g = split %a {axis=2 sizes=[1,3]}\n%e = concat %g, %f {axis=2}",
			"max":    "%e = max %a, " + codes + "[](55)",
		} {
			t.Run(name+" of "+codes, troubled{"qcm6490", "%x = input f32[1,2,4,4]\n%q = quantize_linear %x" + quantize +
				"%w = dequantize_linear i8[2,2,1,1](70,-50,7,97), f32[](0.01) {to=f32}\n" + layer("q", "a") + edit + "\n" + layer("e", "b") +
				"%t = transpose %b {perm=[0,2,3,1]}\n%y = dequantize_linear %t" + dequantize + "output %y", "", 0.06}.holds)
		}
	}
}

func TestARegionOfOneConversionRuns(t *testing.T) {
	for name, source := range map[string]string{
		"quantize":   "%x = input f32[2,4]\n%y = quantize_linear %x, f32[](0.03125), u8[](128) {to=u8}\noutput %y",
		"dequantize": "%x = input i8[2,4]\n%y = dequantize_linear %x, f32[](0.5) {to=f32}\noutput %y",
	} {
		t.Run(name, troubled{"qcm6490", source, "", 0.01}.holds)
	}
}

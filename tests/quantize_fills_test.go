package tests

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/score"
)

// betweenConvolutions puts nodes that make %z[1,8,6,6] from %c[1,8,6,6] between two convolutions.
func betweenConvolutions(t *testing.T, nodes string) subject {
	return subject{t: t, source: `%x = input f32[1,3,6,6]
		%keep = input f32[1,1,6,6]
		%w1 = const f32[8,3,3,3]
		%c = conv %x, %w1 {pads=[1,1,1,1]}
		` + nodes + `
		%w2 = const f32[8,8,3,3]
		%y = conv %z, %w2 {pads=[1,1,1,1]}
		output %y`,
		weights: rules{"w1": times(0.3)},
		inputs:  rules{"keep": func(i int, _ float64) float64 { return float64((i + i/6) % 2) }}}
}

const (
	kept   = "%kept = greater %keep, f32[](0.5)\n"
	pooled = "\n%z = max_pool %f {kernel=[3,3] pads=[1,1,1,1]}"
)

func TestNoFillSetsAScale(t *testing.T) {
	for name, nodes := range map[string]string{
		"pad":        "%f = pad %c, i64[8](0,0,1,1,0,0,1,1), f32[](-FILL) {mode=constant}\n%z = max_pool %f {kernel=[3,3]}",
		"where":      kept + "%f = where %kept, %c, f32[](-FILL)" + pooled,
		"added":      kept + "%m = where %kept, f32[](0), f32[](-FILL)\n%f = add %c, %m" + pooled,
		"constant":   "%f = add %c, f32[6](0,-FILL,0,0,-FILL,0)" + pooled,
		"subtracted": "%f = sub %c, f32[6](0,FILL,0,0,FILL,0)" + pooled,
		"concat":     "%e = expand f32[](-FILL), i64[4](1,8,6,1)\n%f = concat %e, %c, %e {axis=3}\n%z = max_pool %f {kernel=[1,3]}",
		"max":        "%z = max %c, f32[6](-FILL,0,-FILL,1,-FILL,-1)",
		"min":        "%z = min %c, f32[6](FILL,0,FILL,1,FILL,-1)",
		"least":      kept + "%f = where %kept, %c, f32[](FILL)\n%r = reduce %f, i64[1](3) {fn=min keep_dims=true}\n%z = sub %c, %r",
		"negated":    kept + "%p = where %kept, %c, f32[](FILL)\n%f = neg %p" + pooled,
		"sigmoid":    kept + "%f = where %kept, %c, f32[](-FILL)\n%z = sigmoid %f",
		"relu":       kept + "%f = where %kept, %c, f32[](-FILL)\n%z = relu %f",
		"scaled":     kept + "%m = where %kept, %c, f32[](-FILL)\n%f = mul %m, f32[](0.125)\n%z = softmax %f {axis=-1}",
		"switched":   "%off = sub f32[](1), %keep\n%m = mul %off, f32[](FILL)\n%f = sub %c, %m\n%z = softmax %f {axis=-1}",
	} {
		for _, fill := range []string{"1e4", "3.4e38", "Inf"} {
			if name == "switched" && fill == "Inf" {
				continue // 0 times infinity is NaN in the source
			}
			t.Run(name+"/"+fill, func(t *testing.T) {
				s := betweenConvolutions(t, strings.ReplaceAll(nodes, "FILL", fill))
				data := s.data(1)
				for precision, least := range map[string]float64{"w8a8": 24, "w8a16": 35} {
					m := s.build("qcm6490", seam.Quantization{Precision: precision, Calibration: data})
					assert.Greater(t, s.sqnr(m), least, precision)
					assert.Empty(t, reportOf(t, m).Promoted, precision)
					assertSoundScales(t, m.Entries[0].Graph)
					for i, v := range m.Entries[0].Plan.Verdicts {
						assert.True(t, v.Device == plan.HTP, "%s, %s: %s", precision, m.Entries[0].Graph.Nodes[i].Label(), v.Reason)
					}
				}
			})
		}
	}
}

func TestAFillThatCalibrationNeverChoseStillLoses(t *testing.T) {
	for _, nodes := range []string{
		kept + "%f = where %kept, %c, f32[](-1e9)" + pooled,
		"%off = sub f32[](1), %keep\n%m = mul %off, f32[](-1e9)\n%f = add %c, %m" + pooled,
	} {
		s := betweenConvolutions(t, nodes)
		checkered := s.inputs["keep"]
		s.inputs["keep"] = always(1)
		m := s.calibrated("qcm6490", "w8a16")
		s.inputs["keep"] = checkered
		assert.Greater(t, s.sqnr(m), 35.0, nodes)
	}
}

func TestAFillWhoseValueIsNeededStaysInFloat(t *testing.T) {
	for name, nodes := range map[string]string{
		"chosen": "%fc = linear %x, %w\n%y = where bool[4](1,0,1,1), %fc, f32[](-FILL)",
		"added":  "%fc = linear %x, %w\n%y = add %fc, f32[4](0,-FILL,0,0)",
		"bias":   "%y = linear %x, %w, f32[4](0.5,-FILL,1,0)",
	} {
		for _, fill := range []string{"1e9", "Inf"} {
			s := subject{t: t, source: "%x = input f32[8,32]\n%w = const f32[4,32]\n" + strings.ReplaceAll(nodes, "FILL", fill) + "\noutput %y"}
			m := s.calibrated("qcm6490", "w8a16")
			assert.True(t, hasNote(m, "fill-in-float"), name)
			assert.Zero(t, reportOf(t, m).WorkInFloat, name)
			assert.Less(t, reportOf(t, m).Quality.SQNR, 60.0, "%s: the fill must not count as signal", name)
			want, got := s.exact(s.sample(7)), s.run(m, s.sample(7))
			for i := 1; i < len(want); i += 4 {
				assert.Equal(t, want[i], got[i], name)
				want[i], got[i] = 0, 0
			}
			var rest score.Signal
			rest.Add(want, got)
			assert.Greater(t, rest.SQNR(), 35.0, name)
		}
	}
}

func TestAGuardedSoftmaxGivesZerosForAMaskedRow(t *testing.T) {
	s := subject{t: t, source: `%x = input f32[4,32]
		%w = const f32[32,32]
		%scores = linear %x, %w
		%masked = where bool[4,1](1,0,1,1), %scores, f32[](-Inf)
		%p = softmax %masked {axis=-1}
		%void = is_nan %p
		%weights = where %void, f32[](0), %p
		%y = linear %weights, %w
		output %y`, weights: rules{"w": times(0.2)}}
	m := s.calibrated("cpu", "w8a16")
	assert.Greater(t, s.sqnr(m), 30.0)
	assert.Equal(t, make([]float32, 32), s.run(m, s.sample(7))[32:64])
}

func TestAFaintOutputOfATransposedConvolutionKeepsItsSteps(t *testing.T) {
	for name, c := range map[string]struct {
		weight, attributes string
		faint              func(i int) bool // for the weights of output 1
	}{
		"one group":      {"[4,4,3,3]", "", func(i int) bool { return i/9%4 == 1 }},
		"output padding": {"[4,4,3,3]", "output_padding=[2,2]", func(i int) bool { return i/9%4 == 1 }},
		"dilated":        {"[4,4,3,3]", "dilations=[2,2]", func(i int) bool { return i/9%4 == 1 }},
		"two groups":     {"[4,2,3,3]", "groups=2", func(i int) bool { return i < 36 && i/9%2 == 1 }},
		"depthwise":      {"[4,1,3,3]", "groups=4", func(i int) bool { return i/9 == 1 }},
	} {
		for _, target := range []string{"cpu", "qcm6490", "sm8650"} {
			s := subject{t: t, source: "%x = input f32[1,4,6,6]\n%w = const f32" + c.weight +
				"\n%y = conv_transpose %x, %w, f32[4](0.1,0.001,0,-0.2) {strides=[3,3] " + c.attributes + "}\noutput %y",
				weights: rules{"w": func(i int, x float64) float64 { return x * map[bool]float64{true: 0.01, false: 1}[c.faint(i)] }}}
			m := s.calibrated(target, "w8a16")
			want, got := s.exact(s.sample(7)), s.run(m, s.sample(7))
			var faint score.Signal
			faint.Add(want[len(want)/4:len(want)/2], got[len(want)/4:])
			assert.Greater(t, faint.SQNR(), 35.0, "%s on %s", name, target)
			assert.Zero(t, reportOf(t, m).WorkInFloat)
			if target == "sm8650" || (target == "qcm6490" && name != "output padding") {
				require.Len(t, m.Entries[0].Plan.Regions, 1, "%s on %s", name, target)
				assert.Equal(t, plan.HTP, m.Entries[0].Plan.Regions[0].Device, "%s on %s", name, target)
			}
		}
	}
}

func eachScale(t *testing.T, g *ir.Graph, visit func(*ir.Value, float64)) {
	count := 0
	for _, n := range g.Nodes {
		for _, v := range slices.Concat(n.In, n.Out) {
			if v == nil || v.Quant == nil {
				continue
			}
			scales, err := v.Quant.Scale.Load()
			require.NoError(t, err)
			for _, scale := range scales.Floats() {
				count++
				visit(v, scale)
			}
		}
	}
	assert.Positive(t, count)
}

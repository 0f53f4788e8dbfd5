package tests

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/internal/tools/verify"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/score"
	"github.com/seam/seam/passes/quantize"
)

type rules = map[string]func(i int, x float64) float64

func always(value float64) func(int, float64) float64 {
	return func(int, float64) float64 { return value }
}

func TestMasksKeepTheirMeaning(t *testing.T) {
	// Calibration masks nothing. The test masks the end of row 0, and all of row 1.
	visible := func(i int, _ float64) float64 { return map[bool]float64{true: 1}[i < 5 || i >= 16] }
	for name, source := range map[string]string{
		"added": `%scores = input f32[4,8]
			%mask = input f32[4,8]
			%hidden = sub f32[](1), %mask
			%bias = mul %hidden, f32[](-3.4e38)
			%sum = add %scores, %bias
			%y = softmax %sum {axis=-1}
			output %y`,
		"chosen": `%scores = input f32[4,8]
			%mask = input bool[4,8]
			%sum = where %mask, %scores, f32[](-Inf)
			%y = softmax %sum {axis=-1}
			output %y`,
	} {
		t.Run(name, func(t *testing.T) {
			eachStatic(t, func(t *testing.T, target, precision string) {
				s := subject{t: t, source: source, inputs: rules{"mask": always(1)}}
				m := s.calibrated(target, precision)
				assert.True(t, hasNote(m, "mask-constant"))
				assertSoundScales(t, m.Entries[0].Graph)
				s.inputs["mask"] = visible
				want, got := s.exact(s.sample(7)), s.run(m, s.sample(7))
				copy(want[8:16], slices.Repeat([]float32{1.0 / 8}, 8)) // float gives this, or NaN
				assert.InDeltaSlice(t, want, got, 2e-3)
				assert.InDeltaSlice(t, []float32{0, 0, 0}, got[5:8], 1e-6)
			})
		})
	}
}

func TestAMaskThatIsAnInput(t *testing.T) {
	eachStatic(t, func(t *testing.T, target, precision string) {
		s := subject{t: t, source: `%scores = input f32[4,8]
			%bias = input f32[4,8]
			%sum = add %scores, %bias
			%y = softmax %sum {axis=-1}
			output %y`,
			inputs: rules{"bias": func(i int, _ float64) float64 { return map[bool]float64{true: math.Inf(-1)}[i%8 > 5] }}}
		assert.Greater(t, s.sqnr(s.calibrated(target, precision)), 50.0)
	})
}

func assertSoundScales(t *testing.T, g *ir.Graph) {
	eachScale(t, g, func(v *ir.Value, scale float64) {
		assert.True(t, scale > 0 && scale < 10, "%s has the scale %v", v.Label(), scale)
	})
}

func TestRMSNormDoesNotOverflowInFP16(t *testing.T) {
	for name, norm := range map[string]string{
		"one op": `%y = rms_norm %x {axis=-1 eps=1e-5}`,
		"spelt out": `%square = pow %x, f32[](2)
			%mean = reduce %square, i64[1](-1) {fn=mean keep_dims=true}
			%safe = add %mean, f32[](1e-5)
			%root = sqrt %safe
			%y = div %x, %root`,
	} {
		s := subject{t: t, source: "%x = input f32[2,64]\n" + norm + "\noutput %y",
			inputs: rules{"x": func(i int, x float64) float64 { return map[bool]float64{true: 8000, false: x}[i == 3] }}}
		assert.Greater(t, s.sqnr(s.build("sm8650", seam.Quantization{})), 55.0, name)
	}
}

func TestFP16OverflowIsNamedAndRepaired(t *testing.T) {
	s := subject{t: t, source: `%a = input f32[2,16]
		%b = input f32[2,16]
		%sum = add %a, %b
		%y = rms_norm %sum {axis=-1 eps=1e-5}
		output %y`,
		inputs: rules{"a": func(_ int, x float64) float64 { return 60000 - 1000*math.Abs(x) }, "b": always(30000)}}
	drift := verifyOn(t, s.build("sm8650", seam.Quantization{}), s.float(), s.data(2)).FirstDrift
	require.NotNil(t, drift)
	assert.Equal(t, verify.Overflow, drift.Cause)
	assert.Equal(t, "sum", drift.Tensor)

	repaired := s.calibrated("sm8650", "keep")
	assert.True(t, hasNote(repaired, "fp16-overflow"))
	assert.Greater(t, s.sqnr(repaired), 100.0)
	assert.Nil(t, verifyOn(t, repaired, s.float(), s.data(2)).FirstDrift)
}

func detector(t *testing.T) subject {
	return subject{t: t, source: `%x = input f32[32,8]
		%box_weight = const f32[4,8]
		%score_weight = const f32[4,8]
		%raw = linear %x, %box_weight
		%unit = sigmoid %raw
		%boxes = mul %unit, f32[](640)
		%logits = linear %x, %score_weight
		%scores = sigmoid %logits
		%y = concat %boxes, %scores {axis=1}
		output %y`, weights: rules{"score_weight": times(0.3)}}
}

func TestScoresSurviveBesideBoxes(t *testing.T) {
	eachStatic(t, func(t *testing.T, target, precision string) {
		s := detector(t)
		want, got := s.exact(s.sample(7)), s.run(s.calibrated(target, precision), s.sample(7))
		var scores score.Signal
		for at := 4; at < len(want); at += 8 {
			scores.Add(want[at:at+4], got[at:])
		}
		assert.Greater(t, scores.SQNR(), 35.0)
	})
}

func TestVerifyMeasuresEachOperandOfAConcat(t *testing.T) {
	s := detector(t)
	m := s.calibrated("cpu", "w8a8")
	// Undo the repair: round the result to one range of 8 bits.
	g := m.Entries[0].Graph
	concat := g.Nodes[slices.IndexFunc(g.Nodes, func(n *ir.Node) bool { return n.Op.Name() == "concat" })]
	back := &ir.Node{Op: op.Convert{}, In: concat.Out}
	back.Out = []*ir.Value{{Type: concat.Out[0].Type, Def: back}}
	concat.Out[0].DType, concat.Out[0].Quant = ir.U8, ir.PerTensor(640.0/255, 0)
	g.Nodes, g.Outputs[0].Value, m.Entries[0].Plan = append(g.Nodes, back), back.Out[0], nil

	result := verifyOn(t, m, s.float(), s.data(2))
	assert.Greater(t, result.Outputs[0].Cosine, 0.999)
	require.NotNil(t, result.FirstDrift)
	assert.Equal(t, verify.SmallOperand, result.FirstDrift.Cause)
	assert.Equal(t, "y", result.FirstDrift.Name)
}

func outlierChannel(t *testing.T) subject {
	return subject{t: t, source: `%x = input f32[8,32]
		%w = const f32[10,32]
		%y = linear %x, %w
		output %y`,
		inputs:  rules{"x": func(i int, x float64) float64 { return map[bool]float64{true: 1000 + x, false: x}[i%32 == 5] }},
		weights: rules{"w": func(i int, x float64) float64 { return map[bool]float64{true: x / 1000, false: x}[i%32 == 5] }}}
}

func TestAnOutlierChannelIsSmoothed(t *testing.T) {
	eachStatic(t, func(t *testing.T, target, precision string) {
		s := outlierChannel(t)
		m := s.calibrated(target, precision)
		assert.Greater(t, s.sqnr(m), 25.0)
		if precision == "w8a16" {
			want, got := s.exact(s.sample(7)), s.run(m, s.sample(7))
			for at := 0; at < len(want); at += 10 {
				assert.Equal(t, score.Argmax(want[at:at+10]), score.Argmax(got[at:at+10]))
			}
		}
	})
}

func TestAnOutlierChannelIsShadowedOnTheCPU(t *testing.T) {
	s := outlierChannel(t)
	s.source = strings.NewReplacer("[8,32]", "[8,128]", "[10,32]", "[10,128]").Replace(s.source)
	for _, hot := range []rules{s.inputs, s.weights} {
		for name, rule := range hot {
			hot[name] = func(i int, x float64) float64 { return rule(min(i%128, 31), x) }
		}
	}
	q := seam.Quantization{Precision: "w8a8-shadow", Calibration: s.data(1)}
	o := s.options("sm8650", q)
	o.Placement.Max = false
	m, err := seam.Build(t.Context(), s.model(), o)
	require.NoError(t, err)
	side := slices.IndexFunc(m.Entries[0].Graph.Nodes, quantize.IsShadow)
	require.NotEqual(t, -1, side)
	assert.Equal(t, "placement.shadow", m.Entries[0].Plan.Verdicts[side].Rule)
	assert.Greater(t, s.sqnr(m), 25.0)

	q.Without, q.AcceptLoss = []string{"shadow"}, true
	assert.Less(t, s.sqnr(s.build("sm8650", q)), 15.0)
}

func TestAttentionsValuesKeepSixteenBits(t *testing.T) {
	// One value is so large that 8 bits leave the others a step or two, and no query attends to it.
	s := subject{t: t, source: `%scores = input f32[2,8,8]
		%values = input f32[2,8,16]
		%weights = softmax %scores {axis=-1}
		%y = matmul %weights, %values
		output %y`,
		inputs: rules{
			"scores": func(i int, x float64) float64 { return x - map[bool]float64{true: 20}[i%8 == 0] },
			"values": func(i int, x float64) float64 { return x + map[bool]float64{true: 100}[i == 0] },
		}}
	for _, target := range []string{"cpu", "qcm6490"} {
		assert.Greater(t, s.sqnr(s.calibrated(target, "w8a16")), 35.0, target)
	}
}

func TestAProductKeepsSixteenBitsOfEachOperand(t *testing.T) {
	for _, shapes := range [][2]string{{"[2,8,4]", "[2,4,32]"}, {"[2,8,32]", "[2,32,4]"}} {
		s := subject{t: t, source: "%a = input f32" + shapes[0] + "\n%b = input f32" + shapes[1] + "\n%y = matmul %a, %b\noutput %y"}
		assert.Greater(t, s.sqnr(s.calibrated("qcm6490", "w8a16")), 55.0, shapes)
	}
}

func TestAnOutlierChannelThatIsLeftIsFlagged(t *testing.T) {
	s := outlierChannel(t)
	m := s.build("cpu", seam.Quantization{Precision: "w8a8", Calibration: s.data(1), Without: []string{"all"}, AcceptLoss: true})
	assert.True(t, hasNote(m, "outliers"))
	drift := verifyOn(t, m, s.float(), s.data(2)).FirstDrift
	require.NotNil(t, drift)
	assert.Equal(t, verify.Outlier, drift.Cause)
	assert.Contains(t, drift.Detail, "channel 5 ")
}

func TestDegenerateRowsAndRanges(t *testing.T) {
	for _, precision := range []string{"w8a8", "w8a16", "w4a16"} {
		// Row 0 is zeros, row 1 is tiny beside its bias, and the second layer never fires.
		s := subject{t: t, source: `%x = input f32[4,32]
			%w = const f32[3,32]
			%y = linear %x, %w, f32[3](0,5,0)
			%v = const f32[3,32]
			%low = linear %x, %v, f32[3](-100,-100,-100)
			%dead = relu %low
			%z = add %y, %dead
			output %z`,
			weights: rules{"w": func(i int, x float64) float64 { return x * []float64{0, 1e-6, 0.2}[i/32] }}}
		m := s.calibrated("cpu", precision)
		assertSoundScales(t, m.Entries[0].Graph)
		got := s.run(m, s.sample(7))
		for at := 0; at < len(got); at += 3 {
			assert.Zero(t, got[at], precision)
			assert.InDelta(t, 5, got[at+1], 0.06, precision)
		}
	}
}

func TestANaNSampleIsNamed(t *testing.T) {
	s := outlierChannel(t)
	seen := 0
	s.inputs["x"] = func(_ int, x float64) float64 {
		if seen++; seen == 3*8*32+10 {
			return math.NaN()
		}
		return x
	}
	_, err := seam.Build(t.Context(), s.model(), s.options("cpu", seam.Quantization{Precision: "w8a8", Calibration: s.data(1)}))
	assert.ErrorContains(t, err, `03.npz: input "x": element 9 is NaN`)
}

func TestASampleThatMakesNaNIsNamed(t *testing.T) {
	s := subject{t: t, source: "%x = input f32[4]\n%y = sqrt %x\noutput %y"}
	_, err := seam.Build(t.Context(), s.model(), s.options("cpu", seam.Quantization{Precision: "w8a8", Calibration: s.data(1)}))
	assert.ErrorContains(t, err, `.npz: the float model gives NaN in "y"`)
}

func TestARowBiasAndSoftmaxRange(t *testing.T) {
	eachStatic(t, func(t *testing.T, target, precision string) {
		s := subject{t: t, source: `%x = input f32[4,16]
			%w = const f32[16,6]
			%b = const f32[1,6]
			%product = matmul %x, %w
			%logits = add %product, %b
			%y = softmax %logits {axis=-1}
			output %y`, weights: rules{"w": times(0.1)}}
		m := s.calibrated(target, precision)
		assert.Greater(t, s.sqnr(m), 35.0)
		var checked []string
		for _, n := range m.Entries[0].Graph.Nodes {
			switch n.Op.(type) {
			case op.Linear:
				assert.Equal(t, []ir.DType{ir.I8, ir.I32}, []ir.DType{n.In[1].DType, n.In[2].DType})
			case op.Softmax:
				scale, zero, _ := n.Out[0].Quant.Scalar()
				_, top := n.Out[0].DType.Range()
				assert.InDeltaSlice(t, []float64{0, 1}, []float64{float64(zero), float64(scale) * top}, 1e-6)
			default:
				continue
			}
			checked = append(checked, n.Op.Name())
		}
		assert.Equal(t, []string{"linear", "softmax"}, checked)
	})
}

package legalize

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/frontend"
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// requireDecomposed legalizes g, and checks that all of it is then supported and that its results are the same.
func requireDecomposed(t *testing.T, g *ir.Graph) {
	supports := supportsOn(t, "sm8650")
	inputs, want := inputsFor(g)
	require.NotNil(t, want)
	offload(t, g, supports)
	for _, n := range g.Nodes {
		assert.True(t, supports(n), n.Op.Name())
	}
	irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 1e-6)
}

func TestWindowsOfRankSixAreMerged(t *testing.T) {
	for _, c := range []struct {
		split, perm string
		nodes       int
	}{
		{"1,2,4,2,4,4", "0,1,3,2,4,5", 3},
		{"2,2,2,2,4,4", "5,3,1,4,2,0", 11}, // no two axes move together
	} {
		g := irtest.Parse(t, fmt.Sprintf(`%%x = input f32[1,8,8,4]
%%s = reshape %%x, i64[6](%s)
%%t = transpose %%s {perm=[%s]}
%%y = reshape %%t, i64[3](4,16,4)
output %%y`, c.split, c.perm))
		requireDecomposed(t, g)
		assert.LessOrEqual(t, len(g.Nodes), c.nodes)
	}
}

func TestAnInputOfRankSixLeavesOnlyItsReshapeOnTheCPU(t *testing.T) {
	g, supports := irtest.Parse(t, "%x = input f32[2,2,2,2,2,2]\n%y = tanh %x\noutput %y"), supportsOn(t, "sm8650")
	offload(t, g, supports)
	require.Len(t, g.Nodes, 3)
	assert.Equal(t, []bool{false, true, false}, []bool{supports(g.Nodes[0]), supports(g.Nodes[1]), supports(g.Nodes[2])})
}

func TestOnlyOneReshapeReadsAnInputOfRankSix(t *testing.T) {
	g := irtest.Parse(t, `%x = input f32[2,2,2,2,2,3]
%a = tanh %x
%b = mul %x, f32[3](1,2,3)
%y = add %a, %b
output %y`)
	inputs, want := inputsFor(g)
	offload(t, g, supportsOn(t, "sm8650"))
	assert.Len(t, g.Users()[g.Inputs[0]], 1)
	irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 1e-6)
}

func TestRemainderIsExactAtEveryRatio(t *testing.T) {
	dividends := []float64{65472, -60000, 7.5, -7.5, 0.25, 0, 2047, 3}
	divisors := []float64{0x1p-13 * 3, 7, 2.5, -2, 3, 1, 2048, 3}
	g := irtest.Parse(t, "%x = input f32[8]\n%d = input f32[8]\n%y = fmod %x, %d\noutput %y")
	_, whole := offload(t, g, supportsOn(t, "sm8650"))
	require.True(t, whole)
	got := irtest.Run(t, g, []*ir.Tensor{ir.FromFloats(ir.F32, dividends, 8), ir.FromFloats(ir.F32, divisors, 8)})[0].Floats()
	for i, x := range dividends {
		assert.InDelta(t, math.Mod(x, divisors[i]), got[i], 0, x)
	}
}

func TestCubicSamplesAreSumsOfNearestOnes(t *testing.T) {
	for _, padding := range []string{"zeros", "border", "reflection"} {
		for _, aligned := range []bool{false, true} {
			g := irtest.Parse(t, fmt.Sprintf(`%%x = input f32[2,3,4,5]
%%g = input f32[2,6,7,2]
%%y = grid_sample %%x, %%g {mode=cubic padding=%s align_corners=%v}
output %%y`, padding, aligned))
			inputs := irtest.Inputs(g, 1) // some points lie outside the image
			want := irtest.Run(t, g, inputs)
			_, whole := offload(t, g, supportsOn(t, "sm8650"))
			require.True(t, whole)
			irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 1e-5)
		}
	}
}

func TestIntegersAndBoolsKeepTheirOutwardTypes(t *testing.T) {
	for _, source := range []string{
		"%x = input bool[4,3]\n%i = input i64[2]\n%y = gather %x, %i {axis=1}",
		"%x = input bool[4,3]\n%i = input i64[2,2]\n%y = gather_nd %x, %i",
		"%x = input i64[4,3]\n%y = reshape %x, i64[1](12)",
		"%x = input i64[4,3]\n%y = transpose %x",
		"%x = input i64[4,3]\n%y = mod %x, i64[3](3,-2,4)",
		"%x = input i32[4,3]\n%y = div %x, i32[](2)",
		"%x = input i64[4,3]\n%y = cast %x {to=bool}",
		"%x = input f32[4,3]\n%s = mul %x, f32[](9)\n%y = cast %s {to=i64}",
	} {
		t.Run(source, func(t *testing.T) { requireDecomposed(t, irtest.Parse(t, source+"\noutput %y")) })
	}
}

func TestResizeWithAnInexactTieIsNotRewritten(t *testing.T) {
	// From 5 to 7 elements at a scale of 1.5, the first stands at 1/6 + 1/3 - 1/2.
	for length, rewritten := range map[int]bool{4: true, 5: false} {
		var b ir.Builder
		resize := op.Resize{Mode: op.InterpolateNearest, Coordinates: "half_pixel_symmetric", Rounding: "ceil", Aspect: "stretch"}
		scales := ir.Const(ir.FromFloats(ir.F32, []float64{1, 1, 1.5}, 3))
		y := b.Emit(resize, b.Input("x", ir.TypeOf(ir.F32, 1, 1, length)), nil, scales)
		assert.Equal(t, rewritten, Parts(y.Def, supportsOn(t, "sm8650")) != nil, length)
	}
}

func TestShapesThatFaultTheHTPAreRewritten(t *testing.T) {
	for source, want := range map[string]string{
		"%x = input f32[8,4]\n%w = const f32[6,4]\n%p = linear %x, %w\n%y = reshape %p, i64[5](2,1,2,2,6)":    "max",
		"%x = input f32[1,2,4,4]\n%y = max_pool %x {kernel=[2,2] strides=[2,2] pads=[1,1,1,1]}":               "gather",
		"%x = input f32[1,1,9]\n%w = const f32[1,1,3]\n%c = const f32[1]\n%y = conv %x, %w, %c {strides=[3]}": "slice",
		"%x = input f32[1,2,3,3]\n%w = const f32[2,2,1,1]\n%y = conv %x, %w {act.fn=silu}":                    "clip",
		"%x = input f32[1,4,3,3]\n%g = const f32[4]\n%y = group_norm %x, %g, %g {groups=2 eps=1e-05}":         "layer_norm",
	} {
		g := irtest.Parse(t, source+"\noutput %y")
		requireDecomposed(t, g)
		assert.True(t, slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool { return n.Op.Name() == want }), source)
	}
}

func batchNormWithScale(t *testing.T, asInput bool) *ir.Graph {
	vector := func(name string) *onnxwire.Tensor { return onnxwire.FloatTensor(name, []int64{2}, 0.5, 2) }
	graph := &onnxwire.Graph{
		Inputs:       []*onnxwire.ValueInfo{onnxwire.TensorInfo("x", onnxwire.Float, 1, 2, 3, 3)},
		Outputs:      []*onnxwire.ValueInfo{onnxwire.TensorInfo("y", onnxwire.Float, 1, 2, 3, 3)},
		Initializers: []*onnxwire.Tensor{vector("c"), vector("gain")},
		Nodes: []*onnxwire.Node{
			{Op: "Identity", Inputs: []string{"gain"}, Outputs: []string{"scale"}},
			{Op: "BatchNormalization", Inputs: []string{"x", "scale", "c", "c", "c"}, Outputs: []string{"y"}},
		},
	}
	if asInput {
		graph.Inputs, graph.Initializers = append(graph.Inputs, onnxwire.TensorInfo("gain", onnxwire.Float, 2)), graph.Initializers[:1]
	}
	data, err := onnxwire.Encode(&onnxwire.Model{IRVersion: 10, Opsets: []onnxwire.Opset{{Version: 21}}, Graph: graph})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "norm.onnx")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	m, err := frontend.Import(t.Context(), path, frontend.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m.Entries[0].Graph
}

func TestBatchNormScaleMayBeAnInputOrAnIdentity(t *testing.T) {
	supports := supportsOn(t, "sm8650")
	folded := batchNormWithScale(t, false)
	require.Len(t, folded.Nodes, 1)
	assert.True(t, supports(folded.Nodes[0]))

	open := batchNormWithScale(t, true)
	assert.False(t, supports(open.Nodes[len(open.Nodes)-1]))
	requireDecomposed(t, open)
}

func TestManyShortRowsOfIntegersAreLookedUpByElement(t *testing.T) {
	g := irtest.Parse(t, "%x = input i32[9,2,2]\n%i = input i64[5,8]\n%y = gather %x, %i\noutput %y")
	requireDecomposed(t, g)
	at := slices.IndexFunc(g.Nodes, func(n *ir.Node) bool { return n.Op == op.Gather{} })
	assert.Equal(t, []int{36}, sizes(g.Nodes[at].In[0]))
}

func TestAKernelOutgrowsItsPadding(t *testing.T) {
	g := irtest.Parse(t, `%x = input f32[1,3,6,9]
%w = const f32[4,3,1,5]
%y = conv %x, %w {pads=[2,1,1,1]}
output %y`)
	requireDecomposed(t, g)
	assert.Equal(t, "f32[4,3,5,5]", g.Nodes[0].In[1].String())
}

func TestAPaddedKernelOfItsInputsSizeIsWidened(t *testing.T) {
	g := irtest.Parse(t, `%x = input f32[1,3,3,3]
%w = const f32[4,3,3,3]
%y = conv %x, %w {pads=[1,1,0,0] strides=[2,2]}
output %y`)
	requireDecomposed(t, g)
	assert.Equal(t, "f32[4,3,3,5]", g.Nodes[0].In[1].String())
}

func TestAQuantizedDepthwiseKernelOfOneElementIsWidened(t *testing.T) {
	g := irtest.Parse(t, `%x = input f32[1,3,4,5]
%w = const u8[3,1,1,1]{scale=0.01 zero=120}
%q = convert %x : u8[1,3,4,5]{scale=0.02 zero=128}
%c = conv %q, %w {groups=3 strides=[2,2]} : u8[1,3,2,3]{scale=0.02 zero=128}
%y = convert %c
output %y`)
	requireDecomposed(t, g)
	assert.Equal(t, "u8[3,1,1,3]{scale=0.01 zero=120}", g.Nodes[1].In[1].String())
}

func TestAnEdgePadOfRankSixIsDoneAxisByAxis(t *testing.T) {
	g := irtest.Parse(t, "%x = input f32[1,2,2,2,3,3]\n%y = pad %x, i64[12](0,1,0,2,0,1,0,1,2,0,0,2) {mode=edge}\noutput %y")
	inputs, want := inputsFor(g)
	_, whole := offload(t, g, supportsOn(t, "sm8650"))
	assert.True(t, whole)
	irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 0)
}

func TestA16BitTanhOf16RowsIsComputedOnAVector(t *testing.T) {
	g := irtest.Parse(t, `%x = input f32[1,16,3]
%q = convert %x : u16[1,16,3]{scale=0.0002 zero=32768}
%h = tanh %q : u16[1,16,3]{scale=0.000030517578125 zero=32768}
%y = convert %h
output %y`)
	requireDecomposed(t, g)
	at := slices.IndexFunc(g.Nodes, func(n *ir.Node) bool { return n.Op == op.Tanh })
	assert.Equal(t, []int{48}, sizes(g.Nodes[at].In[0]))
}

func TestAQuantizedProductIsFencedFromItsReshapeToRankFive(t *testing.T) {
	g := irtest.Parse(t, `%x = input f32[8,4]
%w = const u8[6,4]{scale=0.01 zero=120}
%q = convert %x : u8[8,4]{scale=0.02 zero=128}
%p = linear %q, %w : u8[8,6]{scale=0.02 zero=128}
%r = reshape %p, i64[5](2,1,2,2,6) : u8[2,1,2,2,6]{scale=0.02 zero=128}
%y = convert %r
output %y`)
	requireDecomposed(t, g)
	assert.True(t, slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool { return n.Op == op.Mul && n.Out[0].DType == ir.U8 }))
}

func TestAPadIsMergedOnlyIntoAPoolThatItMakesHazardous(t *testing.T) {
	for pool, stays := range map[string]bool{"kernel=[3,3]": true, "kernel=[2,2] strides=[2,2]": false} {
		g := irtest.Parse(t, "%x = input f32[1,3,8,8]\n%p = pad %x, i64[8](0,0,1,1,0,0,1,1) {mode=constant}\n%y = average_pool %p {"+pool+"}\noutput %y")
		requireDecomposed(t, g)
		assert.Equal(t, stays, slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool { return n.Op.Name() == "average_pool" }), pool)
	}
}

func TestAProductOfDequantizedBytesGetsFloatWeights(t *testing.T) {
	g := irtest.Parse(t, `%x = input u8[1,8]
%real = dequantize_linear %x, f32[](0.02), u8[](128) {to=f32 axis=1}
%w = const i16[8,8]{scale=0.0001 zero=0}
%b = const f32[8]
%y = linear %real, %w, %b
output %y`)
	requireDecomposed(t, g)
	assert.Equal(t, "f32[8,8]", g.Nodes[len(g.Nodes)-1].In[1].String())
}

// Which of these fail as they are written is the emulator's answer.
func TestTheRuntimesTransposesAreKeptOffByteAndInt64Results(t *testing.T) {
	const pool = "%p = max_pool %x {kernel=[2,2]}\n"
	for body, fenced := range map[string]bool{
		pool + "%a = abs %p\n%y = cast %a {to=u8}":                        true,
		pool + "%y = arg_max %p {axis=1 keep_dims=true}":                  true,
		pool + "%y = arg_max %p {axis=3}":                                 true,
		"%t = transpose %x {perm=[0,2,3,1]}\n%y = arg_max %t {axis=1}":    true,
		pool + "%y = arg_max %p {axis=1}":                                 false,
		pool + "%y = cast %p {to=i32}":                                    false,
		pool + "%t = transpose %p {perm=[0,2,3,1]}\n%y = cast %t {to=u8}": false,
		"%t = transpose %x {perm=[3,2,1,0]}\n%y = cast %t {to=u8}":        false,
	} {
		g := irtest.Parse(t, "%x = input f32[1,4,6,8]\n"+body+"\noutput %y")
		requireDecomposed(t, g)
		assert.Equal(t, fenced, op.KeepsBytes(g.Outputs[0].Value.Def.Op), body)
	}
}

func TestATransposedSquareIsNotFlattenedDirectly(t *testing.T) {
	g := irtest.Parse(t, "%x = input f32[1,4,1,4]\n%t = transpose %x {perm=[0,2,3,1]}\n%a = abs %t\n%y = reshape %a, i64[1](16)\noutput %y")
	requireDecomposed(t, g)
	assert.Equal(t, []int{4, 4}, sizes(g.Outputs[0].Value.Def.In[0]))
}

func TestAScaledSumIsFencedOnlyIfItsRowsAreShort(t *testing.T) {
	for shape, fenced := range map[string]bool{"[8,16]": true, "[8,64]": false} {
		g := irtest.Parse(t, "%x = input f32"+shape+"\n%a = const f32"+shape+"\n%s = add %x, %a\n%y = mul %s, f32[](0.5)\noutput %y")
		requireDecomposed(t, g)
		assert.Equal(t, fenced, op.Is(g.Outputs[0].Value.Def.In[0], op.Max), shape)
	}
}

func TestNarrowLogitsGetAWiderEncoding(t *testing.T) {
	g := irtest.Parse(t, `%x = input f32[2,4]
%q = convert %x : u16[2,4]{scale=0.000002 zero=0}
%s = softmax %q {axis=1} : u16[2,4]{scale=0.0000152587890625 zero=0}
%y = convert %s
output %y`)
	inputs, want := inputsFor(g)
	offload(t, g, supportsOn(t, "sm8650"))
	scale, _, _ := g.Outputs[0].Value.Def.In[0].Def.In[0].Quant.Scalar()
	assert.InDelta(t, 0.5, 65535*scale, 1e-6)
	irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 1e-4)
}

func TestChannelsArePaddedByAConcat(t *testing.T) {
	g := irtest.Parse(t, "%x = input f32[1,8,4,4]\n%y = pad %x, i64[8](0,0,0,0,0,2,0,0) {mode=constant}\noutput %y")
	requireDecomposed(t, g)
	assert.False(t, slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool { return n.Op.Name() == "pad" }))
}

func TestAScalarFactorIsFencedFromWhatWouldFoldIt(t *testing.T) {
	for body, fenced := range map[string]bool{
		"%m = mul %x, f32[](-0.5)\n%y = softmax %m {axis=2}":          true,
		"%m = mul %x, f32[](0.5)\n%y = softmax %m {axis=2}":           false,
		"%m = mul %x, f32[](0.5)\n%y = reshape %m, i64[5](1,1,4,2,3)": true,
	} {
		g := irtest.Parse(t, "%x = input f32[1,4,6]\n"+body+"\noutput %y")
		requireDecomposed(t, g)
		assert.Equal(t, fenced, op.Is(g.Outputs[0].Value.Def.In[0], op.Max), body)
	}
}

func TestAGeluIsKeptApartFromAWideLayer(t *testing.T) {
	for _, c := range []struct {
		rows, inputs int
		apart        bool
	}{{5, 768, true}, {1032, 768, true}, {1025, 768, false}, {5, 384, false}} {
		for _, act := range []string{"gelu", "gelu_tanh"} {
			g := irtest.Parse(t, fmt.Sprintf("%%x = input f32[1,%d,%d]\n%%w = const f32[8,%[2]d]\n%%y = linear %%x, %%w {act.fn=%s}\noutput %%y", c.rows, c.inputs, act))
			parts := Parts(g.Nodes[0], supportsOn(t, "sm8750"))
			assert.Equal(t, !c.apart, supportsOn(t, "sm8750")(g.Nodes[0]), "%s, %v", act, c)
			assert.Equal(t, c.apart, slices.ContainsFunc(parts, func(n *ir.Node) bool { return n.Op == export.WholeRange }), "%s, %v", act, c)
		}
	}
}

func TestASplitIsKeptApartFromTheActivationOfASum(t *testing.T) {
	for _, activation := range []string{"sigmoid", "silu"} {
		g := irtest.Parse(t, "%x = input f32[1,64]\n%y = input f32[1,64]\n%s = add %x, %y\n%z = "+activation+
			" %s\n%a, %b = split %z {axis=1 sizes=[48,16]}\noutput %a\noutput %b")
		requireDecomposed(t, g)
		assert.Equal(t, ir.Op(export.WholeRange), g.Nodes[len(g.Nodes)-1].In[0].Def.Op, activation)
	}
}

func TestExpertsAreComputedInFull(t *testing.T) {
	for _, rows := range []int{1, 40} {
		var b ir.Builder
		x, scores := b.Input("x", ir.TypeOf(ir.F32, rows, 32)), b.Input("scores", ir.TypeOf(ir.F32, rows, 5))
		stack := func(outputs, inputs int) *ir.Value {
			return decompose.Computed(x, func(i int) float64 { return math.Sin(float64(i*i)) / 8 }, 5*outputs, inputs)
		}
		choice, routed := b.EmitN(2, op.Route{Top: 3, Normalize: rows == 1}, scores), op.RoutedLinear{Experts: 5}
		b.Output("y", b.Emit(routed, b.Emit(routed, x, stack(12, 32), choice[0]), stack(7, 12), choice[0]))
		b.Output("shares", choice[1])
		g, err := b.Graph()
		require.NoError(t, err)
		requireDecomposed(t, g)
	}
}

// requireOps legalizes the graph that ends in %y, and checks the names of its ops.
func requireOps(t *testing.T, source, want string) {
	g := irtest.Parse(t, source+"\noutput %y")
	requireDecomposed(t, g)
	var names []string
	for _, n := range g.Nodes {
		names = append(names, n.Op.Name())
	}
	assert.Equal(t, want, strings.Join(names, " "), source)
}

func TestNoPowerSeesAZeroThatItGetsWrong(t *testing.T) {
	const x = "%x = input f32[4,8]\n"
	for exponent, want := range map[string]string{"2": "mul", "3": "pow", "4": "abs pow", "-1": "div", "-2": "div mul", "-3": "div pow"} {
		requireOps(t, x+"%y = pow %x, f32[]("+exponent+")", want)
	}
	for exponent, want := range map[string]string{"0.5": "sqrt", "0.25": "abs pow", "-0.5": "sqrt div", "-0.75": "abs pow div"} {
		requireOps(t, x+"%e = sigmoid %x\n%y = pow %e, f32[]("+exponent+")", "sigmoid "+want)
	}
	requireOps(t, x+"%s = add %x, f32[](2)\n%y = pow %s, f32[](-0.5)", "add pow")
	requireOps(t, x+"%y = pow f32[](2), %x", "pow")
	for _, exponent := range []string{"%x", "f32[](0)", "f32[](-6)"} {
		g := irtest.Parse(t, x+"%y = pow %x, "+exponent+"\noutput %y")
		_, whole := offload(t, g, supportsOn(t, "sm8650"))
		assert.False(t, whole, exponent)
	}
}

func TestQuantizedOperandsThatBroadcastWronglyAreExpanded(t *testing.T) {
	for _, c := range []struct{ op, x, z, want string }{
		{"mul", "4,6,1", "4,1,6", "expand mul"},
		{"mul", "4,6,1", "4,6,6", "mul"},
		{"mul", "4,6,1", "1,1,6", "mul"},
		{"add", "4,6,1", "4,1,6", "add"},
		{"pow", "4,6,1", "4,6,6", "expand pow"},
		{"pow", "4,6,6", "4,6,1", "pow"},
	} {
		for _, kind := range []string{"u8[%s]{scale=0.01 zero=0}", "u16[%s]{scale=0.00004 zero=0}"} {
			of := func(shape string) string { return fmt.Sprintf(kind, shape) }
			requireOps(t, "%x = input "+of(c.x)+"\n%z = input "+of(c.z)+"\n%y = "+c.op+" %x, %z : "+of("4,6,6"), c.want)
		}
	}
	requireOps(t, "%x = input f32[4,6,1]\n%z = input f32[4,1,6]\n%y = mul %x, %z", "mul")
}

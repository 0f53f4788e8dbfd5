package cpu

import (
	"bytes"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/text"
)

// kernelGraph returns one of the graphs in testdata/kernels.txtar.
func kernelGraph(t *testing.T, name string) *ir.Graph {
	files := kernelFiles(t)
	return parseGraph(t, string(files[slices.IndexFunc(files, func(f txtar.File) bool { return f.Name == name })].Data))
}

func kernelFiles(t *testing.T) []txtar.File {
	archive, err := txtar.ParseFile("testdata/kernels.txtar")
	require.NoError(t, err)
	return archive.Files
}

// parseGraph makes outputs of the results that nothing uses.
func parseGraph(t *testing.T, source string) *ir.Graph {
	g, err := text.Parse(source)
	require.NoError(t, err)
	users := g.Users()
	for _, n := range g.Nodes {
		for _, v := range n.Out {
			if users[v] == nil {
				g.Outputs = append(g.Outputs, ir.Output{Name: v.Name, Value: v})
			}
		}
	}
	return g
}

// randomInputs makes each named axis shorter than its bound by the given length.
func randomInputs(g *ir.Graph, shorter int) (inputs []*ir.Tensor) {
	r := rand.New(rand.NewPCG(uint64(shorter), 5))
	for _, v := range g.Inputs {
		sizes, _ := v.Shape.Bounds()
		for axis, d := range v.Shape {
			if !d.Known() {
				sizes[axis] -= shorter
			}
		}
		low, high := -2.0, 2.0
		if v.DType.IsInteger() && v.DType.Size() <= 2 {
			low, high = v.DType.Range()
		}
		numbers := make([]float64, ir.Count(sizes))
		for i := range numbers {
			numbers[i] = low + r.Float64()*(high-low)
		}
		inputs = append(inputs, ir.FromFloats(v.DType, numbers, sizes...))
		inputs[len(inputs)-1].Quant = v.Quant
	}
	return inputs
}

// trace holds every value of one run of the plain evaluation.
type trace map[*ir.Value]*ir.Tensor

func traceOf(t *testing.T, g *ir.Graph, inputs []*ir.Tensor) (trace, []*ir.Tensor) {
	values := trace{}
	for i, v := range g.Inputs {
		values[v] = inputs[i]
	}
	outputs, err := ir.Interpreter{Observe: func(v *ir.Value, x *ir.Tensor) { values[v] = x }}.Run(t.Context(), g, inputs)
	require.NoError(t, err)
	return values, outputs
}

// requireAgreement allows floats the rounding of their type, and a quantized value one step in a few places.
func requireAgreement(t *testing.T, want, got *ir.Tensor, what string) {
	require.Equal(t, want.Shape, got.Shape, what)
	expected, largest, steps := want.Floats(), 0.0, 0
	for _, x := range expected {
		if math.Abs(x) < math.Inf(1) {
			largest = max(largest, math.Abs(x))
		}
	}
	for i, x := range got.Floats() {
		w := expected[i]
		allowed := map[ir.DType]float64{ir.F32: 1e-5 * largest, ir.F16: math.Abs(w) * 0x1p-10, ir.BF16: math.Abs(w) * 0x1p-7}[want.DType]
		switch {
		case x == w, math.IsNaN(x) && math.IsNaN(w), math.Abs(x-w) <= allowed:
		case want.Quant != nil && math.Abs(x-w) == 1 && steps <= len(expected)/8:
			steps++
		default:
			t.Fatalf("%s: element %d is %v, want %v", what, i, x, w)
		}
	}
}

// requireKernel runs a node's kernel on the operands of each trace, into poisoned and guarded memory.
func requireKernel(t *testing.T, b *Backend, n *ir.Node, traces []trace) {
	const margin = 64
	what := fmt.Sprintf("%v %s %s", b.level, n.Op.Name(), n.Out[0].Name)
	kernel, err := b.Kernel(n)
	require.NoError(t, err, what)
	if kernel == nil && op.KeepsBytes(n.Op) {
		return // the engine aliases it
	}
	require.NotNil(t, kernel, what)
	for _, values := range traces {
		in, out, memory := make([]*ir.Tensor, len(n.In)), make([]*ir.Tensor, len(n.Out)), make([][]byte, len(n.Out))
		for i, v := range n.In {
			if in[i] = values[v]; v.IsConst() {
				in[i], err = b.Load(v.Const)
				require.NoError(t, err)
			}
		}
		for i, v := range n.Out {
			size := len(values[v].Data)
			memory[i] = bytes.Repeat([]byte{0xfb}, size+2*margin)
			out[i] = &ir.Tensor{DType: v.DType, Quant: v.Quant, Shape: values[v].Shape, Data: memory[i][margin : margin+size : margin+size]}
		}
		require.NoError(t, kernel(out, in), what)
		for i, v := range n.Out {
			requireAgreement(t, values[v], out[i], what)
			require.Equal(t, bytes.Repeat([]byte{0xfb}, 2*margin), slices.Concat(memory[i][:margin], memory[i][len(memory[i])-margin:]), what)
		}
		// The runtime's own allocations count too, so any are checked over more calls.
		if again := func() { _ = kernel(out, in) }; b.Threads() == 1 && testing.AllocsPerRun(1, again) > 0 {
			require.Zero(t, testing.AllocsPerRun(20, again), what)
		}
	}
}

// requireKernels checks Optimize, and each node's kernel before and after it, at every level.
func requireKernels(t *testing.T, g *ir.Graph) {
	optimized := Optimize(g)
	require.NoError(t, ir.Verify(optimized))
	var before, after []trace
	for shorter := range 2 {
		inputs := randomInputs(g, shorter)
		plain, want := traceOf(t, g, inputs)
		fused, got := traceOf(t, optimized, inputs)
		for i := range want {
			requireAgreement(t, want[i], got[i], "optimized "+g.Outputs[i].Name)
		}
		before, after = append(before, plain), append(after, fused)
	}
	for _, level := range isa.Available() {
		several, one := newBackend(level, 3), newBackend(level, 1)
		for _, n := range g.Nodes {
			requireKernel(t, several, n, before)
		}
		for _, n := range optimized.Nodes {
			requireKernel(t, one, n, after)
		}
		several.Close()
		one.Close()
	}
}

func TestKernelsAgreeWithThePlainEvaluation(t *testing.T) {
	for _, file := range kernelFiles(t) {
		t.Run(file.Name, func(t *testing.T) { requireKernels(t, parseGraph(t, string(file.Data))) })
	}
}

var windowCases = flag.Int("windows", 60, "how many random convolutions and poolings to try")

// randomWindow returns a graph of one node that slides a window, or nil if the window does not fit.
func randomWindow(r *rand.Rand) *ir.Graph {
	axes := 1 + r.IntN(2)
	list := func(n, least, most int) (out []int) {
		for range n {
			out = append(out, least+r.IntN(1+r.IntN(most-least+1)))
		}
		return out
	}
	w := op.Window{Strides: list(axes, 1, 4), Dilations: list(axes, 1, 3), Pads: list(2*axes, 0, 5)}
	kernel, groups, channels, filters := list(axes, 1, 7), 1+r.IntN(3), 1+r.IntN(6), 1+r.IntN(9)
	kind := r.IntN(5)
	if kind == 0 {
		groups, channels, filters = 2+r.IntN(20), 1, 1
	}
	var b ir.Builder
	x := b.Input("x", ir.TypeOf(ir.F32, append([]int{1 + r.IntN(2), groups * channels}, list(axes, 1, 24)...)...))
	weight := func(sizes ...int) *ir.Value {
		return ir.Const(randomInputs(&ir.Graph{Inputs: []*ir.Value{{Type: ir.TypeOf(ir.F32, append(sizes, kernel...)...)}}}, 0)[0])
	}
	switch kind {
	case 0, 1:
		b.Output("y", b.Emit(op.Conv{Window: w, Groups: groups}, x, weight(groups*filters, channels)))
	case 2:
		b.Output("y", b.Emit(op.ConvTranspose{Window: w, Groups: groups}, x, weight(groups*channels, filters)))
	case 3:
		b.Output("y", b.Emit(op.MaxPool{Window: w, Kernel: kernel, Ceil: r.IntN(2) == 0}, x))
	default:
		b.Output("y", b.Emit(op.AveragePool{Window: w, Kernel: kernel, Ceil: r.IntN(2) == 0, CountPads: r.IntN(2) == 0}, x))
	}
	g, _ := b.Graph()
	return g
}

func TestRandomWindows(t *testing.T) {
	for seed := range *windowCases {
		if g := randomWindow(rand.New(rand.NewPCG(uint64(seed), 9))); g != nil {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { requireKernels(t, g) })
		}
	}
}

func TestRoundHalf(t *testing.T) {
	var b ir.Builder
	x := b.Input("x", ir.TypeOf(ir.F32, 1000))
	b.Output("y", b.Emit(RoundHalf{}, b.Emit(op.Exp, b.Emit(op.Mul, x, ir.Const(ir.Scalar[float32](9))))))
	g, err := b.Graph()
	require.NoError(t, err)
	requireKernels(t, g)
}

func TestBlockStepsMultiplyTheirCodes(t *testing.T) {
	g := parseGraph(t, `%x = input u16[7,1056]{scale=0.0001 zero=30000}
%w = const i4[40,1056]{axis=0}
%y = linear %x, %w`)
	weight, steps := g.Nodes[0].In[1], make([]uint8, 40*66)
	for i := range steps {
		steps[i] = uint8(1 + i*7%16)
	}
	stepped := weight.Type
	stepped.Quant = &ir.Quant{Scale: weight.Quant.Scale, Block: 16, Steps: ir.NewConstant(ir.FromSlice(steps, 40, 66))}
	g.Nodes[0].In[1] = weight.Retyped(stepped)
	require.True(t, holdsCodes(g.Nodes[0].In[1].Type))
	requireKernels(t, g)
	requireKernels(t, packed(t, g, plan.CPU))
}

func TestGatherRefusesAnIndexOutsideItsAxis(t *testing.T) {
	g := parseGraph(t, "%x = input f32[3]\n%i = input i64[1]\n%y = gather %x, %i")
	b := newBackend(isa.Portable, 1)
	kernel, err := b.Kernel(g.Nodes[0])
	require.NoError(t, err)
	err = kernel([]*ir.Tensor{ir.NewTensor(ir.F32, 1)}, []*ir.Tensor{ir.NewTensor(ir.F32, 3), ir.FromInts(3)})
	require.ErrorContains(t, err, "index 3 is outside an axis of length 3")
}

func opCounts(g *ir.Graph) map[string]int {
	counts := map[string]int{}
	for _, n := range g.Nodes {
		counts[n.Op.Name()]++
	}
	return counts
}

func TestAFunctionWithAFormulaRunsAsOneChain(t *testing.T) {
	require.Equal(t, map[string]int{"elementwise": 1}, opCounts(Optimize(kernelGraph(t, "functions with a formula"))))
}

func TestEveryFusableFunctionHasAVectorKernel(t *testing.T) {
	for _, name := range op.Names() {
		if o, _ := op.ByName(name); op.Has(o, op.Fusable) {
			require.Nil(t, functionOf(o.(op.Unary)).scalar, name)
		}
	}
}

func TestOptimizeRemovesTranspositionsAndEpilogues(t *testing.T) {
	network := opCounts(Optimize(kernelGraph(t, "a network that stays channels-last")))
	require.Equal(t, 1, network["transpose"], "only the input's")
	require.Zero(t, network["add"]+network["relu"])
	require.Zero(t, opCounts(Optimize(kernelGraph(t, "linear")))["add"])
	require.Equal(t, 1, opCounts(Optimize(kernelGraph(t, "attention on projections")))["transpose"], "only the second output's")
	require.Zero(t, opCounts(Optimize(kernelGraph(t, "residuals of open shapes")))["add"])
	require.Equal(t, map[string]int{"elementwise": 2, "mul": 1}, opCounts(Optimize(kernelGraph(t, "chains"))))
}

func TestOptimizeMergesTranspositionsAndRecurrentSteps(t *testing.T) {
	require.Equal(t, 2, opCounts(Optimize(kernelGraph(t, "an image in patches")))["transpose"], "the input's, and one more")
	require.Equal(t, map[string]int{"cell": 2}, opCounts(Optimize(kernelGraph(t, "two steps of an LSTM"))))
	require.Equal(t, map[string]int{"cell": 1}, opCounts(Optimize(kernelGraph(t, "a step of a GRU"))))
	require.Equal(t, map[string]int{"cell": 1}, opCounts(Optimize(kernelGraph(t, "a GRU that resets first"))))
}

func TestACellBroadcastsOpenRows(t *testing.T) {
	g := kernelGraph(t, "two steps of an LSTM")
	optimized, b := Optimize(g), newBackend(isa.Portable, 3)
	defer b.Close()
	for narrow := range g.Inputs {
		inputs := randomInputs(g, 0)
		inputs[narrow] = randomInputs(g, 1)[narrow]
		values, _ := traceOf(t, optimized, inputs)
		for _, n := range optimized.Nodes {
			requireKernel(t, b, n, []trace{values})
		}
	}
}

func TestOptimizeKeepsLargeValuesOutOfMemory(t *testing.T) {
	require.Equal(t, 2, opCounts(Optimize(kernelGraph(t, "an inverted residual block")))["expand_depthwise"])
	require.Equal(t, map[string]int{"reshape": 1, "attention": 1}, opCounts(Optimize(kernelGraph(t, "attention on packed heads"))))
	require.Equal(t, map[string]int{"linear": 3, "split": 1}, opCounts(Optimize(kernelGraph(t, "merged layers"))))
	require.Equal(t, 1, opCounts(Optimize(kernelGraph(t, "excitations")))["mul"], "the one before windows")
}

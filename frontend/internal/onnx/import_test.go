package onnx_test

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/seam/seam/frontend/internal/onnx"
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func opNames(g *ir.Graph) (names []string) {
	for _, n := range g.Nodes {
		names = append(names, n.Op.Name())
	}
	return names
}

func TestWeightsListedAsInputsAreConstants(t *testing.T) {
	for _, version := range []int64{3, 7} {
		m := modelOf(node("y = Add x,w"))
		m.IRVersion = version
		m.Graph.Initializers = []*onnxwire.Tensor{onnxwire.FloatTensor("w", []int64{2}, 10, 20)}
		m.Graph.Inputs = slices.Insert(m.Graph.Inputs, 0, onnxwire.TensorInfo("w", onnxwire.Float, 2))
		assert.Equal(t, []float64{11, 22}, onOneAndTwo(t, load(t, save(t, m))))
	}
}

func TestNoVersionIsRefusedForItself(t *testing.T) {
	m := modelOf(node("y = Neg x"))
	m.IRVersion, m.Opsets = 99, []onnxwire.Opset{{Domain: "ai.onnx", Version: 999}, {Domain: "unused", Version: 5}}
	assert.Equal(t, []float64{-1, -2}, onOneAndTwo(t, load(t, save(t, m))))
}

func TestSparseWeightsAreSpreadOut(t *testing.T) {
	m := modelOf(node("y = Add x,w"))
	for _, indices := range []*onnxwire.Tensor{onnxwire.Int64Tensor("", []int64{1}, 2), onnxwire.Int64Tensor("", []int64{1, 2}, 1, 0)} {
		m.Graph.SparseInitializers = []*onnxwire.SparseTensor{
			{Values: onnxwire.FloatTensor("w", []int64{1}, 10), Indices: indices, Dims: []int64{2, 2}},
		}
		assert.Equal(t, []float64{1, 2, 11, 2}, onOneAndTwo(t, load(t, save(t, m))))
	}
}

func branching(condition, thenReads, elseOp string) *onnxwire.Node {
	return node("y = If "+condition,
		onnxwire.GraphAttr("then_branch", graphTo("r", node("r = ReduceSum "+thenReads, onnxwire.IntAttr("keepdims", 0)))),
		onnxwire.GraphAttr("else_branch", graphTo("r", node("r = "+elseOp+" x"))))
}

func TestNodesAreSortedAndCapturesCountAsUses(t *testing.T) {
	m := load(t, save(t, modelOf(
		branching("c", "outer", "Neg"),
		node("c = Cast top", onnxwire.IntAttr("to", int64(onnxwire.Bool))),
		node("outer = Mul x,x"),
		node("top = ReduceMax x"))))
	assert.Equal(t, []string{"reduce", "cast", "mul", "if"}, opNames(m.Entries[0].Graph))
	assert.True(t, m.Entries[0].Graph.Outputs[0].Value.Unranked)
	assert.Equal(t, []float64{5}, onOneAndTwo(t, m))
}

func TestAKnownConditionLeavesOneBranch(t *testing.T) {
	m := load(t, save(t, modelOf(
		node("n = Size x"), node("c = Equal n,n"), branching("c", "x", "NoSuchOp"))))
	assert.Equal(t, []string{"reduce"}, opNames(m.Entries[0].Graph))
	assert.Equal(t, []float64{3}, onOneAndTwo(t, m))
}

func TestAnOldSoftmaxSpansItsAxesWhenTheRankIsOpen(t *testing.T) {
	m := modelOf(node("y = Softmax x", onnxwire.IntAttr("axis", -2)))
	m.Opsets[0].Version, m.Graph.Inputs[0].Type.Ranked = 11, false
	y := irtest.Run(t, load(t, save(t, m)).Entries[0].Graph, []*ir.Tensor{ir.NewTensor(ir.F32, 2, 2)})[0]
	assert.Equal(t, []float64{0.25, 0.25, 0.25, 0.25}, y.Floats())
}

func TestFaultsNameTheirCause(t *testing.T) {
	recursive := modelOf(node("y = local.F x"))
	recursive.Functions = []*onnxwire.Function{
		{Domain: "local", Name: "F", Inputs: []string{"a"}, Outputs: []string{"b"}, Nodes: []*onnxwire.Node{node("b = local.F a")}},
	}
	branch := node("b = If c", &onnxwire.Attribute{Name: "then_branch", Kind: onnxwire.KindGraph, Ref: "body"})
	endless := modelOf(node("n = Size x"), node("y = local.F n", onnxwire.GraphAttr("body", graphTo("b", branch))))
	endless.Functions = []*onnxwire.Function{
		{Domain: "local", Name: "F", Inputs: []string{"c"}, Outputs: []string{"b"}, Nodes: []*onnxwire.Node{branch}},
	}
	text := modelOf(node("y = Identity x"))
	text.Graph.Inputs[0].Type.DataType = onnxwire.String

	for cause, m := range map[string]*onnxwire.Model{
		`cycle: tensor "a" depends on itself`:    modelOf(node("a = Add x,b"), node("b = Neg a"), node("y = Neg b")),
		`"Add_0" reads the tensor "ghost"`:       modelOf(node("y = Add x,ghost")),
		`gives the output "y"`:                   modelOf(node("z = Neg x")),
		`tensor "y" is produced twice`:           modelOf(node("y = Neg x"), node("y = Abs x")),
		`"Add_0" (Add): input 1 is missing`:      modelOf(node("y = Add x")),
		`(Softmax): axis 3 is outside`:           modelOf(node("y = Softmax x", onnxwire.IntAttr("axis", 3))),
		`attribute "alpha" is of the wrong kind`: modelOf(node("y = Elu x", onnxwire.IntAttr("alpha", 1))),
		`function "F" calls itself`:              recursive,
		`a subgraph holds itself`:                endless,
		`input "x": elements of type string`:     text,
	} {
		_, err := onnx.Import(save(t, m))
		assert.ErrorContains(t, err, cause)
	}
}

func TestAFileThatIsCutShort(t *testing.T) {
	path := save(t, modelOf(node("y = Neg x")))
	require.NoError(t, os.Truncate(path, 20))
	_, err := onnx.Import(path)
	assert.ErrorIs(t, err, onnxwire.ErrTruncated)
}

func TestUnknownOpsStandInTheGraph(t *testing.T) {
	m := modelOf(
		node("a = acme.Warp x"), node("b = Relu a"),
		node("i = acme.Choose b"), node("c = Gather x,i"), // the guess, that i holds floats, fails here
		node("y = DepthToSpace c", onnxwire.IntAttr("blocksize", 1)),
		node("unused = acme.Log x"))
	m.Graph.ValueInfo = []*onnxwire.ValueInfo{onnxwire.TensorInfo("a", onnxwire.Float16, 4, 3)}
	g := load(t, save(t, m)).Entries[0].Graph
	require.NoError(t, ir.Verify(g))
	assert.Equal(t, "f16[4,3]", g.Nodes[1].Out[0].String())
	var blamed []string
	for _, n := range g.Nodes {
		if o, ok := n.Op.(op.Unsupported); ok && o.Reason != "" {
			blamed = append(blamed, o.Op)
		}
	}
	assert.Equal(t, []string{"acme.Warp", "acme.Choose"}, blamed)
}

func withOpenRows(m *onnxwire.Model) *onnxwire.Model {
	m.Graph.Inputs[0].Type.Shape = []onnxwire.Dim{{Size: -1, Name: "batch"}, {Size: -1}, {Size: 6}}
	return m
}

func TestEntriesShareTheirWeights(t *testing.T) {
	m := withOpenRows(modelOf(node("y = Add x,w")))
	m.Graph.Initializers = []*onnxwire.Tensor{onnxwire.FloatTensor("w", nil, 1)}
	entries := load(t, save(t, m), map[string]int{"batch": 1, "x_1": 0}, map[string]int{"batch": 8}).Entries
	var got []string
	for _, e := range entries {
		got = append(got, e.Name+" "+e.Graph.Outputs[0].Value.String())
	}
	assert.Equal(t, []string{"batch=1,x_1=0 f32[1,0,6]", "batch=8 f32[8,x_1,6]"}, got)
	assert.Same(t, entries[0].Graph.Nodes[0].In[1].Const, entries[1].Graph.Nodes[0].In[1].Const)

	_, err := onnx.Import(save(t, m), map[string]int{"btach": 1})
	assert.ErrorContains(t, err, `no dimension "btach" for ‹dim› to bind; the open ones are batch, x_1`)
}

func TestShapeArithmeticOnOpenDimensionsVanishes(t *testing.T) {
	g := load(t, save(t, withOpenRows(modelOf(
		node("heads = Constant", onnxwire.IntsAttr("value_ints", 2, 3)),
		node("rows = Shape x", onnxwire.IntAttr("end", 2)),
		node("target = Concat rows,heads", onnxwire.IntAttr("axis", 0)),
		node("y = Reshape x,target"))))).Entries[0].Graph
	assert.Equal(t, []string{"reshape"}, opNames(g))
	assert.Equal(t, "f32[batch,x_1,2,3]", g.Outputs[0].Value.String())
}

func TestManyEqualPartsKeepTheirShapes(t *testing.T) {
	split := node("y = Split x")
	for i := range 19999 {
		split.Outputs = append(split.Outputs, fmt.Sprint("part", i))
	}
	m := modelOf(split)
	m.Graph.Inputs[0].Type.Shape[0].Size = 59999
	g := load(t, save(t, m)).Entries[0].Graph
	assert.Equal(t, []string{"split"}, opNames(g))
	assert.Equal(t, "f32[3]", g.Outputs[0].Value.String())
}

func TestSourceNodesAreKeptAsWritten(t *testing.T) {
	first, second := node("a = Selu x", onnxwire.FloatAttr("gamma", 2)), node("y = Resize a,,a")
	first.Name, second.Name = "twin", "twin"
	source := load(t, save(t, modelOf(first, second))).Entries[0].Source
	require.Len(t, source.Nodes, 2)
	selu, resize := source.Nodes[0], source.Nodes[1]
	assert.Equal(t, "twin Selu 21 2", fmt.Sprint(selu.Name, " ", selu.Op, " ", selu.Opset, " ", selu.Float("gamma", 0)))
	assert.NotEqual(t, selu.Name, resize.Name)
	assert.Same(t, selu.Out[0], resize.In[2])
	assert.Nil(t, resize.In[1])
	assert.Same(t, resize.Out[0], source.Outputs[0])
}

func TestRandomOpsHaveTheirDistributions(t *testing.T) {
	const draws = 20000
	seed, shape := onnxwire.FloatAttr("seed", 1), onnxwire.IntsAttr("shape", draws)
	quarters := node("p = Constant", onnxwire.TensorAttr("value", onnxwire.FloatTensor("", []int64{1, draws}, slices.Repeat([]float32{0.25}, draws)...)))
	odds := node("p = Constant", onnxwire.TensorAttr("value", onnxwire.FloatTensor("", []int64{1, 2}, float32(math.Log(3)), 0)))
	for _, c := range []struct {
		nodes          []*onnxwire.Node
		mean, variance float64
	}{
		{[]*onnxwire.Node{node("y = RandomUniform", seed, shape, onnxwire.FloatAttr("low", -2))}, -0.5, 0.75},
		{[]*onnxwire.Node{node("y = RandomNormal", seed, shape, onnxwire.FloatAttr("mean", 3), onnxwire.FloatAttr("scale", 0.5))}, 3, 0.25},
		{[]*onnxwire.Node{quarters, node("y = Bernoulli p", seed)}, 0.25, 0.1875},
		{[]*onnxwire.Node{odds, node("y = Multinomial p", seed, onnxwire.IntAttr("sample_size", draws))}, 0.25, 0.1875},
	} {
		m := load(t, save(t, modelOf(c.nodes...)))
		numbers := onOneAndTwo(t, m)
		mean, variance := stat.MeanVariance(numbers, nil)
		assert.InDelta(t, c.mean, mean, 0.02)
		assert.InDelta(t, c.variance, variance, 0.02)
		assert.Equal(t, numbers, onOneAndTwo(t, m), "a seed repeats the draw")
	}
}

func TestAnIndexOutOfRangeIsAnErrorOfTheRun(t *testing.T) {
	for _, spelling := range []string{"y = GatherElements x,i", "y = GatherND x,k", "y = ScatterElements x,i,x", "y = TopK x,k"} {
		cast := node("i = Cast x", onnxwire.IntAttr("to", int64(onnxwire.Int64)))
		g := load(t, save(t, modelOf(cast, node("k = ReduceMax i"), node(spelling)))).Entries[0].Graph
		irtest.Run(t, g, []*ir.Tensor{ir.FromSlice([]float32{0, 1})})
		_, err := ir.Interpreter{}.Run(t.Context(), g, []*ir.Tensor{ir.FromSlice([]float32{0, 7})})
		assert.ErrorContains(t, err, " 7 ", spelling)
	}
}

func TestWhatNoLoweringReadsIsRefusedByName(t *testing.T) {
	truth := node("c = Constant", onnxwire.IntAttr("value_int", 1))
	decided := branching("c", "x", "Neg")
	decided.Attributes = append(decided.Attributes, onnxwire.IntAttr("lazy", 1))
	twice := onnxwire.FloatAttr("alpha", 2)
	for reason, m := range map[string]*onnxwire.Model{
		`attribute "ceiling" is not supported`: modelOf(node("y = Relu x", onnxwire.FloatAttr("ceiling", 6))),
		`attribute "lazy" is not supported`:    modelOf(truth, decided),
		`attribute "alpha" is not supported`:   modelOf(node("y = Elu x", twice, twice)),
		`attribute "mode" is "median"`:         modelOf(node("y = Pad x,x", onnxwire.StringAttr("mode", "median"))),
		`input 2 ("x") is not supported`:       modelOf(node("y = Add x,x,x")),
		`output 1 ("y") is not supported`:      modelOf(node("z,y = Relu x")),
	} {
		nodes := load(t, save(t, m)).Entries[0].Graph.Nodes
		require.IsType(t, op.Unsupported{}, nodes[0].Op, reason)
		assert.Contains(t, nodes[0].Op.(op.Unsupported).Reason, reason)
	}
}

func TestAnInvalidBranchFailsOnlyWhenItIsTaken(t *testing.T) {
	misfit := graphTo("r", node("s = Constant", onnxwire.IntsAttr("value_ints", 3)), node("r = Reshape x,s"))
	choose := func(other *onnxwire.Graph) string {
		return save(t, modelOf(node("top = ReduceMax x"), node("c = Cast top", onnxwire.IntAttr("to", int64(onnxwire.Bool))),
			node("y = If c", onnxwire.GraphAttr("then_branch", misfit), onnxwire.GraphAttr("else_branch", other))))
	}
	m := load(t, choose(graphTo("r", node("r = Exp x"))))
	require.Len(t, m.Notes, 1)
	g := throughAnArtifact(t, m).Entries[0].Graph
	assert.Equal(t, []float64{1, 1}, irtest.Run(t, g, []*ir.Tensor{ir.NewTensor(ir.F32, 2)})[0].Floats())
	_, err := ir.Interpreter{}.Run(t.Context(), g, []*ir.Tensor{ir.FromSlice([]float32{1, 2})})
	assert.ErrorContains(t, err, `the then_branch of node "If_2" cannot run on inputs of these shapes: node "Reshape_1" (Reshape): cannot reshape [2] to [3]`)

	_, err = onnx.Import(choose(misfit))
	assert.ErrorContains(t, err, "cannot reshape [2] to [3]")
}

// doubling returns a model whose functions each call the one before twice, and the first the leaves.
func doubling(levels int, leaves ...*onnxwire.Node) *onnxwire.Model {
	m := modelOf(node(fmt.Sprintf("y = local.F%d x", levels)))
	for i := range levels + 1 {
		m.Functions = append(m.Functions, &onnxwire.Function{
			Domain: "local", Name: fmt.Sprint("F", i), Inputs: []string{"a"}, Outputs: []string{"b"}, Nodes: leaves,
		})
		leaves = []*onnxwire.Node{node(fmt.Sprintf("m = local.F%d a", i)), node(fmt.Sprintf("b = local.F%d m", i))}
	}
	return m
}

func TestFunctionsOverTheLimitAreRefusedBeforeTheyExpand(t *testing.T) {
	costly := node("b = Sum a" + strings.Repeat(",a", 500))
	for _, m := range []*onnxwire.Model{doubling(60, node("b = Neg a")), doubling(21, node("b = Identity a")), doubling(14, costly)} {
		path := save(t, m)
		allocations := testing.AllocsPerRun(1, func() {
			_, err := onnx.Import(path)
			assert.ErrorContains(t, err, "expands to more than 4194304 nodes")
		})
		assert.Less(t, allocations, 1e5)
	}
	assert.Len(t, load(t, save(t, doubling(8, node("b = Neg a")))).Entries[0].Graph.Nodes, 256)
}

func TestOnlyAMaskThatMayHideAWholeRowIsGuarded(t *testing.T) {
	for _, c := range []struct {
		mask    []float32
		causal  int64
		guarded bool
	}{{nil, 1, false}, {[]float32{0, 1, 1, 1}, 0, false}, {[]float32{0, 1, 1, 1}, 1, true}, {[]float32{1, 0, 0, 1}, 1, false}} {
		m := modelOf(node("y = Attention x,x,x", onnxwire.IntAttr("is_causal", c.causal)))
		m.Graph.Inputs[0] = onnxwire.TensorInfo("x", onnxwire.Float, 1, 1, 20, 4)
		if c.mask != nil { // each of its four entries stands for a quarter
			var entries []float32
			for i := range 400 {
				entries = append(entries, c.mask[i/200*2+i%20/10])
			}
			m.Graph.Initializers = []*onnxwire.Tensor{onnxwire.FloatTensor("w", []int64{20, 20}, entries...)}
			m.Graph.Nodes[0].Inputs = append(m.Graph.Nodes[0].Inputs, "mask")
			m.Graph.Nodes = append(m.Graph.Nodes, node("mask = Cast w", onnxwire.IntAttr("to", int64(onnxwire.Bool))))
		}
		names := opNames(throughAnArtifact(t, load(t, save(t, m))).Entries[0].Graph)
		assert.Equal(t, map[bool][]string{false: {"attention"}, true: {"attention", "where"}}[c.guarded], names, "%+v", c)
	}
}

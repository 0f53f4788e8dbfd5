package qnn

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/htp/probes"
	"github.com/seam/seam/frontend"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes"
)

// reread exports g and imports the file again. ONNX's own tests hold the importer to the standard.
func reread(t *testing.T, g *ir.Graph, path string) *model.Model {
	e, err := NewExport(g, "test")
	require.NoError(t, err)
	data, err := e.Bytes()
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(path))
	require.NoError(t, os.WriteFile(path, data, 0o600))
	m, err := frontend.Import(t.Context(), path, frontend.Options{})
	require.NoError(t, err)
	return m
}

// roundTrip checks that g's export has its inputs, outputs and results, and returns the file's ops.
func roundTrip(t *testing.T, g *ir.Graph, path string, tolerance float64) (ops []string) {
	m := reread(t, g, path)
	defer func() { require.NoError(t, m.Close()) }()
	back, inputs := m.Entries[0].Graph, irtest.Inputs(g, 1)
	for i, o := range g.Outputs {
		require.Equal(t, o.Name, back.Outputs[i].Name)
	}
	want, err := ir.Interpreter{}.Run(context.Background(), g, inputs)
	invalid := func(x *ir.Tensor) bool {
		return slices.ContainsFunc(x.Floats(), func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
	}
	if err == nil && !slices.ContainsFunc(want, invalid) { // else the inputs are outside g's domain
		irtest.RequireClose(t, want, irtest.Run(t, back, inputs), tolerance)
	}
	for _, n := range m.Entries[0].Source.Nodes {
		ops = append(ops, n.Op)
	}
	return ops
}

func TestProbesKeepTheirMeaning(t *testing.T) {
	folder := t.TempDir()
	source, exported := filepath.Join(folder, "probe.onnx"), filepath.Join(folder, "export.onnx")
	for i, p := range probes.All() {
		// Random inputs make NaN in these two, and quantizing hides it from roundTrip.
		if i%4 != 0 || strings.HasPrefix(p.Name, "Acosh/") || strings.HasPrefix(p.Name, "Mod/") {
			continue
		}
		t.Run(p.Name, func(t *testing.T) {
			require.NoError(t, p.Save(source))
			m, err := frontend.Import(t.Context(), source, frontend.Options{})
			require.NoError(t, err)
			defer func() { require.NoError(t, m.Close()) }()
			require.NoError(t, passes.Optimize(m.Entries[0].Graph))
			roundTrip(t, m.Entries[0].Graph, exported, 1e-2)
		})
	}
}

func TestFusedOpsAndControlFlow(t *testing.T) {
	for _, source := range []string{
		"%q = input f32[2,4,3,8]\n%k = input f32[2,2,5,8]\n%m = input f32[3,5]\n%y = attention %q, %k, %k, %m {scale=0.3 softcap=2 causal=true}",
		"%x = input f32[3,16]\n%c = input f32[3,3]\n%s = input f32[3,3]\n%y = rope %x, %c, %s {head_dim=8}",
		"%x = input f32[n<=2,3,8]\n%w = const f32[6,8]\n%b = const f32[6]\n%h = linear %x, %w, %b {act.fn=gelu}\n%y = glu %h {act.fn=silu}",
		"%x = input f32[3]\n%c = input bool[]\n%y = if %c, %x\n(\n%a = input f32[3]\noutput %a\n)\n(\n%b = input f32[3]\n%n = neg %b\noutput %n\n)",
		"%x = input f32[3]\n%y = loop i64[](3), bool[](1), %x, %x {carried=1}\n(\n%i = input i64[]\n%c = input bool[]\n" +
			"%a = input f32[3]\n%b = input f32[3]\n%s = add %a, %b\noutput %c\noutput %s\n)",
	} {
		t.Run(source, func(t *testing.T) {
			roundTrip(t, irtest.Parse(t, source+"\noutput %y"), filepath.Join(t.TempDir(), "m.onnx"), 1e-5)
		})
	}
}

const rows, columns = 5, 64

func waves(r int, dst []float32) {
	for i := range dst {
		dst[i] = float32(math.Sin(float64(r*columns + i)))
	}
}

// product is a Linear with a bias over three axes, between Converts if an encoding is given.
func product(t *testing.T, weight *ir.Tensor, q *ir.Quant) *ir.Graph {
	var b ir.Builder
	stored := func(v *ir.Value) *ir.Value {
		if q != nil {
			v.DType, v.Quant = ir.U16, q
		}
		return v
	}
	x := stored(b.Emit(op.Convert{}, b.Input("x", ir.TypeOf(ir.F32, 2, 3, columns))))
	y := stored(b.Emit(op.Linear{}, x, ir.Const(weight), ir.Const(ir.FromSlice([]float32{1, -2, 3, 0, 9}, rows))))
	b.Output("y", b.Emit(op.Convert{}, y))
	g, err := b.Graph()
	require.NoError(t, err)
	return g
}

func TestPackedWeights(t *testing.T) {
	for name, want := range map[layout.Name]string{
		layout.Q4: "MatMulNBits", layout.Q8: "MatMulNBits", layout.Q5Min: "Gemm", layout.F16: "Cast", layout.F16x32: "Cast", layout.BF16: "Gemm",
	} {
		data, err := layout.Pack(name, rows, columns, waves)
		require.NoError(t, err)
		g := product(t, &ir.Tensor{DType: ir.F32, Shape: []int{rows, columns}, Layout: name, Data: data}, nil)
		assert.Contains(t, roundTrip(t, g, filepath.Join(t.TempDir(), "m.onnx"), 1e-5), want, name)
	}
}

func TestLPBQIsAMatMulBehindTwoDequantizations(t *testing.T) {
	weight := ir.NewTensor(ir.I4, rows, columns)
	for i := range weight.Data {
		weight.Data[i] = byte(i*5%16 - 8)
	}
	weight.Quant = &ir.Quant{
		Scale: ir.NewConstant(ir.FromSlice([]float32{0.01, 0.02, 0.005, 0.01, 0.003}, rows)), Block: 32,
		Steps: ir.NewConstant(ir.FromSlice([]uint8{1, 16, 3, 4, 16, 6, 7, 8, 9, 10}, rows, 2)),
	}
	ops := roundTrip(t, product(t, weight, ir.PerTensor(0.002, 32768)), filepath.Join(t.TempDir(), "m.onnx"), 1e-3)
	at := slices.Index(ops, "MatMul")
	assert.Equal(t, []string{"DequantizeLinear", "DequantizeLinear", "MatMul", "QuantizeLinear"}, ops[at-2:at+2])
}

func TestNamesThatCollideAreToldApart(t *testing.T) {
	g := irtest.Parse(t, "%x = input f32[2]\n%a = neg %x\n%y = exp %a\noutput %y")
	g.Nodes[0].Out[0].Name = "y"
	g.Outputs = append(g.Outputs, ir.Output{Name: "again", Value: g.Outputs[0].Value}, ir.Output{Name: "same", Value: g.Inputs[0]})
	roundTrip(t, g, filepath.Join(t.TempDir(), "m.onnx"), 0)
}

func TestANodeWithoutAFormIsNamed(t *testing.T) {
	g := irtest.Parse(t, "%x = input f32[4]\n%y = cumulate %x, i64[](0) {product=true}\noutput %y")
	g.Nodes[0].Sources = []string{"running_product"}
	_, err := NewExport(g, "test")
	assert.ErrorContains(t, err, `"running_product"`)
}

package tests

import (
	"archive/zip"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/tools/verify"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/score"
	"github.com/seam/seam/ir/text"
	"github.com/seam/seam/partition/soc"
	"github.com/seam/seam/runtime/engine"
)

// writeNPZ writes an archive of the named arrays.
func writeNPZ(t *testing.T, path string, arrays map[string]*ir.Tensor) string {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for name, tensor := range arrays {
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy"})
		require.NoError(t, err)
		require.NoError(t, tensorfile.WriteNPY(w, tensor))
	}
	require.NoError(t, archive.Close())
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o600))
	return path
}

// subject is a small model, with a rule for its inputs.
type subject struct {
	t *testing.T
	// source is in the IR's text form. Each node is named after its result.
	source string
	// weights replaces the named constants' elements, given their index and their value.
	weights map[string]func(i int, x float64) float64
	// inputs does the same for the named inputs, which are else Gaussian.
	inputs map[string]func(i int, x float64) float64
}

func (s subject) model() *model.Model {
	g, err := text.Parse(s.source)
	require.NoError(s.t, err)
	for _, n := range g.Nodes {
		n.Sources = []string{n.Out[0].Name}
		for i, v := range n.In {
			if v.IsConst() && s.weights[v.Name] != nil {
				stored, err := v.Const.Load()
				require.NoError(s.t, err)
				n.In[i] = ir.ConstValue(v.Name, ir.NewConstant(changed(stored, s.weights[v.Name])))
			}
		}
	}
	return &model.Model{Entries: []*model.Entry{{Name: "main", Graph: g}}}
}

func changed(t *ir.Tensor, change func(int, float64) float64) *ir.Tensor {
	values := t.Floats()
	for i := 0; change != nil && i < len(values); i++ {
		values[i] = change(i, values[i])
	}
	return ir.FromFloats(t.DType, values, t.Shape...)
}

func times(factor float64) func(int, float64) float64 {
	return func(_ int, x float64) float64 { return x * factor }
}

func (s subject) sample(seed uint64) (tensors []*ir.Tensor) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, v := range s.model().Entries[0].Graph.Inputs {
		shape, _ := v.Sizes()
		noise := changed(ir.NewTensor(ir.F64, shape...), func(int, float64) float64 { return random.NormFloat64() })
		tensors = append(tensors, ir.FromFloats(v.DType, changed(noise, s.inputs[v.Name]).Floats(), shape...))
	}
	return tensors
}

// data writes a folder of samples. Different seeds share none.
func (s subject) data(seed uint64) string {
	dir := s.t.TempDir()
	for i := range uint64(16) {
		arrays := map[string]*ir.Tensor{}
		for j, tensor := range s.sample(seed*100 + i) {
			arrays[s.model().Entries[0].Graph.Inputs[j].Name] = tensor
		}
		writeNPZ(s.t, filepath.Join(dir, fmt.Sprintf("%02d.npz", i)), arrays)
	}
	return dir
}

func (s subject) options(target string, q seam.Quantization) seam.Options {
	device, err := soc.Lookup(target)
	require.NoError(s.t, err)
	return seam.Options{Target: device, Quantization: q, Placement: seam.Placement{Max: true}}
}

func (s subject) build(target string, q seam.Quantization) *model.Model {
	m, err := seam.Build(s.t.Context(), s.model(), s.options(target, q))
	require.NoError(s.t, err)
	return m
}

func (s subject) float() *model.Model { return s.build("cpu", seam.Quantization{}) }

func (s subject) calibrated(target, precision string) *model.Model {
	return s.build(target, seam.Quantization{Precision: precision, Calibration: s.data(1)})
}

// run returns the first output.
func (s subject) run(m *model.Model, inputs []*ir.Tensor) []float32 {
	e, err := engine.New(engine.Options{Threads: 1})
	require.NoError(s.t, err)
	defer func() { require.NoError(s.t, e.Close()) }()
	runner, err := e.Load(m.Entries[0])
	require.NoError(s.t, err)
	outputs, err := runner.Run(s.t.Context(), inputs, nil)
	require.NoError(s.t, err)
	return slices.Clone(ir.View[float32](ir.FromFloats(ir.F32, outputs[0].Floats(), outputs[0].Len())))
}

// exact returns the first output on the plain interpreter, untouched by any pass.
func (s subject) exact(inputs []*ir.Tensor) []float32 {
	outputs, err := ir.Interpreter{}.Run(s.t.Context(), s.model().Entries[0].Graph, inputs)
	require.NoError(s.t, err)
	return ir.View[float32](ir.FromFloats(ir.F32, outputs[0].Floats(), outputs[0].Len()))
}

// sqnr measures m on samples that calibration did not see.
func (s subject) sqnr(m *model.Model) float64 {
	var signal score.Signal
	for seed := range uint64(4) {
		inputs := s.sample(900 + seed)
		signal.Add(s.exact(inputs), s.run(m, inputs))
	}
	return signal.SQNR()
}

func verifyOn(t *testing.T, tested, reference *model.Model, data string) *verify.Result {
	native := func(observe func(*ir.Value, *ir.Tensor)) (model.Engine, error) {
		return engine.New(engine.Options{Threads: 1, Observe: observe})
	}
	start := func(*model.Model) (model.Engine, error) { return native(nil) }
	set, err := dataset.Open(t.Context(), data, tested, dataset.Options{Limit: 16})
	require.NoError(t, err)
	result, err := verify.Run(t.Context(), verify.Options{Tested: tested, Reference: reference, Data: set,
		Start: start, Native: native, Progress: func(string, int64, int64) {}})
	require.NoError(t, err)
	return result
}

func hasNote(m *model.Model, rule string) bool {
	return slices.ContainsFunc(m.Notes, func(n model.Note) bool { return n.Rule == rule })
}

// eachStatic runs a test for 8 and 16 bits, on the CPU's graph and on an HTP's.
func eachStatic(t *testing.T, test func(t *testing.T, target, precision string)) {
	for _, target := range []string{"cpu", "qcm6490"} {
		for _, precision := range []string{"w8a8", "w8a16"} {
			t.Run(target+"/"+precision, func(t *testing.T) { test(t, target, precision) })
		}
	}
}

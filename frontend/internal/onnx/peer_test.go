package onnx_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/runtime/engine"
)

// peerCase is a model with inputs, and the outputs that ONNX Runtime gives for them.
type peerCase struct {
	name            string
	model           []byte
	inputs, outputs []*ir.Tensor
}

var casesPaths = flag.String("cases", "testdata/cases.zip,testdata/empty.zip.gz", "archives that testdata/make.py wrote")

func openArchive(t testing.TB, name string) *zip.Reader {
	data := testkit.ReadFile(t, name)
	if path.Ext(name) == ".gz" {
		unpacker, err := gzip.NewReader(bytes.NewReader(data))
		require.NoError(t, err)
		data, err = io.ReadAll(unpacker)
		require.NoError(t, err)
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	return archive
}

func peerCases(t testing.TB) (cases []peerCase) {
	for name := range strings.SplitSeq(*casesPaths, ",") {
		cases = append(cases, casesIn(t, openArchive(t, name))...)
	}
	return cases
}

func casesIn(t testing.TB, archive *zip.Reader) (cases []peerCase) {
	for _, file := range archive.File {
		data, err := fs.ReadFile(archive, file.Name)
		require.NoError(t, err)
		folder, name := path.Split(file.Name)
		if name == "model.onnx" {
			cases = append(cases, peerCase{name: path.Clean(folder), model: data})
			continue
		}
		tensors, err := tensorfile.Parse(data)
		require.NoError(t, err)
		if c := &cases[len(cases)-1]; strings.HasPrefix(name, "input") {
			c.inputs = append(c.inputs, tensors[0].Tensor)
		} else {
			c.outputs = append(c.outputs, tensors[0].Tensor)
		}
	}
	require.NotEmpty(t, cases)
	return cases
}

// TestAgainstONNXRuntime runs each case as imported on the plain evaluation, and from an artifact
// on the native engine. It does both again with dimensions that only the run gives.
func TestAgainstONNXRuntime(t *testing.T) {
	native := modeltest.Engine(t, engine.Options{Threads: 2})
	for _, c := range peerCases(t) {
		for _, open := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s/open=%v", c.name, open), func(t *testing.T) {
				m, err := onnxwire.Decode(c.model)
				require.NoError(t, err)
				tolerance, err := strconv.ParseFloat(m.Metadata[0].Value, 64)
				require.NoError(t, err)
				if open {
					openLeadingDims(m.Graph)
				}
				imported := load(t, save(t, m))
				g := imported.Entries[0].Graph
				require.NoError(t, ir.Verify(g))
				requireSame(t, c.outputs, irtest.Run(t, g, c.inputs), tolerance)

				runner, err := native.Load(throughAnArtifact(t, imported).Entries[0])
				require.NoError(t, err)
				got, err := runner.Run(t.Context(), c.inputs, nil)
				require.NoError(t, err)
				requireSame(t, c.outputs, got, tolerance)
			})
		}
	}
}

// The HTP has no infinity, so these zeros must outlast masks that saturate.
func TestRowsThatSeeNothingAreZeroWithoutInfinity(t *testing.T) {
	cases := casesIn(t, openArchive(t, "testdata/cases.zip"))
	c := cases[slices.IndexFunc(cases, func(c peerCase) bool { return c.name == "rows that see nothing" })]
	m, err := onnxwire.Decode(c.model)
	require.NoError(t, err)
	g := load(t, save(t, m)).Entries[0].Graph
	for _, n := range g.Nodes {
		for i, v := range n.In {
			if fill, _ := v.Float(); fill < -65504 && n.Op == (op.Where{}) {
				n.In[i] = ir.Const(ir.Scalar[float32](-65504))
			}
		}
	}
	irtest.RequireClose(t, c.outputs, irtest.Run(t, g, c.inputs), 1e-5)
}

// requireSame holds integers to every digit where there is no tolerance.
func requireSame(t *testing.T, want, got []*ir.Tensor, tolerance float64) {
	irtest.RequireClose(t, want, got, tolerance)
	for i, w := range want {
		if tolerance == 0 && w.DType.IsInteger() {
			require.Equal(t, w.Ints(), got[i].Ints(), "output %d", i)
		}
	}
}

func throughAnArtifact(t *testing.T, imported *model.Model) *model.Model {
	built, err := seam.Build(t.Context(), imported, seam.Options{})
	require.NoError(t, err)
	return modeltest.Reopened(t, built)
}

// openLeadingDims forgets the batch and the length of each input: all of its first two
// dimensions but the last one.
func openLeadingDims(g *onnxwire.Graph) {
	for _, input := range g.Inputs {
		for axis := range min(2, len(input.Type.Shape)-1) {
			input.Type.Shape[axis].Size = -1
		}
	}
}

package onnx_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/internal/onnx"
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir/model"
)

// node spells a node as "outputs = Op inputs", with commas inside each list.
func node(spelling string, attributes ...*onnxwire.Attribute) *onnxwire.Node {
	words := strings.Fields(spelling)
	n := &onnxwire.Node{Outputs: strings.Split(words[0], ","), Op: words[2], Attributes: attributes}
	if dot := strings.LastIndex(n.Op, "."); dot >= 0 {
		n.Domain, n.Op = n.Op[:dot], n.Op[dot+1:]
	}
	if len(words) > 3 {
		n.Inputs = strings.Split(words[3], ",")
	}
	return n
}

// graphTo returns a graph without inputs whose one output has the given name.
func graphTo(output string, nodes ...*onnxwire.Node) *onnxwire.Graph {
	return &onnxwire.Graph{Nodes: nodes, Outputs: []*onnxwire.ValueInfo{{Name: output}}}
}

// modelOf returns a model from the float x[2] to y.
func modelOf(nodes ...*onnxwire.Node) *onnxwire.Model {
	g := graphTo("y", nodes...)
	g.Inputs = []*onnxwire.ValueInfo{onnxwire.TensorInfo("x", onnxwire.Float, 2)}
	return &onnxwire.Model{IRVersion: 10, Opsets: []onnxwire.Opset{{Version: 21}}, Graph: g}
}

func save(t *testing.T, m *onnxwire.Model) string {
	data, err := onnxwire.Encode(m)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "model.onnx")
	require.NoError(t, os.WriteFile(path, data, 0o666))
	return path
}

func load(t *testing.T, path string, dims ...map[string]int) *model.Model {
	m, err := onnx.Import(path, dims...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

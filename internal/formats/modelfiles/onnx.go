package modelfiles

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/internal/system/mapfile"
)

// ExternalData lists the files that hold an ONNX model's tensors, as the model names them. A file
// that is no ONNX model lists none: its reader will say what is wrong with it.
func ExternalData(path string) []string {
	files, _ := readONNX(path)
	return files
}

// IsExportWithWeights reports whether Seam wrote the ONNX file at path, with its weights beside it
// in that file. Another program's weights may serve several models.
func IsExportWithWeights(path, weights string) bool {
	files, ours := readONNX(path)
	return ours && slices.Contains(files, filepath.Base(weights))
}

func readONNX(path string) (external []string, ours bool) {
	file, err := mapfile.Open(path)
	if err != nil {
		return nil, false
	}
	defer func() { _ = file.Close() }()
	m, err := onnxwire.Decode(file.Data)
	if err != nil {
		return nil, false
	}
	found := locations{}
	found.addGraph(m.Graph)
	for _, f := range m.Functions {
		found.addGraph(&onnxwire.Graph{Nodes: f.Nodes})
	}
	return slices.Sorted(maps.Keys(found)), m.ProducerName == "seam"
}

type locations map[string]bool

func (l locations) addTensor(t *onnxwire.Tensor) {
	if t != nil && t.External != nil {
		l[t.External.Location] = true
	}
}

func (l locations) addSparse(s *onnxwire.SparseTensor) {
	if s != nil {
		l.addTensor(s.Values)
		l.addTensor(s.Indices)
	}
}

func (l locations) addGraph(g *onnxwire.Graph) {
	if g == nil {
		return
	}
	for _, t := range g.Initializers {
		l.addTensor(t)
	}
	for _, s := range g.SparseInitializers {
		l.addSparse(s)
	}
	for _, n := range g.Nodes {
		for _, a := range n.Attributes {
			l.addTensor(a.Tensor)
			l.addSparse(a.Sparse)
			l.addGraph(a.Graph)
		}
	}
}

package hub

import (
	"maps"
	"slices"

	"github.com/seam/seam/internal/mapfile"
	"github.com/seam/seam/internal/onnxwire"
)

// externalData lists the files that hold an ONNX model's tensors. A file that is no ONNX model
// lists none: its reader will say what is wrong with it.
func externalData(path string) []string {
	file, err := mapfile.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	m, err := onnxwire.Decode(file.Data)
	if err != nil {
		return nil
	}
	found := locations{}
	found.addGraph(m.Graph)
	for _, f := range m.Functions {
		found.addGraph(&onnxwire.Graph{Nodes: f.Nodes})
	}
	return slices.Sorted(maps.Keys(found))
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

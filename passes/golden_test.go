package passes

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/text"
)

var update = flag.Bool("update", false, "rewrite the expected graphs in testdata")

const optimized = " => optimized"

// TestRewrites optimizes each graph in testdata/*.txtar. A graph is followed by what it must
// become, and both are evaluated, so that updating a file cannot bless a wrong rewrite.
func TestRewrites(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		require.NoError(t, err)
		actual := &txtar.Archive{Comment: archive.Comment}
		for _, graph := range archive.Files {
			if !strings.HasSuffix(graph.Name, optimized) {
				t.Run(graph.Name, func(t *testing.T) {
					actual.Files = append(actual.Files, graph, txtar.File{Name: graph.Name + optimized, Data: optimize(t, string(graph.Data))})
				})
			}
		}
		if *update && !t.Failed() {
			require.NoError(t, os.WriteFile(file, txtar.Format(actual), 0o666))
		} else {
			assert.Equal(t, string(txtar.Format(archive)), string(txtar.Format(actual)), file)
		}
	}
}

func optimize(t *testing.T, source string) []byte {
	g := irtest.Parse(t, source)
	inputs := irtest.Inputs(g, 1)
	want := irtest.Run(t, g, inputs)
	require.NoError(t, Optimize(g))
	irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 1e-5)
	return []byte(text.Print(g))
}

func TestAPassThatBreaksAGraphIsNamed(t *testing.T) {
	m := &model.Model{Entries: []*model.Entry{{Graph: irtest.Parse(t, "%x = input f32[2]\n%y = neg %x\noutput %y")}}}
	err := Run(m, "careless", EachGraph(func(g *ir.Graph) error { g.Nodes = nil; return nil }), nil)
	assert.ErrorContains(t, err, `after pass "careless": output "y"`)
}

func TestNoWeightIsRead(t *testing.T) {
	weight := func(sizes ...int) *ir.Constant {
		return ir.LazyConstant(ir.TypeOf(ir.F32, sizes...), func() ([]byte, error) {
			t.Error("a weight was read")
			return nil, os.ErrInvalid
		})
	}
	g := irtest.Parse(t, `
		%x = input f32[2,256]
		%wq = const f32[256,256]
		%wk = const f32[256,256]
		%kt = transpose %wk
		%q = matmul %x, %wq
		%k = matmul %x, %kt
		output %q
		output %k`)
	for _, n := range g.Nodes {
		for _, v := range n.In {
			if v.IsConst() {
				v.Const = weight(256, 256)
			}
		}
	}
	require.NoError(t, Optimize(g))
	assert.Len(t, g.Nodes, 2, "one Linear and its Split")
}

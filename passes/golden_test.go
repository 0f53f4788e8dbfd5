package passes_test

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/text"
	"github.com/seam/seam/partition/soc"
	"github.com/seam/seam/passes"
	"github.com/seam/seam/passes/numerics"
)

var update = flag.Bool("update", false, "rewrite the expected graphs in testdata")

const optimized = " => optimized"

// others has the pass for each file that is not for passes.Optimize.
var others = map[string]func(*ir.Graph) error{
	"stabilize.txtar": func(g *ir.Graph) error { _, err := numerics.Stabilize(g, true); return err },
	"narrow.txtar": func(g *ir.Graph) error {
		narrowed, _, err := numerics.Narrow(g, numerics.Kept{})
		*g = *narrowed
		return err
	},
	"legalize.txtar": func(g *ir.Graph) error {
		target, _ := soc.Lookup("sm8650")
		devices, err := backends.For(target)
		return cmp.Or(err, devices.Run(device.Unplaced, &model.Model{Target: target, Entries: []*model.Entry{{Graph: g}}}))
	},
}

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
					actual.Files = append(actual.Files, graph, txtar.File{Name: graph.Name + optimized, Data: optimize(t, others[filepath.Base(file)], string(graph.Data))})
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

func optimize(t *testing.T, pass func(*ir.Graph) error, source string) []byte {
	if pass == nil {
		pass = passes.Optimize
	}
	g := irtest.Parse(t, source)
	inputs := irtest.Inputs(g, 1)
	want := irtest.Run(t, g, inputs)
	require.NoError(t, pass(g))
	irtest.RequireClose(t, want, irtest.Run(t, g, inputs), 1e-5)
	return []byte(text.Print(g))
}

func TestAPassThatBreaksAGraphIsNamed(t *testing.T) {
	m := &model.Model{Entries: []*model.Entry{{Graph: irtest.Parse(t, "%x = input f32[2]\n%y = neg %x\noutput %y")}}}
	err := passes.Run(m, "careless", passes.EachGraph(func(g *ir.Graph) error { g.Nodes = nil; return nil }), nil)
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
	require.NoError(t, passes.Optimize(g))
	assert.Len(t, g.Nodes, 2, "one Linear and its Split")
}

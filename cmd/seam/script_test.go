package main

import (
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/internal/testkit/modeltest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"seam": main}) }

// TestScripts runs each file of testdata/script against the real command. In them, $TINYLLM
// and $TINYNET are the demo's models, $ADAPTER makes the first talk nonsense, $REPO is the repository, and
// the commands of scriptCommands can be used.
func TestScripts(t *testing.T) {
	repo, err := filepath.Abs("../..")
	require.NoError(t, err)
	tiny, err := seam.Import(t.Context(), filepath.Join(repo, "internal/demo/tinyllm/tiny.gguf"), seam.Options{})
	require.NoError(t, err)
	adapter := modeltest.Adapter{Rank: 2, Strength: 2}.Write(t, tiny)
	require.NoError(t, tiny.Close())
	testscript.Run(t, testscript.Params{
		Dir:  "testdata/script",
		Cmds: scriptCommands,
		Setup: func(env *testscript.Env) error {
			env.Setenv("ADAPTER", adapter)
			env.Setenv("REPO", repo)
			env.Setenv("TINYLLM", filepath.Join(repo, "internal/demo/tinyllm/tiny.gguf"))
			env.Setenv("TINYNET", filepath.Join(repo, "internal/demo/tinynet/tiny.onnx"))
			return nil
		},
	})
}

func number(ts *testscript.TestScript, word string) int {
	n, err := strconv.Atoi(word)
	ts.Check(err)
	return n
}

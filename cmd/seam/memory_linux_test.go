package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/formats/onnxwire"
)

// The command greed stands for an allocation that no check has foreseen.
func init() {
	if os.Getenv("WITH_GREED") != "" {
		register(func() *cobra.Command {
			return &cobra.Command{Use: "greed", Run: func(cmd *cobra.Command, _ []string) { _, _ = cmd.OutOrStdout().Write(make([]byte, 16<<30)) }}
		})
	}
}

// largeModel writes an ONNX model whose one weight, of that many GiB, takes no room on the disk.
func largeModel(t *testing.T, gib int64) string {
	dir := t.TempDir()
	weight := &onnxwire.Tensor{Name: "w", DataType: onnxwire.Float, Dims: []int64{1 << 14, gib << 14}, External: &onnxwire.External{Location: "weights"}}
	encoded, err := onnxwire.Encode(&onnxwire.Model{IRVersion: 8, Opsets: []onnxwire.Opset{{Version: 17}}, Graph: &onnxwire.Graph{
		Initializers: []*onnxwire.Tensor{weight},
		Inputs:       []*onnxwire.ValueInfo{onnxwire.TensorInfo("x", onnxwire.Float, 1, 1<<14)},
		Outputs:      []*onnxwire.ValueInfo{onnxwire.TensorInfo("y", onnxwire.Float, 1, gib<<14)},
		Nodes:        []*onnxwire.Node{{Op: "MatMul", Inputs: []string{"x", "w"}, Outputs: []string{"y"}}},
	}})
	require.NoError(t, err)
	weights := filepath.Join(dir, "weights")
	require.NoError(t, errors.Join(os.WriteFile(filepath.Join(dir, "m.onnx"), encoded, 0o666), os.WriteFile(weights, nil, 0o666), os.Truncate(weights, gib<<30)))
	return dir
}

func TestALimitOnMemoryGivesOneLineAndStatus2(t *testing.T) {
	for _, c := range []struct {
		gib           int64
		command, want string
	}{
		{64, "ulimit -v 8388608; seam bench m.onnx", "cannot map .*weights: .*: raise the limit of 8 GiB that `ulimit -v` sets"},
		{5, "ulimit -v 8388608; seam bench m.onnx", "the model needs 5 GiB of memory, but this process has .* left: raise the limit of 8 GiB"},
		{5, "ulimit -d 2097152; seam bench m.onnx", "the model needs 5 GiB .* `ulimit -d` sets"},
		{1, "ulimit -v 8388608; WITH_GREED=1 seam greed", "out of memory: raise the limit of 8 GiB"},
	} {
		var stderr strings.Builder
		shell := exec.Command("sh", "-c", `cd "$0"; ulimit -t 5; `+c.command, largeModel(t, c.gib))
		shell.Env, shell.Stderr = append(os.Environ(), "GOMAXPROCS=2", "SEAM_TRACEBACK="), &stderr
		assert.EqualError(t, shell.Run(), "exit status 2", c.command)
		assert.Regexp(t, "^seam: .*"+c.want+".*\n$", stderr.String())
	}
}

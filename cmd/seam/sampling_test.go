package main

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir/model"
)

func TestChatFollowsTheModelsSamplingAndRunDoesNot(t *testing.T) {
	const question, paris = "What is the capital of France?", "The capital of France is Paris.\n"
	m, err := seam.Compile(t.Context(), "../../internal/demo/tinyllm/tiny.gguf", seam.Options{})
	require.NoError(t, err)
	defer func() { _ = m.Close() }()
	path := filepath.Join(t.TempDir(), "tiny.seam")
	recommend := func(s model.Sampling) {
		require.NoError(t, m.SetSampling(s))
		require.NoError(t, artifacts.Save(path, m, nil))
	}
	answer := func(command string, flags ...string) string {
		var stdout, stderr bytes.Buffer
		words := append([]string{command, path, "--threads", "1"}, flags...)
		if execute(t.Context(), words, strings.NewReader(question), &stdout, &stderr) != exitDone {
			return stderr.String()
		}
		return stdout.String()
	}

	recommend(model.Sampling{Temperature: new(50.0), Stop: []string{" is"}, MaxTokens: 20})
	assert.NotContains(t, answer("chat", "--seed", "1"), "The capital")
	assert.Equal(t, "The capital of France\n", answer("chat", "--temperature", "0"))
	assert.Equal(t, paris, answer("chat", "--top-k", "1", "--stop", "Lima"))
	assert.Equal(t, paris, answer("chat", "--seed", "1", "--no-sampling-defaults"))
	assert.Equal(t, paris, answer("run", "--prompt", question))

	recommend(model.Sampling{Unsupported: []string{"num_beams"}})
	assert.Regexp(t, "num_beams.*--no-sampling-defaults", answer("chat"))
	assert.Regexp(t, "num_beams.*--no-sampling-defaults", answer("serve", "--listen", "127.0.0.1:0"))
	assert.Equal(t, paris, answer("run", "--prompt", question))
}

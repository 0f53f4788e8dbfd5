package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPromptInAnotherEncodingIsRefused(t *testing.T) {
	var stderr strings.Builder
	status := execute(t.Context(), []string{"tokenize", "model.gguf", "--prompt", "caf\xe9"}, strings.NewReader(""), io.Discard, &stderr)
	assert.Equal(t, 2, status)
	assert.Contains(t, stderr.String(), "--prompt: the encoding is not UTF-8")
}

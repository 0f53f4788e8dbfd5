package lineedit

import (
	"bufio"
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"
)

func TestPipedLines(t *testing.T) {
	r := New(strings.NewReader("\uFEFFone\r\ntwo\\\r\nthree\r\nfour\\"), io.Discard)
	for _, want := range []string{"one", "two\nthree", "four"} {
		got, err := r.Read(t.Context(), "> ")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := r.Read(t.Context(), "> ")
	assert.ErrorIs(t, err, io.EOF)
}

func TestAnOverlongLineIsRefused(t *testing.T) {
	lines := scanLines(strings.NewReader("a long line"))
	lines.Buffer(nil, 4) // reaching the real limit takes seconds
	r := &Reader{plain: func() *bufio.Scanner { return lines }}
	_, err := r.Read(t.Context(), "> ")
	assert.ErrorContains(t, err, "limit of 16 MiB")
}

func TestAWaitingReadCanBeCancelled(t *testing.T) {
	in, silent := io.Pipe()
	defer func() { _ = silent.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := New(in, io.Discard).Read(ctx, "> ")
	assert.ErrorIs(t, err, context.Canceled)
}

func TestKeys(t *testing.T) {
	in, keyboard, err := os.Pipe()
	require.NoError(t, err)
	screen, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer func() { _, _, _ = in.Close(), keyboard.Close(), screen.Close() }()
	c := &console{in: in, out: screen}
	r := &Reader{console: c, editor: term.NewTerminal(c, "")}
	for _, typed := range []struct {
		keys, message string
		err           error
	}{
		{"b\x1b[1~a\x1b[4~c\r", "abc", nil},
		{"dropped\x03", "", ErrInterrupted},
		{"\x1bOA!\r", "abc!", nil},
		{"\x1b[200~one\rtwo\x1b[201~\r", "one\ntwo", nil},
		{"\x04", "", io.EOF},
	} {
		_, err := keyboard.WriteString(typed.keys)
		require.NoError(t, err)
		message, err := r.readMessage("> ")
		assert.Equal(t, typed.message, message)
		assert.ErrorIs(t, err, typed.err)
	}
}

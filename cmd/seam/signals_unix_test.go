//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoWayOfEndingLeavesATemporaryFile(t *testing.T) {
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE} {
		t.Run(s.String(), func(t *testing.T) {
			if signal.Ignored(s) {
				t.Skip("the command would ignore it too")
			}
			scratch, demo := t.TempDir(), exec.Command("seam", "demo")
			demo.Env = append(os.Environ(), "TMPDIR="+scratch)
			stdout, err := demo.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, demo.Start())
			_, err = stdout.Read(make([]byte, 1))
			require.NoError(t, err)
			if s == syscall.SIGPIPE {
				require.NoError(t, stdout.Close())
			} else {
				require.NoError(t, demo.Process.Signal(s))
			}
			_ = demo.Wait() // it may have finished first
			left, err := os.ReadDir(scratch)
			require.NoError(t, err)
			assert.Empty(t, left)
		})
	}
}

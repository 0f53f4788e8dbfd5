//go:build unix

package remote

import (
	"os/exec"
	"syscall"
)

// endWithItsChildren makes the cancelling of a command reach the compilers that it has started.
func endWithItsChildren(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

//go:build !unix

package remote

import "os/exec"

// endWithItsChildren has nothing to do where no agent runs.
func endWithItsChildren(*exec.Cmd) {}

// Package child runs Qualcomm's compiler in a process of its own, because it can abort.
// The two processes talk through files in a folder, since the libraries write to standard output.
package child

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
	"github.com/seam/seam/ir/target"
)

const (
	requestFile = "request.json"
	replyFile   = "reply.json"
)

// Request asks for sessions to be opened, in order, for one SoC.
type Request struct {
	SoC      *target.Target
	Sessions []ort.Config
	// ListCPUNodes asks which nodes of the last session the provider left to the CPU.
	ListCPUNodes bool
}

type reply struct {
	CPUNodes []ort.Node
	Failure  *vendorlib.Failure
	Error    string
}

// Ask runs command with dir as its last argument; the program must pass that to Serve. A crash
// is returned as a *vendorlib.Failure, like a refusal.
func Ask(ctx context.Context, command []string, dir string, r Request) ([]ort.Node, error) {
	if len(command) == 0 {
		return nil, errors.New("the Compiler has no Command: set it to a program that calls ServeCompiler")
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, requestFile), encoded, 0o600); err != nil {
		return nil, err
	}
	process := exec.CommandContext(ctx, command[0], append(slices.Clone(command[1:]), dir)...)
	exit := process.Run()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	var answer reply
	if encoded, err = os.ReadFile(filepath.Join(dir, replyFile)); err != nil || json.Unmarshal(encoded, &answer) != nil {
		if _, ran := errors.AsType[*exec.ExitError](exit); !ran {
			return nil, fmt.Errorf("cannot start the process for Qualcomm's compiler: %w", errors.Join(exit, err))
		}
		return nil, vendorlib.Crashed()
	}
	switch {
	case answer.Failure != nil:
		return nil, answer.Failure
	case answer.Error != "":
		return nil, errors.New(answer.Error)
	}
	return answer.CPUNodes, nil
}

// Serve answers the request in dir.
func Serve(dir string) error {
	var r Request
	encoded, err := os.ReadFile(filepath.Join(dir, requestFile))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(encoded, &r); err != nil {
		return err
	}
	var answer reply
	if answer.CPUNodes, err = r.open(); err != nil && !errors.As(err, &answer.Failure) {
		answer.Error = err.Error()
	}
	if encoded, err = json.Marshal(answer); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, replyFile), encoded, 0o600)
}

// open leaves the sessions to the end of the process: those that share weights need each other.
func (r Request) open() ([]ort.Node, error) {
	libraries, err := vendorlib.Load()
	if err != nil {
		return nil, err
	}
	var last *ort.Session
	for _, config := range r.Sessions {
		if last, err = libraries.Open(config, r.SoC); err != nil {
			return nil, err
		}
	}
	if !r.ListCPUNodes || last == nil {
		return nil, nil
	}
	return last.NodesOnCPU()
}

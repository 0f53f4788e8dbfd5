// Package child runs Qualcomm's compiler and emulator in a process of their own, because they can
// abort. A request and its reply are files in a folder, since the libraries write to standard output.
package child

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/target"
)

const (
	requestFile = "request.json"
	replyFile   = "reply.json"
	// replied is the line by which the child says that the reply is written.
	replied = "seam: replied"
)

// Request asks for sessions to be opened, in order, for one SoC.
type Request struct {
	SoC      *target.Target
	Sessions []ort.Config
	// ListCPUNodes asks which nodes of the last session the provider left to the CPU.
	ListCPUNodes bool
	// Run, if set, is done on the last session.
	Run *Run
}

// Run is one run of a session.
type Run struct {
	InputNames, OutputNames []string
	Inputs                  []Tensor
	// Outputs have their types, and no data.
	Outputs []Tensor
}

// Tensor is a tensor's stored numbers.
type Tensor struct {
	DType ir.DType
	Shape []int
	Data  []byte
}

// Stored returns a copy of t.
func (t Tensor) Stored() *ir.Tensor {
	stored := ir.NewTensor(t.DType, t.Shape...)
	copy(stored.Data, t.Data)
	return stored
}

// Reply is what a request asked for.
type Reply struct {
	CPUNodes []ort.Node
	Outputs  []Tensor
}

type answer struct {
	Reply
	Failure *vendorlib.Failure
	Error   string
}

// Worker puts requests to child processes, one at a time. Its zero value is ready.
type Worker struct {
	mu      sync.Mutex
	keepers int
	process *process
}

type process struct {
	*exec.Cmd
	soc      int
	requests io.WriteCloser
	output   *bufio.Reader
}

// Keep lets one process answer many requests, which saves loading the libraries for each, until
// release is called.
func (w *Worker) Keep() (release func()) {
	add := func(keepers int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.keepers += keepers; w.keepers == 0 {
			w.stop()
		}
	}
	add(1)
	return func() { add(-1) }
}

// Ask has a request answered by command, which gets dir as its last argument and must pass that to
// Serve. A crash is returned as a *vendorlib.Failure, like a refusal.
func (w *Worker) Ask(ctx context.Context, command []string, dir string, r Request) (Reply, error) {
	if len(command) == 0 {
		return Reply{}, errors.New("the Compiler has no Command: set it to a program that calls ServeCompiler")
	}
	if err := writeJSON(filepath.Join(dir, requestFile), r); err != nil {
		return Reply{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// The libraries set themselves up for one SoC, and sessions that share weights leave state behind.
	shares := len(r.Sessions) > 1
	if w.process != nil && (shares || w.process.soc != r.SoC.SoCModel) {
		w.stop()
	}
	reply, err := w.exchange(ctx, command, dir, r.SoC)
	// After a failure the libraries' state is in doubt.
	if err != nil || shares || w.keepers == 0 {
		w.stop()
	}
	return reply, err
}

func (w *Worker) exchange(ctx context.Context, command []string, dir string, soc *target.Target) (_ Reply, err error) {
	if w.process != nil {
		_, _ = fmt.Fprintln(w.process.requests, dir) // a process that has ended shows by its silence
	} else if w.process, err = start(command, dir, soc); err != nil {
		return Reply{}, fmt.Errorf("cannot start the process for Qualcomm's compiler: %w", err)
	}
	p := w.process
	defer context.AfterFunc(ctx, func() { _ = p.Process.Kill() })()
	for line := ""; err == nil && strings.TrimSpace(line) != replied; {
		line, err = p.output.ReadString('\n')
	}
	var a answer
	switch {
	case ctx.Err() != nil:
		return Reply{}, ctx.Err()
	case readJSON(filepath.Join(dir, replyFile), &a) != nil:
		return Reply{}, vendorlib.Crashed()
	case a.Failure != nil:
		return Reply{}, a.Failure
	case a.Error != "":
		return Reply{}, errors.New(a.Error)
	}
	return a.Reply, nil
}

func start(command []string, dir string, soc *target.Target) (*process, error) {
	p := &process{Cmd: exec.Command(command[0], append(slices.Clone(command[1:]), dir)...), soc: soc.SoCModel}
	output, err := p.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if p.requests, err = p.StdinPipe(); err != nil {
		return nil, err
	}
	if err := p.Start(); err != nil {
		return nil, err
	}
	p.output = bufio.NewReader(output)
	return p, nil
}

func (w *Worker) stop() {
	if w.process != nil {
		_ = w.process.Process.Kill()
		_ = w.process.Wait()
		w.process = nil
	}
}

func writeJSON(path string, v any) error {
	encoded, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return os.WriteFile(path, encoded, 0o600)
}

func readJSON(path string, v any) error {
	encoded, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, v)
}

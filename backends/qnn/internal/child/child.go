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
	"regexp"
	"runtime/debug"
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
	// A child knows itself by both of these, so that neither a user's words nor an inherited
	// environment make one.
	argument, variable = "seam-qnn-compiler", "SEAM_QNN_CHILD"
)

// Request asks for a session to be opened.
type Request struct {
	Libraries *vendorlib.Libraries
	SoC       *target.Target
	Session   ort.Config
	// ListCPUNodes asks which nodes of the session the provider left to the CPU.
	ListCPUNodes bool
	// Run, if set, is done on the session.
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

// Ask has a request answered in dir by a copy of command, which is a program that links this package,
// or if that is empty of this program. Where no copy can be started, this process answers. A crash
// is returned as a *vendorlib.Failure, like a refusal.
func (w *Worker) Ask(ctx context.Context, command []string, dir string, r Request) (Reply, error) {
	if err := writeJSON(filepath.Join(dir, requestFile), r); err != nil {
		return Reply{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// The libraries set themselves up for one SoC.
	if w.process != nil && w.process.soc != r.SoC.SoCModel {
		w.stop()
	}
	var err error
	if w.process != nil {
		_, _ = fmt.Fprintln(w.process.requests, dir) // a process that has ended shows by its silence
	} else if w.process, err = start(command, dir, r.SoC); err != nil && len(command) > 0 {
		return Reply{}, fmt.Errorf("cannot start the process for Qualcomm's compiler: %w", err)
	} else if err != nil {
		var here server
		defer here.close()
		return here.answer(r)
	}
	reply, err := w.process.await(ctx, dir)
	// After a failure the libraries' state is in doubt.
	if err != nil || w.keepers == 0 {
		w.stop()
	}
	return reply, err
}

// logLine matches what ONNX Runtime's own logger writes, which may be in colour.
var logLine = regexp.MustCompile(`\[[WEF]:onnxruntime.*?\] ([^\x1b]*)`)

func (p *process) await(ctx context.Context, dir string) (_ Reply, err error) {
	defer context.AfterFunc(ctx, func() { _ = p.Process.Kill() })()
	var log []string
	for line := ""; err == nil && strings.TrimSpace(line) != replied; {
		line, err = p.output.ReadString('\n')
		if match := logLine.FindStringSubmatch(line); match != nil && len(log) < ort.KeptLogLines {
			log = append(log, match[1])
		}
	}
	var a answer
	switch {
	case ctx.Err() != nil:
		return Reply{}, ctx.Err()
	case readJSON(filepath.Join(dir, replyFile), &a) != nil:
		return Reply{}, vendorlib.Crashed()
	case a.Failure != nil:
		return Reply{}, a.Failure.WithLog(log)
	case a.Error != "":
		return Reply{}, errors.New(a.Error)
	}
	return a.Reply, nil
}

// thisProgram fails in a library, whose process is another's program.
var thisProgram = func() (string, error) {
	isLibrary := func(s debug.BuildSetting) bool { return s.Key == "-buildmode" && s.Value != "exe" && s.Value != "pie" }
	if info, ok := debug.ReadBuildInfo(); !ok || slices.ContainsFunc(info.Settings, isLibrary) {
		return "", errors.New("a library has no program of its own")
	}
	return os.Executable()
}

func start(command []string, dir string, soc *target.Target) (*process, error) {
	if len(command) == 0 {
		program, err := thisProgram()
		if err != nil {
			return nil, err
		}
		command = []string{program}
	}
	p := &process{Cmd: exec.Command(command[0], slices.Concat(command[1:], []string{argument, dir})...), soc: soc.SoCModel}
	p.Env = append(os.Environ(), variable+"=1")
	output, err := p.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if p.requests, err = p.StdinPipe(); err != nil {
		return nil, err
	}
	p.Stderr, p.output = p.Stdout, bufio.NewReader(output)
	if err := p.Start(); err != nil {
		return nil, err
	}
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

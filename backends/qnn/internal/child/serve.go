package child

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
	"github.com/seam/seam/ir"
)

// A child does its work here and never reaches main, so a program needs no code to be one. A thread of
// the libraries that called back into Go would wait for main, which is why a child's log is text.
func init() {
	if len(os.Args) == 3 && os.Args[1] == argument && os.Getenv(variable) != "" {
		if err := serve(os.Args[2]); err != nil {
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// serve answers the request in dir, and then those in the folders that standard input names, one
// on a line, until it ends.
func serve(dir string) error {
	s := server{isChild: true}
	for more := bufio.NewScanner(os.Stdin); ; dir = more.Text() {
		var r Request
		if err := readJSON(filepath.Join(dir, requestFile), &r); err != nil {
			return err
		}
		var a answer
		var err error
		if a.Reply, err = s.answer(r); err != nil && !errors.As(err, &a.Failure) {
			a.Error = err.Error()
		}
		if err := writeJSON(filepath.Join(dir, replyFile), a); err != nil {
			return err
		}
		if _, err := fmt.Fprintf(os.Stdout, "\n%s\n", replied); err != nil || !more.Scan() {
			return err
		}
	}
}

// server closes a session only once the next is open: with none open, the provider unloads its backend.
type server struct {
	isChild bool
	last    *ort.Session
}

func (s *server) close() {
	if s.last != nil {
		s.last.Close()
	}
}

func (s *server) answer(r Request) (reply Reply, _ error) {
	libraries, err := r.Libraries.Load(s.isChild)
	if err != nil {
		return reply, err
	}
	session, err := libraries.Open(r.Session, r.SoC)
	if err != nil {
		return reply, err
	}
	s.close()
	s.last = session
	switch {
	case r.ListCPUNodes:
		reply.CPUNodes, err = session.NodesOnCPU()
	case r.Run != nil:
		binding := session.Bind(r.Run.InputNames, r.Run.OutputNames)
		defer binding.Close()
		reply.Outputs, err = r.Run.on(binding)
	}
	return reply, err
}

func (r *Run) on(binding *ort.Binding) (outputs []Tensor, _ error) {
	stored := func(list []Tensor) (tensors []*ir.Tensor) {
		for _, t := range list {
			tensors = append(tensors, t.Stored())
		}
		return tensors
	}
	out := stored(r.Outputs)
	if err := binding.Run(out, stored(r.Inputs), nil); err != nil {
		return nil, vendorlib.Explain(err)
	}
	for _, t := range out {
		outputs = append(outputs, Tensor{t.DType, t.Shape, t.Data})
	}
	return outputs, nil
}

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

// Serve answers the request in dir, and then those in the folders that standard input names, one
// on a line, until it ends.
func Serve(dir string) error {
	var s server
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
type server struct{ closeLast func() }

func (s *server) answer(r Request) (reply Reply, _ error) {
	libraries, err := vendorlib.Load()
	if err != nil {
		return reply, err
	}
	var last *ort.Session
	for _, config := range r.Sessions { // several share their weights, and stay open for each other
		if last, err = libraries.Open(config, r.SoC); err != nil {
			return reply, err
		}
	}
	if s.closeLast != nil {
		s.closeLast()
	}
	s.closeLast = last.Close
	switch {
	case r.ListCPUNodes:
		reply.CPUNodes, err = last.NodesOnCPU()
	case r.Run != nil:
		binding := last.Bind(r.Run.InputNames, r.Run.OutputNames)
		s.closeLast = binding.Close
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
	if err := binding.Run(out, stored(r.Inputs), ""); err != nil {
		return nil, vendorlib.Explain(err)
	}
	for _, t := range out {
		outputs = append(outputs, Tensor{t.DType, t.Shape, t.Data})
	}
	return outputs, nil
}

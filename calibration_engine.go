package seam

import (
	"errors"

	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

// calibrationEngine lends the tuned kernels to the quantizer.
type calibrationEngine struct {
	backend *cpu.Backend
	product cpu.Kernel
	// failure is the first error of Multiply, whose results are worthless from then on.
	failure error
}

func (*calibrationEngine) Open(g *ir.Graph, observe func(*ir.Value, *ir.Tensor)) (model.Runner, func(), error) {
	return openNative(&model.Entry{Graph: g}, observe)
}

func (e *calibrationEngine) Multiply(c, a, b []float32, m, n, k int) {
	if e.backend == nil && e.failure == nil {
		e.failure = e.start()
	}
	if e.failure == nil {
		e.failure = e.product([]*ir.Tensor{ir.FromSlice(c, m, n)}, []*ir.Tensor{ir.FromSlice(a, m, k), ir.FromSlice(b, n, k)})
	}
}

func (e *calibrationEngine) start() (err error) {
	if e.backend, err = cpu.New(0); err != nil {
		return err
	}
	var b ir.Builder
	matrix := ir.TypeOf(ir.F32, -1, -1)
	e.product, err = e.backend.Kernel(b.Emit(op.Linear{}, b.Input("a", matrix), b.Input("b", matrix)).Def)
	if err == nil && e.product == nil {
		err = errors.New("internal error: there is no kernel for a matrix product")
	}
	return err
}

func (e *calibrationEngine) close() {
	if e.backend != nil {
		e.backend.Close()
	}
}

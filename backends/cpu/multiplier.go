package cpu

import (
	"errors"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// Multiplier lends the tuned matrix product to code that has no graph. The zero value is ready.
type Multiplier struct {
	backend *Backend
	product Kernel
	failure error
}

// Multiply sets c[m,n] to a[m,k] times b[n,k] transposed. Close reports its errors.
func (e *Multiplier) Multiply(c, a, b []float32, m, n, k int) {
	if e.backend == nil && e.failure == nil {
		e.failure = e.start()
	}
	if e.failure == nil {
		e.failure = e.product([]*ir.Tensor{ir.FromSlice(c, m, n)}, []*ir.Tensor{ir.FromSlice(a, m, k), ir.FromSlice(b, n, k)})
	}
}

func (e *Multiplier) start() (err error) {
	if e.backend, err = New(0); err != nil {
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

// Close returns the first error of Multiply, whose results are worthless from then on.
func (e *Multiplier) Close() error {
	if e.backend != nil {
		e.backend.Close()
	}
	return e.failure
}

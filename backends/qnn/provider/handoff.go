package provider

import (
	"context"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
)

// passThrough returns a graph that does no more than give back count integers, which every SoC
// can do.
func passThrough(count int) *ir.Graph {
	var b ir.Builder
	b.Output("y", b.Emit(op.Reshape{}, b.Input("x", ir.TypeOf(ir.I32, count)), op.Ints(1, -1)))
	g, _ := b.Graph() // any vector can be made a row
	return g
}

// PrepareHandOff returns a call that moves the given bytes, half to the runtime and half back,
// and computes nothing. Timing it shows what a region's hand-off costs.
func (o *Offloader) PrepareHandOff(bytes int) (func() error, error) {
	count := bytes/2/ir.I32.Size() + 1
	opened, err := o.compile(passThrough(count), plan.Region{}, "")
	if err != nil {
		return nil, err
	}
	tensor := func(shape ...int) []*ir.Tensor {
		return []*ir.Tensor{{DType: ir.I32, Shape: shape, Data: o.Allocate(count * ir.I32.Size())}}
	}
	run, there, back := o.bind(opened), tensor(count), tensor(1, count)
	return func() error { return run(context.Background(), back, there) }, nil
}

package trial

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

const (
	// A result is right if it is within agreed of its largest value, or within steps of its encoding.
	agreed = 0.01
	steps  = 2
	// Past that it is still right if the graph magnifies rounding so: if it is within roundingMargin
	// of what one of the perturbed evaluations gives, in which each node rounds at random.
	perturbations  = 3
	roundingMargin = 3
	// One element in strays may be further off.
	strays = 2000

	// leastScale keeps results near zero from being held to more than fp16's smallest numbers give.
	leastScale = 1e-3
)

func numbers(t *ir.Tensor) []float64 {
	plain, err := t.Plain()
	if err != nil {
		return []float64{math.NaN()}
	}
	return plain.Floats()
}

func hasNaN(t *ir.Tensor) bool {
	return t.DType.IsFloat() && slices.ContainsFunc(t.Floats(), math.IsNaN)
}

func isReal(v ir.Type) bool { return v.Plain().DType.IsFloat() }

// distance is how far got is from want: for real numbers, the largest difference as a share of the
// largest value, and for integers the share that differs. It is 0 within an encoding's few steps.
func distance(want, got *ir.Tensor) float64 {
	a, b := numbers(want), numbers(got)
	if len(a) != len(b) {
		return math.Inf(1)
	}
	largest, differing := leastScale, 0
	for i, x := range a {
		if x != b[i] {
			differing++
		}
		// What is past fp16's range, such as a mask's fill, need only be so on the device too.
		if math.Abs(x) >= ir.MaxHalf && math.Abs(b[i]) >= ir.MaxHalf/2 && x*b[i] > 0 {
			b[i] = 0
			continue
		}
		if largest, b[i] = max(largest, min(math.Abs(x), ir.MaxHalf)), math.Abs(x-b[i]); math.IsNaN(b[i]) {
			b[i] = math.Inf(1)
		}
	}
	if !isReal(want.Type()) || differing == 0 {
		return float64(differing) / float64(max(len(a), 1))
	}
	slices.Sort(b)
	off := b[len(b)-1-len(b)/strays]
	if step, _, _ := want.Quant.Scalar(); off < (steps+0.5)*float64(step) {
		return 0
	}
	return off / largest
}

func describe(v *ir.Value, off float64) string {
	switch {
	case !isReal(v.Type):
		return fmt.Sprintf("%s of the elements of %s differ", units.Percent(off), v.Label())
	case off > 1:
		return v.Label() + " is off by more than its largest value"
	}
	return fmt.Sprintf("%s is off by %s of its largest value", v.Label(), units.Percent(off))
}

// perturber evaluates nodes as a device may that rounds in a way of its own: each float that it reads
// is off by up to a unit in fp16's last place, and each code that it writes by up to one step.
type perturber struct{ *rand.Rand }

func newPerturber(seed int) *perturber { return &perturber{rand.New(rand.NewPCG(uint64(seed), 1))} }

func (s *perturber) evaluate(ctx context.Context, n *ir.Node, in []*ir.Tensor) ([]*ir.Tensor, error) {
	if op.Has(n.Op, op.Moves) {
		return ir.Evaluate(ctx, n, in, nil)
	}
	for i, t := range in {
		if t != nil && !n.In[i].IsConst() && t.DType.IsFloat() && t.Items == nil {
			in[i] = s.perturbed(t, func(x float64) float64 { return max(math.Abs(x)/1024, 0x1p-24) })
		}
	}
	unrounded := *n
	unrounded.Out = nil
	for _, v := range n.Out {
		unrounded.Out = append(unrounded.Out, &ir.Value{Type: v.Plain()})
	}
	out, err := ir.Evaluate(ctx, &unrounded, in, nil)
	for i := 0; err == nil && i < len(out); i++ {
		if v := n.Out[i]; v.Quant != nil {
			step, _, _ := v.Quant.Scalar()
			// Sixteen-bit results pass through fp16, or through tables that are no finer.
			reach := func(x float64) float64 { return max(float64(step)/2, math.Abs(x)/1024) }
			out[i], err = ir.Quantize(s.perturbed(out[i], reach), v.DType, v.Quant)
		}
	}
	return out, err
}

// perturbed returns t with each element x moved at random, by at most reach(x).
func (s *perturber) perturbed(t *ir.Tensor, reach func(x float64) float64) *ir.Tensor {
	values := t.Floats()
	for i, x := range values {
		if x != 0 && !math.IsInf(x, 0) {
			values[i] += (2*s.Float64() - 1) * reach(x)
		}
	}
	return ir.FromFloats(t.DType, values, t.Shape...)
}

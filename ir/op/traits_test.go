package op_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func TestEveryOpSaysWhatWorkItDoes(t *testing.T) {
	for _, name := range op.Names() {
		o, _ := op.ByName(name)
		_, countsMACs := o.(ir.Product)
		assert.NotZero(t, op.WorkOf(o), name)
		assert.Equal(t, countsMACs, op.WorkOf(o) == op.WorkProduct, name)
	}
}

// checkTraits holds a node's traits to what its evaluation gave.
func checkTraits(t *testing.T, n *ir.Node, in, results []*ir.Tensor) {
	if !op.Has(n.Op, op.Copies) {
		return
	}
	var given []float64
	if !op.Has(n.Op, op.Moves) {
		given = []float64{0} // what a Pad adds by default
	}
	for _, v := range op.Sources(n) {
		given = append(given, in[slices.Index(n.In, v)].Floats()...)
	}
	for _, result := range results {
		require.Subset(t, given, result.Floats(), "%#v", n.Op)
	}
}

func TestFunctionsHaveTheTraitsThatTheyClaim(t *testing.T) {
	functions := []op.Unary{op.LeakyRelu(0.1), op.Elu(2), op.Clip(-1, 3), op.HardSigmoid(0.2, 0.5)}
	for _, name := range op.Names() {
		o, _ := op.ByName(name)
		if u, is := o.(op.Unary); is && u.Function() != nil {
			functions = append(functions, u)
		}
	}
	for _, u := range functions {
		f := u.Function()
		low, high := u.Varies()
		for x := -30.0; x < 30; x += 0.0625 {
			y, inside := f(x), min(max(x, float64(low)), float64(high))
			for trait, holds := range map[op.Trait]bool{
				op.Monotonic:   (f(x+0.0625)-y)*(f(30)-f(-30)) >= 0,
				op.Rounds:      y == math.Trunc(y),
				op.Clamps:      y == inside,
				op.Gated:       y >= max(op.GatedFloor, min(x, 0)) && y <= max(x, 0),
				op.Decays:      x > -16 || math.Abs(y-f(-100)) < 1e-5,
				op.Homogeneous: f(4*x) == 4*y,
				op.NeverGrows:  math.Abs(y) <= max(math.Abs(x), 1),
			} {
				if op.Has(u, trait) && !holds {
					t.Fatalf("%s lacks trait %#x at %g", u.Fn, trait, x)
				}
			}
			if inside != x {
				require.InDelta(t, f(inside), y, 1.0/(1<<16), "%s varies at %g", u.Fn, x)
			}
			if formula := u.Formula(); formula != nil {
				got, _ := formula(evaluator(t), ir.Const(ir.Scalar(x))).Float()
				require.InDelta(t, y, got, 1e-12*math.Abs(y), "the formula of %s at %g", u.Fn, x)
			}
		}
	}
}

// evaluator computes each op on constants as it is emitted, and holds the result to fp16's range.
func evaluator(t *testing.T) func(ir.Op, ...*ir.Value) *ir.Value {
	return func(o ir.Op, in ...*ir.Value) *ir.Value {
		operands := make([]*ir.Tensor, len(in))
		for i, v := range in {
			x, _ := v.Float()
			operands[i] = ir.Scalar(x)
		}
		results, err := ir.Evaluate(t.Context(), &ir.Node{Op: o}, operands, nil)
		require.NoError(t, err)
		require.Less(t, math.Abs(results[0].Floats()[0]), 65504.0)
		return ir.Const(results[0])
	}
}

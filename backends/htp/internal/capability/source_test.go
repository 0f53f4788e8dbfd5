package capability

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// file builds the nodes of an ONNX file by hand.
type file []*ir.ONNXNode

func (f *file) add(name string, result ir.Type, in ...*ir.Value) *ir.Value {
	out := &ir.Value{Type: result, Name: name}
	*f = append(*f, &ir.ONNXNode{Name: name, Op: name, Opset: 15, In: in, Out: []*ir.Value{out}})
	return out
}

func TestTheRuntimeMergesEqualNodesAndDropsIdleOnes(t *testing.T) {
	var f file
	row := ir.TypeOf(ir.F32, 4)
	x := &ir.Value{Type: row, Name: "x"}
	whole := f.add("Slice", row, x, op.Ints(0), op.Ints(math.MaxInt64))
	y := f.add("Sub", row, f.add("Erf", row, x), f.add("Erf", row, whole))
	verdicts := checkerFor(t, "sm8650").AsIs(f, []*ir.Value{y})
	assert.True(t, verdicts[0].Folded)
	assert.Same(t, f[2], verdicts[1].MergedInto, "it keeps the one that it meets first, coming from the output")
	assert.Nil(t, verdicts[2].MergedInto)
	assert.Equal(t, []bool{false, false, true}, []bool{verdicts[1].Supported, verdicts[2].Supported, verdicts[3].Supported})
}

func TestALostRankSpreadsUntilAResultIsAScalar(t *testing.T) {
	var f file
	scalar := ir.TypeOf(ir.I64)
	x := &ir.Value{Type: ir.TypeOf(ir.Bool, 2, 3).WithoutShape(), Name: "x"}
	shape := f.add("Shape", ir.TypeOf(ir.I64, 2), f.add("Not", ir.TypeOf(ir.Bool, 2, 3), x))
	y := f.add("Abs", scalar, f.add("Gather", scalar, shape, ir.Const(ir.Scalar(int64(1)))))
	for i, v := range checkerFor(t, "sm8650").AsIs(f, []*ir.Value{y}) {
		assert.Equal(t, f[i].Op == "Abs", v.Supported, f[i].Op)
		assert.False(t, v.Folded, f[i].Op)
	}
}

package op_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/op"
)

var attributeValues = []string{
	"0", "1", "2", "-1", "3", "true", "f32", "i64", "u8", "[1]", "[2]", "[1,1]", "[1,0]", "[2,1]", "[0,1,1,0]", "[-1,2]",
	"relu", "sum", "max", "add", "constant", "reflect", "upper", "nearest", "linear", "cubic", "zeros", "half_pixel", "floor",
}

// arbitraryOp sets some attributes to whichever of attributeValues they can hold.
func arbitraryOp(random *rand.Rand, prototype ir.Op) ir.Op {
	var attributes []op.Attribute
	for _, name := range op.AttributeNames(prototype) {
		for range 4 {
			a := op.Attribute{Name: name, Value: attributeValues[random.IntN(len(attributeValues))]}
			if _, err := op.New(prototype.Name(), []op.Attribute{a}, nil); err == nil && random.IntN(3) > 0 {
				attributes = append(attributes, a)
				break
			}
		}
	}
	o, _ := op.New(prototype.Name(), attributes, nil)
	return o
}

func arbitraryOperands(random *rand.Rand) []*ir.Tensor {
	in, usualRank := make([]*ir.Tensor, random.IntN(4)+random.IntN(3)), random.IntN(5)
	for i := range in {
		d, rank := ir.F32, usualRank
		switch random.IntN(8) {
		case 0:
			continue
		case 1, 2:
			d, rank = ir.I64, random.IntN(2)
		case 3:
			d, rank = []ir.DType{ir.F32, ir.I32, ir.U8, ir.Bool}[random.IntN(4)], random.IntN(5)
		}
		shape := make([]int, rank)
		for axis := range shape {
			shape[axis] = []int{0, 1, 1, 2, 2, 2, 2, 2, 2, 3}[random.IntN(10)]
		}
		numbers := make([]float64, ir.Count(shape))
		for j := range numbers {
			numbers[j] = float64(random.IntN(5) - 1)
		}
		in[i] = ir.FromFloats(d, numbers, shape...)
	}
	return in
}

// Graphs come from strangers' files, so whatever an op's Infer accepts, its Eval must survive,
// and must answer with the types that were inferred before the operands were known.
func TestEvalSurvivesWhateverInferAccepts(t *testing.T) {
	for _, name := range op.Names() {
		prototype, _ := op.ByName(name)
		if _, control := prototype.(ir.Control); control {
			continue
		}
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			for range 100 {
				o := arbitraryOp(random, prototype)
				for range 30 {
					checkContract(t, o, arbitraryOperands(random))
				}
			}
		})
	}
}

func checkContract(t *testing.T, o ir.Op, in []*ir.Tensor) {
	values, types := make([]*ir.Value, len(in)), make([]ir.Type, len(in))
	for i, x := range in {
		if x != nil {
			types[i], values[i] = x.Type(), &ir.Value{Type: x.Type()}
		}
	}
	defer func() {
		if fault := recover(); fault != nil {
			t.Fatalf("%#v on %v: %v", o, types, fault)
		}
	}()
	inferred, err := ir.Infer(o, values)
	if err != nil {
		return
	}
	results, _ := ir.Evaluate(t.Context(), &ir.Node{Op: o}, in, &kv.Cache{})
	for i, result := range results {
		if !inferred[i].Holds(result) {
			t.Fatalf("%#v on %v gives %v, want %v", o, types, result.Type(), inferred[i])
		}
	}
	checkTraits(t, &ir.Node{Op: o, In: values}, in, results)
}

func TestAttributesSurviveAsText(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, name := range op.Names() {
		prototype, _ := op.ByName(name)
		if _, control := prototype.(ir.Control); control {
			continue
		}
		o := arbitraryOp(random, prototype)
		again, err := op.New(name, op.Attributes(o), nil)
		require.NoError(t, err)
		assert.True(t, reflect.DeepEqual(o, again), fmt.Sprintf("%#v became %#v", o, again))
	}
}

package ir_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/text"
)

const chain = `
	%x = input f32[n<=4,3]
	%a = relu %x  # first
	%b = add %a, %x  # second
	%c = neg %b
	output %c`

func TestVerifyNamesTheFault(t *testing.T) {
	for want, spoil := range map[string]func(g *ir.Graph){
		`node "second" (add): "a" is used before it is defined`: func(g *ir.Graph) { g.Nodes[0], g.Nodes[1] = g.Nodes[1], g.Nodes[0] },
		`"a" is defined twice`:         func(g *ir.Graph) { g.Nodes[1] = g.Nodes[0] },
		`has type f32[2,2], want f32[`: func(g *ir.Graph) { g.Nodes[0].Out[0].Type = ir.TypeOf(ir.F32, 2, 2) },
		`operand 1 is missing`:         func(g *ir.Graph) { g.Nodes[1].In[1] = nil },
		`output "c"`:                   func(g *ir.Graph) { g.Nodes = g.Nodes[:2] },
	} {
		original := irtest.Parse(t, chain)
		g := original.Clone()
		spoil(g)
		assert.ErrorContains(t, ir.Verify(g), want)
		assert.NoError(t, ir.Verify(original), "a clone shares nothing")
	}
}

func TestBuilderKeepsItsFirstError(t *testing.T) {
	b := ir.Builder{Sources: []string{"sum"}}
	x := b.Input("x", ir.TypeOf(ir.F32, 2))
	b.Output("y", b.Emit(op.Softmax{Axis: 7}, b.Emit(op.Add, x, b.Input("u", ir.TypeOf(ir.F32, 3)))))
	_, err := b.Graph()
	assert.EqualError(t, err, `node "sum" (add): shapes [2] and [3] do not broadcast`)
}

func TestBuilderRefusesHugeTensors(t *testing.T) {
	var b ir.Builder
	b.Emit(op.Expand{}, b.Input("x", ir.TypeOf(ir.F32, 1)), op.Ints(1<<40, 1<<40))
	assert.ErrorContains(t, b.Err(), "over the limit of 16 GiB")
}

func TestExtractMakesAGraphOfARun(t *testing.T) {
	g := irtest.Parse(t, chain)
	part, in, out := g.Extract(1, 2, g.Users())
	require.NoError(t, ir.Verify(part))
	assert.Equal(t, []*ir.Value{g.Nodes[0].Out[0], g.Inputs[0]}, in)
	assert.Equal(t, g.Nodes[1].Out, out)
	assert.Contains(t, text.Print(part), "%b = add %a, %x")
}

func TestInputsAreHeldToTheirTypes(t *testing.T) {
	g := irtest.Parse(t, chain)
	check := func(x *ir.Tensor) error { return g.CheckInputs([]*ir.Tensor{x}) }
	assert.NoError(t, check(ir.NewTensor(ir.F32, 4, 3)))
	assert.EqualError(t, check(ir.NewTensor(ir.F32, 5, 3)), `input "x" is f32[5,3], but the model takes f32[n<=4,3]`)
	assert.Error(t, check(ir.NewTensor(ir.I32, 4, 3)))
	assert.Error(t, check(ir.NewTensor(ir.F32, 12)))
	assert.ErrorContains(t, check(&ir.Tensor{DType: ir.F32, Shape: []int{1, 3}}), "has 0 bytes")
}

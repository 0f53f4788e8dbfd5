package cpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// lstmStep is the text of a step from %x, %h and %c with one suffix to %h and %c with another.
func lstmStep(units int, x, from, to string) string {
	return strings.NewReplacer("#", fmt.Sprint(units), "?", x, "<", from, ">", to).Replace(`%r> = linear %h<, %w
%sums> = add %x?, %r>
%i>, %o>, %f>, %g> = split %sums> {axis=-1 sizes=[#,#,#,#]}
%admit> = sigmoid %i>
%keep> = sigmoid %f>
%kept> = mul %keep>, %c<
%new> = mul %admit>, %g>
%sum> = add %kept>, %new>
%c> = tanh %sum>
%shown> = sigmoid %o>
%h> = mul %shown>, %c>
`)
}

// parseDamped makes the recurrent weights small enough that rounding errors do not grow from step to step.
func parseDamped(t *testing.T, source string) *ir.Graph {
	g := parseGraph(t, source)
	for weight, users := range g.Users() {
		if !weight.IsConst() || !ir.Is[op.Linear](users[0]) {
			continue
		}
		stored, err := weight.Const.Load()
		require.NoError(t, err)
		stored = stored.Clone()
		for i := range floatsOf(stored) {
			floatsOf(stored)[i] /= 16
		}
		weight.Const = ir.NewConstant(stored)
	}
	return g
}

// unrolledLayer has five steps in each direction.
func unrolledLayer(rows, units int, directions ...string) string {
	source := fmt.Sprintf("%%h = input f32[%d,%d]\n%%c = input f32[%[1]d,%[2]d]\n%%w = const f32[%d,%[2]d]\n", rows, units, 4*units)
	for _, d := range directions {
		source += strings.ReplaceAll(fmt.Sprintf("%%x# = input f32[5,%d,%d]\n%%p#0, %%p#1, %%p#2, %%p#3, %%p#4 = split %%x# {sizes=[1,1,1,1,1]}\n", rows, 4*units), "#", d)
		order, last := []int{0, 1, 2, 3, 4}, ""
		if d == "back" {
			slices.Reverse(order)
		}
		for _, t := range order {
			step := fmt.Sprint(d, t)
			source += fmt.Sprintf("%%x%s = squeeze %%p%[1]s, i64[1](0)\n%s%%y%[1]s = unsqueeze %%h%[1]s, i64[1](0)\n", step, lstmStep(units, step, last, step))
			last = step
		}
		source += strings.ReplaceAll("%y# = concat %y#0, %y#1, %y#2, %y#3, %y#4\n%middle# = unsqueeze %h#2, i64[1](1)\n", "#", d) + fmt.Sprintf("%%last%s = unsqueeze %%c%s, i64[1](1)\n", d, last)
	}
	return source
}

func TestUnrolledStepsRunAsOneNode(t *testing.T) {
	for _, c := range []struct {
		rows, units int
		directions  []string
	}{{1, 128, []string{"on"}}, {1, 96, []string{"on", "back"}}, {7, 20, []string{"back"}}} {
		g := parseDamped(t, unrolledLayer(c.rows, c.units, c.directions...))
		counts := opCounts(Optimize(g))
		require.Equal(t, 1, counts["cells"])
		require.Zero(t, counts["cell"]+counts["split"]+counts["linear"])
		requireKernels(t, g)
		requireOptimized(t, g, randomInputs(g, 0))
	}
}

func TestAGRUThatResetsFirstRunsAsOneNode(t *testing.T) {
	for _, c := range []struct{ rows, units int }{{1, 224}, {7, 20}} {
		source := fmt.Sprintf(`%%h = input f32[%d,%d]
%%x = input f32[3,%[1]d,%[3]d]
%%w = const f32[%d,%[2]d]
%%recall = const f32[%[2]d,%[2]d]
%%p0, %%p1, %%p2 = split %%x {sizes=[1,1,1]}
`, c.rows, c.units, 3*c.units, 2*c.units)
		for step, last := range []string{"", "0", "1"} {
			source += strings.NewReplacer("##", fmt.Sprint(2*c.units), "#", fmt.Sprint(c.units), "<", last, ">", fmt.Sprint(step)).Replace(`%x> = squeeze %p>, i64[1](0)
%xGates>, %xNew> = split %x> {axis=-1 sizes=[##,#]}
%r> = linear %h<, %w
%sums> = add %xGates>, %r>
%gates> = sigmoid %sums>
%update>, %reset> = split %gates> {axis=-1 sizes=[#,#]}
%left> = mul %reset>, %h<
%recalled> = linear %left>, %recall
%new> = add %xNew>, %recalled>
%h> = mul %update>, %new>
`)
		}
		g := parseDamped(t, source)
		require.Equal(t, map[string]int{"cells": 1}, opCounts(Optimize(g)))
		requireOptimized(t, g, randomInputs(g, 0))
	}
}

// requireOptimized runs the rewritten graph's "cells" on several threads.
func requireOptimized(t *testing.T, g *ir.Graph, inputs []*ir.Tensor) {
	optimized := Optimize(g)
	require.NoError(t, ir.Verify(optimized))
	_, want := traceOf(t, g, inputs)
	values, got := traceOf(t, optimized, inputs)
	for i := range want {
		requireAgreement(t, want[i], got[i], g.Outputs[i].Name)
	}
	for _, level := range isa.Available() {
		b := newBackend(level, 2)
		requireKernel(t, b, optimized.Nodes[slices.IndexFunc(optimized.Nodes, ir.Is[*sequences])], []trace{values})
		b.Close()
	}
}

// loopedLayer is a Loop over the entries of a sequence of open length, whose index the given text computes.
func loopedLayer(t *testing.T, index string) *ir.Graph {
	body := parseDamped(t, `%trip = input i64[]
%going = input bool[]
%h = input f32[2,128]
%c = input f32[2,128]
%length = input i64[]
%all = input f32[t<=3,2,512]
%w = const f32[512,128]
`+index+"\n%x = gather %all, %at\n"+lstmStep(128, "", "", "1"))
	h := body.Outputs[0].Value
	body.Outputs = []ir.Output{{Value: body.Inputs[1]}, {Value: h}, {Value: h.Def.In[1]}, {Value: h}}
	var b ir.Builder
	x, first := b.Input("x", body.Inputs[5].Type), b.Input("first", h.Type)
	length := b.Emit(op.Gather{}, b.Emit(op.Shape{}, x), ir.Const(ir.Scalar[int64](0)))
	for i, v := range b.EmitN(3, op.Loop{Body: body, Carried: 2}, length, nil, first, first, length, x) {
		b.Output(fmt.Sprint("y", i), v)
	}
	g, err := b.Graph()
	require.NoError(t, err)
	return g
}

func TestALoopOverASequenceRunsAsOneNode(t *testing.T) {
	for _, index := range []string{"%at = sub %length, i64[](1)", "%at = mul %trip, i64[](0)"} {
		require.Equal(t, 1, opCounts(Optimize(loopedLayer(t, index)))["loop"], index)
	}
	g := loopedLayer(t, "%last = sub %length, i64[](1)\n%at = sub %last, %trip")
	for shorter := range 4 {
		requireOptimized(t, g, randomInputs(g, shorter))
	}
}

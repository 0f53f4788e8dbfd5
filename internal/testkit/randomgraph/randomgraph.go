// Package randomgraph makes seeded random graphs for property tests. They mix single ops with
// the patterns that exporters spell out, near misses of those, and values with several users.
package randomgraph

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/seam/seam/ir"
)

// Sample is a graph, and inputs on which all its values are finite and of moderate size.
type Sample struct {
	Graph  *ir.Graph
	Inputs []*ir.Tensor
	// Slack is, for each output, how far a rounding to integers that falls the other way can
	// move it.
	Slack []float64
}

// Limits that keep a graph quick to run, and its rounding errors small.
const (
	maxSteps     = 12
	maxElements  = 1 << 12
	maxMagnitude = 200
)

// lengths are ragged around the widths of vector registers.
var lengths = []int{1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33}

// New returns the sample of a seed. With open, the inputs' first dimensions are left to the run.
func New(seed uint64, open bool) Sample {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), open: open, contents: map[*ir.Value]*ir.Tensor{}}
	g.pool = append(g.pool, g.input(g.shape(1+g.IntN(4))...))
	for range 3 * maxSteps {
		if len(g.pool) <= maxSteps {
			g.try(pick(g, steps))
		}
	}
	for i, v := range g.pool {
		if i == len(g.pool)-1 || g.chance(0.3) {
			g.output(v, 0)
		}
	}
	if g.chance(0.4) {
		pick(g, quantizedIslands)(g)
	}
	var err error
	if g.sample.Graph, err = g.builder.Graph(); err != nil {
		panic(err) // a node that fails is taken back
	}
	return g.sample
}

// generator evaluates each node as it adds it, so that it knows every shape and range.
type generator struct {
	*rand.Rand
	open     bool
	builder  ir.Builder
	sample   Sample
	contents map[*ir.Value]*ir.Tensor
	pool     []*ir.Value // the F32 values that later steps may use
	interior []*ir.Value // of the step in progress
}

// step builds on x, or returns nil if x does not suit it.
type step func(g *generator, x *ir.Value) *ir.Value

// rejected unwinds a step whose node is invalid or too large.
type rejected struct{}

func (g *generator) try(s step) {
	builder, inputs := g.builder, len(g.sample.Inputs)
	defer func() {
		if cause := recover(); cause == (rejected{}) {
			g.builder, g.sample.Inputs = builder, g.sample.Inputs[:inputs]
		} else if cause != nil {
			panic(cause)
		}
	}()
	x := g.pool[len(g.pool)-1]
	if g.interior = nil; g.chance(0.3) {
		x = pick(g, g.pool)
	}
	y := s(g, x)
	if y == nil || !g.moderate(y) {
		panic(rejected{})
	}
	// A second user of a pattern's inside must not be lost to a fusion.
	if inner := pick(g, g.interior); g.chance(0.15) && g.moderate(inner) {
		g.output(inner, 0)
	}
	g.pool = append(g.pool, y)
}

func (g *generator) moderate(v *ir.Value) bool {
	t := g.contents[v]
	return t.DType == ir.F32 && t.Len() > 0 && len(t.Shape) <= 5 &&
		!slices.ContainsFunc(t.Floats(), func(x float64) bool { return !(math.Abs(x) < maxMagnitude) })
}

func (g *generator) output(v *ir.Value, slack float64) {
	g.builder.Output("y"+string(rune('a'+len(g.sample.Slack))), v)
	g.sample.Slack = append(g.sample.Slack, slack)
}

func (g *generator) emit(o ir.Op, in ...*ir.Value) *ir.Value { return g.emitMany(1, o, in...)[0] }

func (g *generator) emitMany(count int, o ir.Op, in ...*ir.Value) []*ir.Value {
	out := g.builder.EmitN(count, o, in...)
	if g.builder.Err() != nil {
		panic(rejected{})
	}
	n := out[0].Def
	operands := make([]*ir.Tensor, len(n.In))
	for i, v := range n.In {
		operands[i] = g.contents[v]
	}
	results, err := ir.Evaluate(context.Background(), n, operands, nil)
	if err != nil || results[0].Len() > maxElements {
		panic(rejected{})
	}
	for i, v := range n.Out {
		g.contents[v] = results[i]
	}
	g.interior = append(g.interior, out[0])
	return out
}

func pick[T any](g *generator, choices []T) T { return choices[g.IntN(len(choices))] }

func (g *generator) chance(p float64) bool { return g.Float64() < p }

func (g *generator) shape(rank int) []int {
	for {
		shape := make([]int, rank)
		for i := range shape {
			shape[i] = pick(g, lengths)
		}
		if ir.Count(shape) <= maxElements/4 {
			return shape
		}
	}
}

func (g *generator) shapeOf(v *ir.Value) []int { return slices.Clone(g.contents[v].Shape) }

func (g *generator) noise(deviation float64, shape ...int) *ir.Tensor {
	t := ir.NewTensor(ir.F32, shape...)
	for i := range t.Len() {
		ir.View[float32](t)[i] = float32(g.NormFloat64() * deviation)
	}
	return t
}

func (g *generator) input(shape ...int) *ir.Value {
	t := g.noise(1, shape...)
	typ := t.Type()
	if g.open && len(shape) > 1 {
		typ.Shape[0] = ir.Unknown
	}
	v := g.builder.Input("x"+string(rune('a'+len(g.sample.Inputs))), typ)
	g.contents[v], g.sample.Inputs = t, append(g.sample.Inputs, t)
	return v
}

func (g *generator) constant(t *ir.Tensor) *ir.Value {
	v := ir.Const(t)
	g.contents[v] = t
	return v
}

func (g *generator) number(x float64) *ir.Value { return g.constant(ir.Scalar(float32(x))) }

func (g *generator) ints(values ...int) *ir.Value { return g.constant(ir.FromInts(values...)) }

// weight keeps the size of what it multiplies, when it sums over fanIn elements.
func (g *generator) weight(fanIn int, shape ...int) *ir.Value {
	return g.constant(g.noise(1/math.Sqrt(float64(fanIn)), shape...))
}

// partner returns a value that broadcasts with x: an earlier one, a new input or a constant.
func (g *generator) partner(x *ir.Value) *ir.Value {
	shape := g.shapeOf(x)
	if earlier := pick(g, g.pool); slices.Equal(g.shapeOf(earlier), shape) {
		return earlier
	}
	for i := range shape {
		if g.chance(0.4) {
			shape[i] = 1
		}
	}
	if shape = shape[g.IntN(len(shape)+1):]; g.chance(0.3) {
		return g.input(shape...)
	}
	return g.weight(1, shape...)
}

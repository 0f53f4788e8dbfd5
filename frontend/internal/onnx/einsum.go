package onnx

import (
	"regexp"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() { define(standard, map[string]func(*node) *ir.Value{"Einsum": einsum}) }

// labelled is a tensor with a label for each axis. The axes under an ellipsis count back from
// -1, so that they line up as broadcasting does.
type labelled struct {
	*ir.Value
	labels []rune
}

var einsumTerm = regexp.MustCompile(`^([A-Za-z]*)(\.\.\.)?([A-Za-z]*)$`)

// einsum multiplies the operands from left to right, each pair by one batched MatMul.
func einsum(n *node) *ir.Value {
	operands, result := n.parseEquation()
	for i, x := range operands {
		operands[i] = n.takeDiagonals(x)
	}
	y := operands[0]
	for i, next := range operands[1:] {
		needed := slices.Clone(result)
		for _, later := range operands[i+2:] {
			needed = append(needed, later.labels...)
		}
		y = n.contract(n.sumOut(y, slices.Concat(needed, next.labels)), n.sumOut(next, slices.Concat(needed, y.labels)), needed)
	}
	return n.arrange(n.sumOut(y, result), result)
}

func (n *node) parseEquation() (operands []labelled, result []rune) {
	left, right, explicit := strings.Cut(strings.ReplaceAll(n.text("equation", ""), " ", ""), "->")
	terms := strings.Split(left, ",")
	if len(terms) != len(n.operands) {
		fail("the equation has %d terms for %d inputs", len(terms), len(n.operands))
	}
	widest, uses := 0, map[rune]int{}
	for i, term := range terms {
		x := n.in(i)
		unnamed := rankOf(x) - len(strings.Replace(term, "...", "", 1))
		labels := parseTerm(term, unnamed)
		if len(labels) != x.Rank() {
			fail("the term %q does not fit the shape %v", term, x.Shape)
		}
		for _, label := range labels {
			uses[label]++
		}
		operands, widest = append(operands, labelled{x, labels}), max(widest, unnamed)
	}
	if !explicit {
		right = "..."
		for label := 'A'; label <= 'z'; label++ {
			if uses[label] == 1 {
				right += string(label)
			}
		}
	}
	result = parseTerm(right, widest)
	for i, label := range result {
		if uses[label] == 0 || slices.Index(result, label) != i {
			fail("the result %q repeats a label, or has one that no input has", right)
		}
	}
	return operands, result
}

func parseTerm(term string, unnamed int) []rune {
	parts := einsumTerm.FindStringSubmatch(term)
	if parts == nil {
		fail("%q is not a term of an equation", term)
	}
	labels := []rune(parts[1])
	for i := unnamed; i > 0 && parts[2] != ""; i-- {
		labels = append(labels, rune(-i))
	}
	return append(labels, []rune(parts[3])...)
}

// takeDiagonals leaves one axis for each label.
func (e *emitter) takeDiagonals(x labelled) labelled {
	for axis := len(x.labels) - 1; axis > 0; axis-- {
		if first := slices.Index(x.labels, x.labels[axis]); first < axis {
			on := e.emit(op.Equal, e.positions(x.Value, first), e.positions(x.Value, axis))
			diagonal := e.reduce(op.ReduceSum, e.where(on, x.Value, number(x.Value, 0)), axis)
			x = labelled{diagonal, slices.Delete(slices.Clone(x.labels), axis, axis+1)}
		}
	}
	return x
}

// partition splits labels into those that are among others and those that are not.
func partition(labels, others []rune) (among, apart []rune) {
	for _, label := range labels {
		if slices.Contains(others, label) {
			among = append(among, label)
		} else {
			apart = append(apart, label)
		}
	}
	return among, apart
}

func (x labelled) axes(labels []rune) (axes []int) {
	for _, label := range labels {
		axes = append(axes, slices.Index(x.labels, label))
	}
	return axes
}

// sumOut sums over the labels that are not needed.
func (e *emitter) sumOut(x labelled, needed []rune) labelled {
	kept, summed := partition(x.labels, needed)
	if summed == nil {
		return x
	}
	return labelled{e.reduce(op.ReduceSum, x.Value, x.axes(summed)...), kept}
}

func (e *emitter) arrange(x labelled, order []rune) *ir.Value {
	return e.transpose(x.Value, x.axes(order)...)
}

// stretch repeats x along those of the labels on which it has one element and the other has not.
func (e *emitter) stretch(x, other labelled, labels []rune) labelled {
	sizes, stretches := slices.Repeat([]*ir.Value{index(1)}, len(x.labels)), false
	otherAxes := other.axes(labels)
	for i, axis := range x.axes(labels) {
		own, wanted := x.Dim(axis), other.Dim(otherAxes[i])
		if own.Size == 1 || !own.Known() {
			if wanted.Size != 1 && (own != wanted || own == ir.Unknown) {
				sizes[axis], stretches = e.length(other.Value, otherAxes[i]), true
			}
		} else if wanted.Size != 1 && own.Conflicts(wanted) {
			fail("a label stands for both %v and %v elements", own, wanted)
		}
	}
	if stretches {
		x.Value = e.fill(x.Value, sizes...)
	}
	return x
}

// contract multiplies a and b, and sums over the shared labels that are not needed.
func (e *emitter) contract(a, b labelled, needed []rune) labelled {
	shared, rows := partition(a.labels, b.labels)
	_, columns := partition(b.labels, a.labels)
	batch, summed := partition(shared, needed)
	a, b = e.stretch(a, b, summed), e.stretch(b, a, summed)
	lengths := func(x labelled, labels []rune) *ir.Value {
		return e.gather(e.shape(x.Value), 0, op.Ints(x.axes(labels)...))
	}
	matrices := func(x labelled, first, second []rune) *ir.Value {
		return e.reshapeTo(e.arrange(x, slices.Concat(batch, first, second)),
			lengths(x, batch), e.product(lengths(x, first)), e.product(lengths(x, second)))
	}
	y := e.emit(op.MatMul{}, matrices(a, rows, summed), matrices(b, summed, columns))
	return labelled{
		e.reshapeTo(y, e.lengths(y, 0, len(batch)), lengths(a, rows), lengths(b, columns)),
		slices.Concat(batch, rows, columns),
	}
}

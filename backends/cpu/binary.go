package cpu

import (
	"math"

	"github.com/seam/seam/backends/cpu/internal/nest"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	bind(bindBinary)
	bind(bindWhere)
}

var vectorOperators = map[op.Binary]vec.Operator{
	op.Add: vec.Add, op.Sub: vec.Sub, op.Mul: vec.Mul, op.Div: vec.Div, op.Max: vec.Max, op.Min: vec.Min, op.PRelu: vec.PReLU,
}

func bindBinary(b *Backend, n *ir.Node, o op.Binary) (Kernel, error) {
	codecs, decodable := codecsOf(n.Out[0], n.In[0], n.In[1])
	if operator, ok := vectorOperators[o]; ok && decodable {
		return b.combine(operator, codecs, function{}), nil
	}
	if !storedPlainly(n.In...) || !storedPlainly(n.Out...) {
		return nil, nil
	}
	switch x := n.In[0].DType; {
	case o == op.Pow && x == ir.F32:
		return b.power(n), nil
	case x == ir.F32:
		return pairwise(b, comparison[float32](o)), nil
	case x == ir.I64:
		return integerPairs[int64](b, n, o), nil
	case x == ir.I32:
		return integerPairs[int32](b, n, o), nil
	case x == ir.Bool:
		return pairwise(b, map[op.Binary]func(a, b bool) bool{
			op.And: func(a, b bool) bool { return a && b },
			op.Or:  func(a, b bool) bool { return a || b },
			op.Xor: func(a, b bool) bool { return a != b },
		}[o]), nil
	}
	return nil, nil
}

// broadcastNest walks a result and the operands that broadcast to it.
func broadcastNest(y *ir.Tensor, operands ...*ir.Tensor) nest.Nest {
	strides := [][]int{ir.Strides(y.Shape)}
	for _, x := range operands {
		strides = append(strides, nest.Broadcast(x.Shape, y.Shape))
	}
	return nest.New(y.Shape, strides...)
}

// combine returns the kernel of an operator and then a function, given the codecs of the result and
// the operands.
func (b *Backend) combine(operator vec.Operator, codecs []codec, then function) Kernel {
	return b.single(func(out, in []*ir.Tensor) job {
		loops := broadcastNest(out[0], in...)
		steps, strides, form := loops.Inner().Strides, loops.Rows().Strides, vec.Vectors
		if steps[1] == 0 {
			form = vec.ScalarLeft
		} else if steps[2] == 0 {
			form = vec.ScalarRight
		}
		if operator == vec.Add && in[0].Len() == loops.Len() && in[1].Len() == loops.Len() && sameIntegers(codecs) {
			return addCodes(codecs, loops.Len())
		}
		return job{loops.Len(), 1 + then.cost(), func(t *task, first, end int) {
			loops.Each(first, end, piece, func(at nest.Offsets, rows, length int) {
				x, xStride := codecs[1].readRows(t, 1, t.in[0], at[1], max(steps[1]*length, 1), rows, strides[1])
				z, zStride := codecs[2].readRows(t, 2, t.in[1], at[2], max(steps[2]*length, 1), rows, strides[2])
				y := codecs[0].target(t, 0, t.out[0], at[0], rows*length)
				t.vec.CombineRows(operator, y, x, z, vec.Pairing{Form: form, N: length, Rows: rows, AStride: xStride, BStride: zStride})
				then.applyInPlace(t.vec, y)
				codecs[0].write(t, t.out[0], at[0], y)
			})
		}}
	})
}

func sameIntegers(codecs []codec) bool {
	return codecs[0].Kind >= vec.U16 && codecs[1].Kind == codecs[0].Kind && codecs[2].Kind == codecs[0].Kind
}

// addCodes makes one pass, for the skip connections of a quantized network.
func addCodes(codecs []codec, elements int) job {
	size := codecs[0].Kind.Bytes()
	return job{elements, 1, func(t *task, first, end int) {
		t.vec.AddCodes(codecs[0].Encoding, codecs[1].Encoding, codecs[2].Encoding,
			t.out[0].Data[first*size:end*size], t.in[0].Data[first*size:], t.in[1].Data[first*size:])
	}}
}

func (f function) applyInPlace(k *vec.Kernels, x []float32) {
	if f.scalar != nil || f.Function != vec.Identity {
		f.apply(k, x, x)
	}
}

// power multiplies for the exponents that norms and GELU are written with.
func (b *Backend) power(n *ir.Node) Kernel {
	if exponent, ok := n.In[1].Float(); ok && (exponent == 2 || exponent == 3) {
		run := func(t *task, first, end int) {
			x, y := floatsOf(t.in[0])[first:end], floatsOf(t.out[0])[first:end]
			if t.vec.Combine(vec.Mul, y, x, x); exponent == 3 {
				t.vec.Combine(vec.Mul, y, y, x)
			}
		}
		return b.single(func(out, _ []*ir.Tensor) job { return job{out[0].Len(), 1, run} })
	}
	if n.In[1].DType != ir.F32 {
		return nil
	}
	return pairwise(b, func(x, y float32) float32 { return float32(math.Pow(float64(x), float64(y))) })
}

func comparison[T float32 | int32 | int64](o op.Binary) func(a, b T) bool {
	return map[op.Binary]func(a, b T) bool{
		op.Equal:        func(a, b T) bool { return a == b },
		op.Less:         func(a, b T) bool { return a < b },
		op.LessEqual:    func(a, b T) bool { return a <= b },
		op.Greater:      func(a, b T) bool { return a > b },
		op.GreaterEqual: func(a, b T) bool { return a >= b },
	}[o]
}

func integerPairs[T int32 | int64](b *Backend, n *ir.Node, o op.Binary) Kernel {
	if n.Out[0].DType == ir.Bool {
		return pairwise(b, comparison[T](o))
	}
	return pairwise(b, map[op.Binary]func(a, b T) T{
		op.Add: func(a, b T) T { return a + b },
		op.Sub: func(a, b T) T { return a - b },
		op.Mul: func(a, b T) T { return a * b },
		op.Max: func(a, b T) T { return max(a, b) },
		op.Min: func(a, b T) T { return min(a, b) },
	}[o])
}

// pairwise returns the kernel of a scalar function with broadcasting, or nil if f is nil.
func pairwise[T, R ir.Element](b *Backend, f func(a, b T) R) Kernel {
	if f == nil {
		return nil
	}
	return b.single(func(out, in []*ir.Tensor) job {
		loops := broadcastNest(out[0], in...)
		return job{loops.Len(), scalarCost / 4, func(t *task, first, end int) {
			y, x, z, steps := ir.View[R](t.out[0]), ir.View[T](t.in[0]), ir.View[T](t.in[1]), loops.Inner().Strides
			loops.Each(first, end, loops.Inner().Length, func(at nest.Offsets, _, length int) {
				for i := range length {
					y[at[0]+i] = f(x[at[1]+i*steps[1]], z[at[2]+i*steps[2]])
				}
			})
		}}
	})
}

func bindWhere(b *Backend, n *ir.Node, _ op.Where) (Kernel, error) {
	if !storedAlike(n.Out[0], n.In[1], n.In[2]) {
		return nil, nil
	}
	choose := map[int]func(*task, nest.Nest, int, int){
		1: chooseElements[uint8], 2: chooseElements[uint16], 4: chooseElements[uint32], 8: chooseElements[uint64],
	}[n.Out[0].DType.Size()]
	return b.single(func(out, in []*ir.Tensor) job {
		loops := broadcastNest(out[0], in...)
		return job{loops.Len(), scalarCost / 4, func(t *task, first, end int) { choose(t, loops, first, end) }}
	}), nil
}

func chooseElements[T ir.Element](t *task, loops nest.Nest, first, end int) {
	y, holds, yes, no, steps := ir.View[T](t.out[0]), t.in[0].Data, ir.View[T](t.in[1]), ir.View[T](t.in[2]), loops.Inner().Strides
	loops.Each(first, end, loops.Inner().Length, func(at nest.Offsets, _, length int) {
		for i := range length {
			chosen, other := no[at[3]+i*steps[3]], yes[at[2]+i*steps[2]]
			if holds[at[1]+i*steps[1]] != 0 {
				chosen = other
			}
			y[at[0]+i] = chosen
		}
	})
}

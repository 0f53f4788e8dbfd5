package onnx

import (
	"math"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"MatMul": direct(op.MatMul{}), "Det": direct(op.Det{}),
		"Gemm": func(n *node) *ir.Value { return n.gemm(n.in(0), n.in(1), n.nonEmpty(2)) },
	})
	define(microsoft, map[string]func(*node) *ir.Value{
		"FusedMatMul": fusedMatMul, "TransposeMatMul": fusedMatMul,
		"FusedMatMulActivation": func(n *node) *ir.Value { return n.fusedActivation(fusedMatMul(n)) },
		"FusedGemm":             func(n *node) *ir.Value { return n.fusedActivation(n.gemm(n.in(0), n.in(1), n.nonEmpty(2))) },
	})
}

func (n *node) gemm(a, b, c *ir.Value) *ir.Value {
	n.passOver("broadcast") // before opset 7, it says that c's shape is smaller
	alpha, beta := n.float("alpha", 1), n.float("beta", 1)
	if !a.DType.IsFloat() && (math.Mod(float64(alpha), 1) != 0 || math.Mod(float64(beta), 1) != 0) {
		return n.cast(n.gemm(n.asReal(a), n.asReal(b), n.asReal(c)), a.DType)
	}
	if (!a.Unranked && a.Rank() != 2 && n.opset < 29) || (!b.Unranked && b.Rank() != 2) {
		fail("the operands have shapes %v and %v, want matrices", a.Shape, b.Shape)
	}
	switch transposed := n.flag("transA"); {
	case transposed && n.opset < 29:
		a = n.transpose(a, 1, 0)
	case transposed && rankOf(a) > 1:
		a = n.moveAxis(a, -1, -2)
	}
	if beta == 0 {
		c = nil
	} else if c != nil {
		c = n.scaled(c, beta)
	}
	switch {
	case !n.flag("transB"):
		return n.plus(n.scaled(n.emit(op.MatMul{}, a, b), alpha), c)
	case alpha == 1:
		return n.linear(a, b, c)
	}
	return n.plus(n.scaled(n.linear(a, b, nil), alpha), c)
}

func fusedMatMul(n *node) *ir.Value {
	operand := func(x *ir.Value, side string) *ir.Value {
		if n.flag("transBatch" + side) {
			x = n.moveAxis(x, 0, -2)
		}
		if n.flag("trans"+side) && x.Rank() != 1 {
			x = n.moveAxis(x, -1, -2)
		}
		return x
	}
	return n.scaled(n.emit(op.MatMul{}, operand(n.in(0), "A"), operand(n.in(1), "B")), n.float("alpha", 1))
}

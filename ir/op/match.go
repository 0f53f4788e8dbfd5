package op

import "github.com/seam/seam/ir"

// Is reports whether v is made by exactly op, which must be comparable. v may be nil.
func Is[T interface {
	comparable
	ir.Op
}](v *ir.Value, op T) bool {
	def, ok := ir.DefinedBy[T](v)
	return ok && def == op
}

// WithScalar returns x and c for v = o(x, c), or also o(c, x) if o is commutative; or else nil. c is a
// constant of one element that does not raise x's rank. v may be nil.
func WithScalar(v *ir.Value, o Binary) (x *ir.Value, c float64) {
	for i := 1; Is(v, o) && i >= 0 && (i == 1 || Has(o, Commutative)); i-- {
		in := v.Def.In
		if c, ok := in[i].Float(); ok && in[i].Rank() <= max(in[1-i].Rank(), 0) {
			return in[1-i], c
		}
	}
	return nil, 0
}

// Squared returns x for v = x², or nil. v may be nil.
func Squared(v *ir.Value) *ir.Value {
	if Is(v, Mul) && v.Def.In[0] == v.Def.In[1] {
		return v.Def.In[0]
	}
	if x, exponent := WithScalar(v, Pow); exponent == 2 {
		return x
	}
	return nil
}

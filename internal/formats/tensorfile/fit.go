package tensorfile

import (
	"fmt"
	"math"

	"github.com/seam/seam/ir"
)

// Fit returns t with elements of the wanted type. Floats are rounded to other floats and
// integers are moved to other integers; note then says so, for the user. A value out of the
// wanted type's range is an error, as is a change between floats, integers and bool.
func Fit(t *ir.Tensor, want ir.DType) (fitted *ir.Tensor, note string, err error) {
	switch {
	case t.DType == want:
		return t, "", nil
	case t.DType.IsFloat() && want.IsFloat():
		fitted, err = fitFloats(t, want)
	case t.DType.IsInteger() && want.IsInteger():
		fitted, err = fitIntegers(t, want)
	default:
		err = fmt.Errorf("it holds %v, but the model wants %v: convert it with astype('%s')",
			t.DType, want, numpyTypes[nearestNumPyType(want)].name)
	}
	if err != nil {
		return nil, "", err
	}
	return fitted, fmt.Sprintf("converted from %v to %v", t.DType, want), nil
}

func fitFloats(t *ir.Tensor, want ir.DType) (*ir.Tensor, error) {
	given := t.Floats()
	fitted := ir.FromFloats(want, given, t.Shape...)
	for i, x := range fitted.Floats() {
		if finite(given[i]) && !finite(x) {
			return nil, doesNotFit(i, fmt.Sprint(given[i]), want)
		}
	}
	return fitted, nil
}

func finite(x float64) bool { return !math.IsInf(x, 0) && !math.IsNaN(x) }

func fitIntegers(t *ir.Tensor, want ir.DType) (*ir.Tensor, error) {
	given := t.Ints()
	fitted := ir.NewTensor(want, t.Shape...)
	fitted.SetInts(given)
	signChanges := t.DType.IsUnsigned() != want.IsUnsigned()
	for i, x := range fitted.Ints() {
		if x == given[i] && (x >= 0 || !signChanges) {
			continue
		}
		if t.DType.IsUnsigned() {
			return nil, doesNotFit(i, fmt.Sprint(uint64(given[i])), want)
		}
		return nil, doesNotFit(i, fmt.Sprint(given[i]), want)
	}
	return fitted, nil
}

func doesNotFit(index int, value string, want ir.DType) error {
	return fmt.Errorf("element %d is %s, which does not fit the model's %v", index, value, want)
}

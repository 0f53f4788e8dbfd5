package op

import (
	"fmt"
	"math"

	"github.com/seam/seam/ir"
)

func init() { register(WorkOther, 0, Det{}) }

// Det gives the determinant of each matrix of x[..., N, N].
type Det struct{}

// Name implements ir.Op.
func (Det) Name() string { return "det" }

// Infer implements ir.Op.
func (Det) Infer(in []*ir.Value) ([]ir.Type, error) {
	if _, err := operands(in, 1, 1); err != nil {
		return nil, err
	}
	x := in[0].Type
	if x.Unranked {
		return one(x), nil
	}
	if x.Rank() < 2 || x.Dim(-1).Conflicts(x.Dim(-2)) {
		return nil, fmt.Errorf("%v holds no square matrices", x.Shape)
	}
	return one(x.WithShape(batchOf(x.Shape))), nil
}

// Eval implements ir.Op.
func (Det) Eval(out, in []*ir.Tensor) error {
	_, n, _ := ir.Around(in[0].Shape, -1)
	x, y := in[0].Floats(), make([]float64, out[0].Len())
	for i := range y {
		rows := make([][]float64, n)
		for r := range rows {
			rows[r] = x[(i*n+r)*n:][:n]
		}
		y[i] = determinant(rows)
	}
	out[0].SetFloats(y)
	return nil
}

// determinant eliminates in place, with partial pivoting.
func determinant(rows [][]float64) float64 {
	product := 1.0
	for c := range rows {
		for r := c + 1; r < len(rows); r++ {
			if math.Abs(rows[r][c]) > math.Abs(rows[c][c]) {
				rows[r], rows[c], product = rows[c], rows[r], -product
			}
		}
		if product *= rows[c][c]; product == 0 {
			return 0
		}
		for _, row := range rows[c+1:] {
			factor := row[c] / rows[c][c]
			for j := c; j < len(row); j++ {
				row[j] -= float64(factor * rows[c][j])
			}
		}
	}
	return product
}

package op

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/seam/seam/ir"
)

func init() { register(WorkSearch, 0, NonMaxSuppression{}) }

// NonMaxSuppression (boxes, scores, [most], [overlap], [floor]) is ONNX's op of that name. For
// boxes[N, B, 4] and scores[N, C, B] it lists (image, class, box) as I64 [count, 3]. A box is
// two opposite corners or, if Centred, a centre and two lengths.
type NonMaxSuppression struct{ Centred bool }

// Name implements ir.Op.
func (NonMaxSuppression) Name() string { return "non_max_suppression" }

// Infer implements ir.Op.
func (NonMaxSuppression) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 2, 5)
	if err != nil {
		return nil, err
	}
	boxes := in[0]
	return one(ir.TypeOf(ir.I64, -1, 3)), errors.Join(
		hasShape("the list of boxes", boxes, ir.Unknown, ir.Unknown, ir.Fixed(4)),
		hasShape("the list of scores", in[1], boxes.Dim(0), ir.Unknown, boxes.Dim(1)),
		scalars(in[2:]...))
}

// Eval implements ir.Op.
func (o NonMaxSuppression) Eval(out, in []*ir.Tensor) error {
	most, overlap := floatsOr(ir.Optional(in, 2), 1, 0)[0], floatsOr(ir.Optional(in, 3), 1, 0)[0]
	floor := floatsOr(ir.Optional(in, 4), 1, math.Inf(-1))[0]
	allBoxes, allScores, count := in[0].Floats(), in[1].Floats(), in[1].Shape[2]
	var chosen []int
	for list, at := range coordinates(in[1].Shape[:2]) {
		boxes, scores := allBoxes[at[0]*count*4:], allScores[list*count:][:count]
		var candidates, kept []int
		for i, score := range scores {
			if score > floor {
				candidates = append(candidates, i)
			}
		}
		slices.SortStableFunc(candidates, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		for _, i := range candidates {
			hides := func(k int) bool { return o.overlap(boxes[4*i:], boxes[4*k:]) > float32(overlap) }
			if float64(len(kept)) < most && !slices.ContainsFunc(kept, hides) {
				kept, chosen = append(kept, i), append(chosen, at[0], at[1], i)
			}
		}
	}
	*out[0] = *ir.NewTensor(ir.I64, len(chosen)/3, 3)
	setIndices(out[0], chosen)
	return nil
}

// overlap is the area that two boxes share, over the area that they cover.
func (o NonMaxSuppression) overlap(a, b []float64) float32 {
	shared, areaA, areaB := 1.0, 1.0, 1.0
	for axis := range 2 {
		loA, hiA := o.edges(a, axis)
		loB, hiB := o.edges(b, axis)
		shared *= max(min(hiA, hiB)-max(loA, loB), 0)
		areaA, areaB = areaA*(hiA-loA), areaB*(hiB-loB)
	}
	if shared == 0 {
		return 0
	}
	return float32(shared / (areaA + areaB - shared))
}

func (o NonMaxSuppression) edges(box []float64, axis int) (lo, hi float64) {
	p, q := box[axis], box[axis+2]
	if o.Centred {
		return p - q/2, p + q/2
	}
	return min(p, q), max(p, q)
}

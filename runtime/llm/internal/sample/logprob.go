package sample

import "math"

// LogSumExp is the amount to subtract from a logit to get its log-probability.
func LogSumExp(logits []float32) float64 {
	_, top := Argmax(logits)
	total := 0.0
	for _, x := range logits {
		if below := float64(x - top); below > negligible {
			total += math.Exp(below)
		}
	}
	return float64(top) + math.Log(total)
}

// Likeliest returns the ids of the k largest finite logits, best first.
func Likeliest(logits []float32, k int) []int32 {
	if k == 0 {
		return nil
	}
	var ids []int32
	for _, c := range largest(nil, logits, k, -math.MaxFloat32) {
		ids = append(ids, c.id)
	}
	return ids
}

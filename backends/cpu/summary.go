package cpu

import (
	"math"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir/envelope"
)

// summaryPiece is how many elements stay in the first-level cache between passes.
const summaryPiece = 4096

// Summarize is the tuned envelope.Summarizer. Unlike a kernel, it may be called at any time.
func (b *Backend) Summarize(x []float32) envelope.Summary {
	k, s := vec.For(b.level), envelope.Summary{Min: math.Inf(1), Max: math.Inf(-1)}
	for len(x) > 0 {
		part := x[:min(len(x), summaryPiece)]
		s.Min, s.Max, s.Energy = min(s.Min, float64(k.Min(part))), max(s.Max, float64(k.Max(part))), s.Energy+k.SumSquares(part, 0)
		x = x[len(part):]
	}
	return s
}

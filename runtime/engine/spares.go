package engine

import (
	"slices"

	"github.com/seam/seam/ir"
)

// spares is memory of dead values whose size no arena could be planned for. Reusing it saves
// clearing, page faults and garbage collection, which would otherwise rival the kernels' time.
type spares [][]byte

// mostSpares bounds what is kept for sizes that no longer occur.
const mostSpares = 32

// take returns memory of arbitrary contents: the most recently freed that fits well.
func (s *spares) take(size int) []byte {
	for i, spare := range slices.Backward(*s) {
		if len(spare) >= size && len(spare)/2 <= size {
			*s = slices.Delete(*s, i, i+1)
			return spare
		}
	}
	return ir.AlignedBytes(size)
}

func (s *spares) give(memory []byte) {
	if len(*s) == mostSpares {
		*s = slices.Delete(*s, 0, 1)
	}
	*s = append(*s, memory)
}

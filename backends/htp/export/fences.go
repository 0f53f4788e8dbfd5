package export

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// WholeRange changes no finite fp16 number. A layer fuses it, and so not the activation that follows.
var WholeRange = op.Unary{Fn: op.FnClip, Alpha: -ir.MaxHalf, Beta: ir.MaxHalf}

// KeepsGeluApart reports whether it costs little to keep a float Gelu out of a linear layer. The cost goes by the
// result's size, and the layer's own by that times its inputs. Past 1,024 rows, it is ten times as high unless
// they are a multiple of 8.
func KeepsGeluApart(rows, inputs int) bool {
	const leastInputs, mostRaggedRows = 768, 1024
	return inputs >= leastInputs && (rows <= mostRaggedRows || rows%8 == 0)
}

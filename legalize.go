package seam

import (
	"cmp"
	"context"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/partition/capability"
	legal "github.com/seam/seam/passes/legalize"
)

// htpChunk is the rows of a prefill step on the HTP, unless the user chooses. A step costs the
// same however few of its rows are filled.
const htpChunk = 128

// legalize makes the rewrites for the HTP that must come before placement.
func legalize(_ context.Context, m *model.Model, o *Options) error {
	if !o.Target.HasHTP() {
		return nil
	}
	judge, err := capability.For(o.Target)
	if err != nil {
		return err
	}
	takes := func(n *ir.Node) bool { return judge.Node(n).Safe() }
	if m.Language != nil {
		chunk := min(cmp.Or(o.Language.Chunk, htpChunk), m.Language.Chunk)
		if err := legal.LowerAttention(m, chunk, takes); err != nil {
			return err
		}
	}
	return legal.Prepare(m, takes)
}

// finishLegalizing rewrites the nodes that placement has put on the HTP for the sake of their parts.
func finishLegalizing(m *model.Model, takes legal.Takes) error { return legal.Finish(m, takes) }

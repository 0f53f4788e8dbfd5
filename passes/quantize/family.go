package quantize

import (
	"slices"

	"github.com/seam/seam/ir"
)

// family is tensors whose channels can be changed together without changing the model: the
// parameters of the sources make the change, and the weights of the sinks undo it.
type family struct {
	members []*ir.Value
	sources []source
	sinks   []*ir.Node
}

// source is the channels that a node makes, from an offset on.
type source struct {
	node   *ir.Node
	offset int
}

// familyRules says which nodes a kind of change passes through, starts at and ends at.
type familyRules struct {
	// linked returns those of n's operands and results that change together, if any do.
	linked func(n *ir.Node) []*ir.Value
	// source returns what makes v, if that can make the change.
	source func(v *ir.Value) (source, bool)
	sink   func(n *ir.Node, v *ir.Value) bool
}

// gather returns seed's family. It is closed unless some member is made or read by a node
// that the change would disturb.
func (k familyRules) gather(seed *ir.Value, users usage) (f family, closed bool) {
	f.members, closed = []*ir.Value{seed}, true
	seen := map[*ir.Value]bool{seed: true}
	link := func(n *ir.Node, v *ir.Value) bool {
		if n == nil || !slices.Contains(k.linked(n), v) {
			return false
		}
		for _, other := range k.linked(n) {
			if !seen[other] {
				f.members, seen[other] = append(f.members, other), true
			}
		}
		return true
	}
	for i := 0; i < len(f.members); i++ {
		v := f.members[i]
		if s, ok := k.source(v); ok {
			f.sources = append(f.sources, s)
		} else if !link(v.Def, v) {
			closed = false
		}
		for _, n := range users[v] {
			if n != nil && k.sink(n, v) {
				f.sinks = append(f.sinks, n)
			} else if !link(n, v) {
				closed = false
			}
		}
	}
	return f, closed
}

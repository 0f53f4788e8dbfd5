package cpu

import (
	"slices"

	sorting "github.com/seam/seam/internal/order"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/rewrite"
)

// mergeTransposes makes one copy of transpositions that only reshapes keep apart, as when an image is cut into
// patches. Each of them may move single elements, while together they move whole pixels.
func mergeTransposes(g *ir.Graph) {
	users, patch, moves := g.Users(), rewrite.Patch{}, map[*ir.Value]movement{}
	for _, n := range g.Nodes {
		transpose, transposes := n.Op.(op.Transpose)
		if !transposes && !op.KeepsBytes(n.Op) {
			continue
		}
		x, y := n.In[0], n.Out[0]
		shape, static := x.Sizes()
		if !static || !y.Static() || x.Elements() < 2 || !storedAlike(x, y) {
			continue
		}
		m, follows := moves[x]
		if follows = follows && len(users[x]) == 1; !transposes {
			if follows {
				moves[y] = m
			}
			continue
		}
		if follows {
			m, follows = m.transposed(shape, transpose.Order(len(shape)))
		}
		if follows {
			patch[n] = m.nodes(n)
		} else {
			m, _ = movement{x, []factor{{x.Elements(), 1}}}.transposed(shape, transpose.Order(len(shape)))
		}
		moves[y] = m
	}
	if len(patch) > 0 {
		patch.Apply(g, "cpu.mergeTransposes")
		rewrite.DropDead(g)
	}
}

// movement is an order of a value's elements, as loops over them, outermost first.
type movement struct {
	from    *ir.Value
	factors []factor
}

type factor struct{ length, stride int }

// transposed returns the movement after its elements are given a shape and the axes are permuted. It fails if an
// axis ends where no loop can be cut.
func (m movement) transposed(shape, permutation []int) (movement, bool) {
	rest, axes := slices.Clone(m.factors), make([][]factor, len(shape))
	for axis, length := range shape {
		for length > 1 {
			f := rest[0]
			switch {
			case length%f.length == 0:
				rest = rest[1:]
			case f.length%length == 0:
				rest[0].length /= length
				f = factor{length, f.stride * rest[0].length}
			default:
				return m, false
			}
			axes[axis], length = append(axes[axis], f), length/f.length
		}
	}
	return movement{m.from, slices.Concat(permuted(axes, permutation)...)}, true
}

// nodes returns those that make n's result by the movement.
func (m movement) nodes(n *ir.Node) []*ir.Node {
	stored := slices.Clone(m.factors)
	sorting.Stable(stored, func(a, b factor) int { return b.stride - a.stride })
	var lengths, permutation []int
	for i, f := range m.factors {
		lengths, permutation = append(lengths, stored[i].length), append(permutation, slices.Index(stored, f))
	}
	reshape := op.Reshape{AllowZero: true}
	nodes := []*ir.Node{rewrite.Node(n, reshape, m.from.WithShape(ir.ShapeOf(lengths...)), m.from, op.Ints(lengths...))}
	if cut := nodes[0].Out[0]; !slices.IsSorted(permutation) {
		nodes = append(nodes, rewrite.Node(n, op.Transpose{Perm: permutation}, retype(cut.Type, permutation), cut))
	}
	sizes, _ := n.Out[0].Sizes()
	n.Op, n.In = reshape, []*ir.Value{nodes[len(nodes)-1].Out[0], op.Ints(sizes...)}
	return append(nodes, n)
}

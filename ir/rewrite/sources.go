package rewrite

import (
	"cmp"
	"slices"

	"github.com/seam/seam/ir"
)

// fewNames is as far as lists of source names are searched or copied for each rewrite. That keeps
// long chains of dropped nodes linear, and a name listed twice does no harm.
const fewNames = 64

// sourcesOf joins the sources of dead nodes. A long list that the sweep made grows in place.
func (s *sweep) sourcesOf(dead []*ir.Node) []string {
	var long, rest []string
	longest := slices.MaxFunc(dead, func(a, b *ir.Node) int { return cmp.Compare(len(a.Sources), len(b.Sources)) })
	for _, n := range dead {
		if n == longest && s.growable[n] {
			long = n.Sources
		} else {
			rest = append(rest, n.Sources...)
		}
		delete(s.growable, n)
	}
	if long == nil {
		return unique(rest)
	}
	return append(long, without(unique(rest), long)...)
}

// bequeath gives the sources to new nodes. The last, which the next rewrite is likeliest to
// absorb, gets the room after them.
func (s *sweep) bequeath(sources []string, nodes []*ir.Node) {
	for i, n := range nodes {
		if n.Sources = slices.Clip(sources); i == len(nodes)-1 && len(sources) > fewNames {
			n.Sources, s.growable[n] = sources, true
		}
	}
}

func unique(names []string) []string {
	seen := make(map[string]bool, len(names))
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

// without drops the names that end known.
func without(names, known []string) []string {
	recent := known[max(len(known)-fewNames, 0):]
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(recent, name) })
}

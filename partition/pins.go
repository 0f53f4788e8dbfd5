package partition

import (
	"path"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
)

// pin is an --on-cpu glob. Source names are not paths, so * also matches a
// slash; and they may hold brackets, so a name always matches itself.
type pin struct{ glob, pattern string }

func withoutSlashes(s string) string { return strings.ReplaceAll(s, "/", "\x00") }

func compilePins(globs []string) ([]pin, error) {
	var pins []pin
	for _, glob := range globs {
		p := pin{glob, withoutSlashes(glob)}
		if _, err := path.Match(p.pattern, ""); err != nil {
			return nil, option.Errorf("‹on-cpu› %q is not a glob: use * and ?, close each [, and put \\ before one that is meant as it is", glob)
		}
		pins = append(pins, p)
	}
	return pins, nil
}

func (p pin) matches(name string) bool {
	ok, _ := path.Match(p.pattern, withoutSlashes(name))
	return ok || name == p.glob
}

func (p pin) matchesIn(e *model.Entry) bool {
	return slices.ContainsFunc(ir.SourcesOf(e.Graph.Nodes), p.matches) ||
		e.Source != nil && slices.ContainsFunc(e.Source.Nodes, func(n *ir.ONNXNode) bool { return p.matches(n.Name) })
}

// pinned returns the first glob that matches any of the names.
func (p *placer) pinned(names []string) (glob string, ok bool) {
	for _, pin := range p.pins {
		if slices.ContainsFunc(names, pin.matches) {
			return pin.glob, true
		}
	}
	return "", false
}

// checkPins fails if a glob matches none of a model's source nodes, even those that were folded away,
// since that is most likely a typing error.
func checkPins(pins []pin, m *model.Model) error {
	for _, pin := range pins {
		if !slices.ContainsFunc(m.Entries, pin.matchesIn) {
			return option.Errorf("‹on-cpu› %q matches no node: a glob must match a whole name, and `seam check --json` lists the names", pin.glob)
		}
	}
	return nil
}

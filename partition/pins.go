package partition

import (
	"fmt"
	"path"
	"slices"
	"strings"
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
			return nil, fmt.Errorf("--on-cpu %q is not a glob: use * and ?, close each [, and put \\ before one that is meant as it is", glob)
		}
		pins = append(pins, p)
	}
	return pins, nil
}

func (p pin) matches(name string) bool {
	ok, _ := path.Match(p.pattern, withoutSlashes(name))
	return ok || name == p.glob
}

// pinned returns the first glob that matches any of the names.
func (p *Placer) pinned(names []string) (glob string, ok bool) {
	for _, pin := range p.pins {
		if slices.ContainsFunc(names, pin.matches) {
			return pin.glob, true
		}
	}
	return "", false
}

// CheckPins fails if a glob matches none of the names of a model's source
// nodes, since that is most likely a typing error.
func (p *Placer) CheckPins(names []string) error {
	for _, pin := range p.pins {
		if !slices.ContainsFunc(names, pin.matches) {
			return fmt.Errorf("--on-cpu %q matches no node: a glob must match a whole name, and `seam check --json` lists the names", pin.glob)
		}
	}
	return nil
}

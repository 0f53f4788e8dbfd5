package schema

import "slices"

// proofDepth is how far into objects and arrays two branches of a oneOf are compared.
const proofDepth = 4

// avoids reports whether no value of the form satisfies other. With narrow, it may give up some of
// the form's values to that end, as by leaving out an optional property that other requires.
func (c *compiler) avoids(f *form, other *schema, narrow bool) bool {
	return proof{c, narrow, proofDepth}.avoids(f, other)
}

// A proof answers false wherever it is not sure.
type proof struct {
	*compiler
	narrow bool
	depth  int
}

func (p proof) avoids(f *form, other *schema) bool {
	defer p.ascend()
	return p.descend() && slices.ContainsFunc(other.closure, func(part *schema) bool {
		return p.spend(1) && (p.breaks(f, part) || slices.ContainsFunc(part.unions, func(u union) bool {
			return every(u.branches, func(branch *schema) bool { return p.avoids(f, branch) })
		}))
	})
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// breaks reports whether every value of the form breaks one of the part's own keywords.
func (p proof) breaks(f *form, part *schema) bool {
	outside := func(v *value) bool { return p.spend(1) && (v.typeOf()&f.typ == 0 || !p.fits(v, shape{parts: f.parts})) }
	if part.types&f.typ == 0 || (part.allowed != nil && every(part.constants, outside)) {
		return true
	}
	switch f.typ {
	case objectType:
		return p.breaksObject(f, part)
	case arrayType:
		return p.breaksArray(f, part)
	case stringType:
		return p.breaksString(f.contents, part)
	}
	return p.spend(len(f.bounds)*len(part.bounds)) &&
		slices.ContainsFunc(f.bounds, func(b bound) bool { return slices.ContainsFunc(part.bounds, b.opposes) })
}

func (p proof) breaksObject(f *form, part *schema) bool {
	m := f.members
	if m.open || !p.spend(len(m.names)+len(part.required)) {
		return false
	}
	if !every(part.required, func(name string) bool { return m.declared[name] }) {
		return true
	}
	differs := func(name string) bool {
		return m.declared[name] && p.disjoint(p.property(f.parts, name), p.property([]*schema{part}, name))
	}
	if slices.ContainsFunc(part.required, differs) {
		return true
	}
	for _, name := range m.names {
		if (m.required[name] || p.narrow) && differs(name) {
			m.required[name] = true
			return true
		}
	}
	for _, name := range part.required {
		if p.narrow && !m.required[name] {
			m.declared[name] = false
			return true
		}
	}
	return false
}

func (p proof) breaksArray(f *form, part *schema) bool {
	if f.count.within(part.itemCount).empty() {
		return true
	}
	for i := 0; i <= max(tuple(f.parts), len(part.leading)) && i < f.count.most && p.spend(1); i++ {
		present := i < max(f.count.least, part.itemCount.least)
		if (present || p.narrow) && p.disjoint(p.item(f.parts, i), p.item([]*schema{part}, i)) {
			if !present {
				f.count.least = i + 1
			}
			return true
		}
	}
	return false
}

func (p proof) breaksString(s *contents, part *schema) bool {
	length := s.length.within(part.length)
	switch {
	case length.empty():
		return true
	case part.pattern != nil:
		return !p.reaches(p.intersect(s.automaton, p.automaton(part.pattern, possibly)), length.most)
	}
	return s.automaton != nil && !p.reaches(s.automaton, length.most)
}

// disjoint reports whether no value that is written for ours satisfies all of theirs.
func (p proof) disjoint(ours, theirs []*schema) bool {
	if p.depth == 0 || len(theirs) == 0 {
		return false
	}
	inner, apart := proof{p.compiler, false, p.depth - 1}, true
	p.expand(shape{parts: p.include(nil, ours...)}, 0, nil, func(s shape) {
		if !apart {
			return
		}
		listed, open := p.divide(s)
		apart = every(listed, func(v *value) bool { return !p.satisfies(v, theirs...) }) && every(open, func(typ typeSet) bool {
			f := p.form(s, typ)
			return slices.ContainsFunc(theirs, func(other *schema) bool { return inner.avoids(f, other) })
		})
	})
	return apart
}

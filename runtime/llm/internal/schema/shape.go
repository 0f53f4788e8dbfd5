package schema

import (
	"encoding/binary"
	"slices"
)

// A shape is one way to satisfy some schemas, with a branch chosen in each of their unions. Its
// values keep the own keywords of every part, and satisfy none of the excluded schemas.
type shape struct {
	parts, excluded []*schema
}

func identify(key []byte, schemas []*schema) []byte {
	for _, s := range schemas {
		key = binary.AppendVarint(key, int64(s.id))
	}
	return binary.AppendVarint(key, -2)
}

// rule matches values that satisfy all of the schemas.
func (c *compiler) rule(schemas []*schema) *rule {
	// A recursive schema comes back to the same set, though with repeats or in another order.
	set := slices.Compact(slices.SortedFunc(slices.Values(schemas), func(a, b *schema) int { return a.id - b.id }))
	return c.cached(string(identify([]byte("s"+c.notation.name), set)), func() (rules []*rule) {
		c.expand(shape{parts: c.include(nil, schemas...)}, 0, nil, func(s shape) {
			key := identify(identify([]byte("h"+c.notation.name), s.parts), s.excluded)
			rules = append(rules, c.cached(string(key), func() []*rule { return c.alternatives(s) }))
		})
		return rules
	})
}

// expand calls each for every choice of branches in the pending unions, and in those of the
// parts from index fresh on.
func (c *compiler) expand(s shape, fresh int, pending []union, each func(shape)) {
	defer c.ascend()
	if !c.descend() || !c.spend(ruleWork+len(pending)) || s.declaredTypes() == 0 {
		return
	}
	pending = slices.Clip(pending)
	for _, part := range s.parts[fresh:] {
		pending = append(pending, part.unions...)
	}
	if len(pending) == 0 {
		each(shape{slices.DeleteFunc(slices.Clone(s.parts), func(part *schema) bool { return !part.constrains }), s.excluded})
		return
	}
	u := pending[0]
	for i := 0; i < len(u.branches) && c.err == nil; i++ {
		next := shape{c.include(s.parts, u.branches[i]), s.excluded}
		if u.exclusive && c.spend(len(s.excluded)+len(u.branches)) {
			next.excluded = slices.Concat(s.excluded, u.branches[:i], u.branches[i+1:])
		}
		c.expand(next, len(s.parts), pending[1:], each)
	}
}

func (s shape) declaredTypes() typeSet {
	types := anyType
	for _, part := range s.parts {
		types &= part.types
	}
	return types
}

// types returns the types that a shape's values are given. Where none is declared, keywords such
// as properties tell which is meant.
func (s shape) types() typeSet {
	types, implied := s.declaredTypes(), typeSet(0)
	for _, part := range s.parts {
		implied |= part.implied
	}
	if types == anyType && implied != 0 {
		return implied
	}
	return types
}

// keywordValues are shared by all compilers, so their identities are worked out beforehand.
var keywordValues = func() []*value {
	all := []*value{{typ: "boolean", text: "true"}, {typ: "boolean", text: "false"}, {typ: "null", text: "null"}}
	for _, v := range all {
		v.identity()
	}
	return all
}()

// divide returns the values of a shape that can be listed, and the types of all its others.
func (c *compiler) divide(s shape) (listed []*value, open []typeSet) {
	candidates, types := keywordValues, s.types()
	if i := slices.IndexFunc(s.parts, func(part *schema) bool { return part.allowed != nil }); i >= 0 {
		candidates, types = s.parts[i].constants, anyType
	} else {
		for _, typ := range []typeSet{objectType, arrayType, stringType, numberType} {
			if types&typ != 0 {
				open = append(open, types&typ)
			}
		}
	}
	for _, v := range candidates {
		if c.spend(1) && v.typeOf()&types != 0 && c.fits(v, s) {
			listed = append(listed, v)
		}
	}
	return listed, open
}

func (c *compiler) alternatives(s shape) (rules []*rule) {
	listed, open := c.divide(s)
	for _, v := range listed {
		if c.spend(ruleWork + len(v.identity())) {
			rules = append(rules, c.notation.constant(v))
		}
	}
	for _, typ := range open {
		f := c.form(s, typ)
		for _, other := range s.excluded {
			if !c.avoids(f, other, false) && !c.avoids(f, other, true) {
				c.fail(`the branches of a "oneOf" may overlap, which cannot be ruled out while generating; ` +
					"use anyOf, or give each branch a required property with a const of its own")
			}
		}
		rules = append(rules, c.typed(f))
	}
	return rules
}

// A form is the values of one type that the grammar writes for a shape.
type form struct {
	shape
	typ      typeSet
	members  *members
	count    span // of items
	contents *contents
	bounds   []bound
}

func (c *compiler) form(s shape, typ typeSet) *form {
	f := &form{shape: s, typ: typ}
	c.spend(4*ruleWork + len(s.parts))
	switch typ {
	case objectType:
		f.members = c.members(s)
	case arrayType:
		f.count = s.itemCount()
	case stringType:
		f.contents = c.contents(s)
	default:
		for _, part := range s.parts {
			f.bounds = append(f.bounds, part.bounds...)
		}
	}
	return f
}

func (c *compiler) typed(f *form) *rule {
	switch f.typ {
	case objectType:
		return c.notation.ended(c.object(f.shape, f.members))
	case arrayType:
		return c.notation.ended(c.array(f.shape, f.count))
	case stringType:
		return c.string(f.contents)
	case integerType:
		return c.notation.ended(c.number(f.bounds, 0))
	default:
		return c.notation.ended(c.number(f.bounds, maxDecimals))
	}
}

// Package schema holds generated text to a JSON schema.
//
// A schema compiles to a grammar over bytes, and a Matcher says which tokens may come next. Every
// text that the grammar accepts is valid under the schema; what cannot be enforced is refused by
// keyword. The reverse does not hold: properties come in their declared order, undeclared ones
// are left out, and white space is limited.
package schema

import (
	"context"
	"fmt"
	"strings"
)

const (
	maxSchemaBytes = 256 << 10
	maxNesting     = 256 // of the JSON that spells a schema
	maxDepth       = 4096
	maxSubschemas  = 20_000

	// maxWork bounds a compiler's time and memory. A comparison costs 1, and whatever stays in
	// memory costs ruleWork.
	maxWork  = 4 << 20
	ruleWork = 8
)

// A Grammar is a compiled schema. It is safe for concurrent use.
type Grammar struct{ root *rule }

// Accepts reports whether the grammar takes the whole of text.
func (g *Grammar) Accepts(text string) bool {
	const stride = 64 // a matcher sheds its memory between pieces
	m := g.NewMatcher()
	for ; len(text) > stride; text = text[stride:] {
		if !m.Advance(text[:stride]) {
			return false
		}
	}
	return m.Advance(text) && m.Complete()
}

// A compiler keeps its first error, after which it does no more work.
type compiler struct {
	ctx      context.Context
	notation *notation // of the rule that is being built
	schemas  map[*value]*schema
	unclosed []*schema
	keywords []string // those of the document that have an effect, each once
	patterns map[string]*pattern
	strings  map[string]*contents // by their lengths and patterns
	rules    map[string]*rule     // by a letter for their kind, and a key

	bytes, work, depth int
	err                error
}

func newCompiler(ctx context.Context) *compiler {
	return &compiler{
		ctx: ctx, notation: inJSON, schemas: map[*value]*schema{}, patterns: map[string]*pattern{},
		strings: map[string]*contents{}, rules: map[string]*rule{},
	}
}

func (c *compiler) fail(format string, args ...any) *rule {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return choice()
}

// spend accounts for work that is about to be done, and reports whether it may be.
func (c *compiler) spend(work int) bool {
	const betweenPolls = 1 << 12
	before := c.work
	c.work += min(work, maxWork+1)
	switch {
	case c.err != nil:
	case c.work > maxWork:
		c.fail("it is too large or too intricate to enforce; use fewer combinations of anyOf, oneOf and allOf, and shorter patterns")
	case before/betweenPolls != c.work/betweenPolls:
		c.err = c.ctx.Err()
	}
	return c.err == nil
}

// descend enters a level of recursion, and reports whether there is room. Ascend follows either way.
func (c *compiler) descend() bool {
	if c.depth++; c.depth > maxDepth {
		c.fail("its references are over the limit of %d levels", maxDepth)
	}
	return c.spend(1)
}

func (c *compiler) ascend() { c.depth-- }

// cached returns the rule of that key, which build may itself refer to.
func (c *compiler) cached(key string, build func() []*rule) *rule {
	if r := c.rules[key]; r != nil {
		return r
	}
	r := choice()
	c.rules[key] = r
	defer c.ascend()
	if c.descend() && c.spend(ruleWork+len(key)) {
		r.parts = build()
	}
	return r
}

// document compiles one schema's source, for those of its values that also satisfy others.
// It returns all these schemas, and their rule in JSON.
func (c *compiler) document(source []byte, others ...*schema) ([]*schema, *rule, error) {
	if c.bytes += len(source); c.bytes > maxSchemaBytes {
		return nil, nil, fmt.Errorf("it is over the limit of %d bytes for the schemas of one answer", maxSchemaBytes)
	}
	parsed, err := parse(source)
	if err != nil {
		return nil, nil, err
	}
	c.keywords = nil
	root := c.read(parsed)
	for _, s := range c.unclosed {
		c.close(s)
	}
	c.unclosed = nil
	schemas := append([]*schema{root}, others...)
	r := c.rule(schemas)
	if c.err != nil {
		return nil, nil, c.err
	}
	if markPossible(r); !r.possible {
		return nil, nil, fmt.Errorf("no value satisfies it; look for a contradiction in its keywords (%s)", strings.Join(c.keywords, ", "))
	}
	return schemas, r, nil
}

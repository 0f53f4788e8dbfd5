package text

import (
	"errors"
	"fmt"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// maxNesting bounds the depth of subgraphs.
const maxNesting = 32

// Parse reads a graph and verifies it. Errors give the line.
func Parse(source string) (*ir.Graph, error) {
	r := &lines{all: strings.Split(source, "\n")}
	g, err := r.graph(0)
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", r.read, err)
	}
	return g, ir.Verify(g)
}

type lines struct {
	all  []string
	read int
}

// next returns the next line that has tokens, or nil.
func (r *lines) next() *scanner {
	for r.read < len(r.all) {
		r.read++
		if s := scan(r.all[r.read-1]); s.peek() != "" {
			return s
		}
	}
	return nil
}

// parser reads the statements of one graph.
type parser struct {
	*lines
	depth   int
	builder ir.Builder
	values  map[string]*ir.Value
}

func (r *lines) graph(depth int) (*ir.Graph, error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("subgraphs nest deeper than the limit of %d", maxNesting)
	}
	p := &parser{lines: r, depth: depth, values: map[string]*ir.Value{}}
	for s := r.next(); s != nil; s = r.next() {
		if depth > 0 && s.accept(")") {
			return p.builder.Graph()
		}
		if p.statement(s); s.peek() != "" {
			s.fail(fmt.Errorf("found %q where the line should end", s.peek()))
		}
		if s.fail(p.builder.Err()); s.err != nil {
			return nil, s.err
		}
	}
	if depth > 0 {
		return nil, errors.New("a subgraph is not closed")
	}
	return p.builder.Graph()
}

func (p *parser) statement(s *scanner) {
	if s.accept("output") {
		p.output(s)
		return
	}
	var names []string
	s.list("=", func() {
		s.expect("%")
		names = append(names, s.name())
	})
	var results []*ir.Value
	switch kind := s.next(); {
	case len(names) == 1 && kind == "input":
		results = []*ir.Value{p.builder.Input(names[0], s.valueType())}
	case len(names) == 1 && kind == "const":
		results = []*ir.Value{ir.ConstValue(names[0], standIn(names[0], s.valueType()))}
	default:
		results = p.node(s, kind, len(names))
	}
	for i, v := range results {
		if p.values[names[i]] != nil {
			s.fail(fmt.Errorf("%%%s is defined twice", names[i]))
		}
		v.Name, p.values[names[i]] = names[i], v
	}
}

func (p *parser) output(s *scanner) {
	v := p.operand(s)
	if v == nil {
		s.fail(errors.New("an output needs a value"))
		return
	}
	name := v.Name
	if s.accept("as") {
		name = s.name()
	}
	p.builder.Output(name, v)
}

func (p *parser) operand(s *scanner) *ir.Value {
	switch {
	case s.accept("_"):
		return nil
	case !s.accept("%"):
		return s.literal()
	}
	name := s.name()
	if p.values[name] == nil {
		s.fail(fmt.Errorf("%%%s is used before it is defined", name))
	}
	return p.values[name]
}

func (p *parser) node(s *scanner, name string, count int) []*ir.Value {
	var in []*ir.Value
	for more := s.peek() != "" && s.peek() != "{" && s.peek() != ":"; more; more = s.accept(",") {
		in = append(in, p.operand(s))
	}
	var attributes []op.Attribute
	if s.accept("{") {
		s.pairs(func(name, value string) { attributes = append(attributes, op.Attribute{Name: name, Value: value}) })
	}
	var declared []ir.Type
	for more := s.accept(":"); more; more = s.accept(",") {
		declared = append(declared, s.valueType())
	}
	if declared != nil && len(declared) != count {
		s.fail(fmt.Errorf("%d results have %d types", count, len(declared)))
	}
	o, err := op.New(name, attributes, p.subgraphs(s, name))
	if s.fail(err); s.err != nil {
		return nil
	}
	p.builder.Sources = nil
	for _, source := range s.comment {
		p.builder.Sources = append(p.builder.Sources, unquote(source))
	}
	results := p.builder.EmitN(count, o, in...)
	for i, t := range declared {
		if p.builder.Err() == nil && !t.Agrees(results[i].Type) {
			s.fail(fmt.Errorf("the result is %v, not %v", results[i].Type, t))
		}
		results[i].Type = t
	}
	return results
}

func (p *parser) subgraphs(s *scanner, name string) (bodies []*ir.Graph) {
	prototype, _ := op.ByName(name)
	control, ok := prototype.(ir.Control)
	for ok && s.err == nil && len(bodies) < len(control.Subgraphs()) {
		if opening := p.next(); opening == nil || opening.peek() != "(" {
			s.fail(errors.New("a subgraph must follow, after a line with ( alone"))
			break
		}
		body, err := p.graph(p.depth + 1)
		s.fail(err)
		bodies = append(bodies, body)
	}
	return bodies
}

package onnx

import (
	"maps"

	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
)

// binding is what a tensor's name stands for. Both values are nil for an empty optional.
type binding struct {
	value *ir.Value
	// source is the value's twin among the source nodes, which no pass touches.
	source *ir.Value
	// guessed says that the type rests on a guess about an unsupported node's result.
	guessed bool
}

func bindingOf(name string, v *ir.Value) binding {
	if v == nil {
		return binding{}
	}
	return binding{value: v, source: &ir.Value{Type: v.Type, Name: name, Const: v.Const}}
}

// scope holds the names of one graph, or of one call of a function.
type scope struct {
	outer    *scope
	bindings map[string]binding
	declared map[string]*onnxwire.ValueInfo

	opsets    map[string]int
	arguments map[string]*onnxwire.Attribute // of the call
	prefix    string                         // for the names of the call's nodes and tensors
	calls     int                            // how many are in progress
	depth     int                            // of nested graphs, within the call
}

// child returns the scope of a graph that may read s's names.
func (s *scope) child(g *onnxwire.Graph) *scope {
	c := *s
	c.depth++
	c.outer, c.bindings, c.declared = s, map[string]binding{}, map[string]*onnxwire.ValueInfo{}
	for _, list := range [][]*onnxwire.ValueInfo{g.ValueInfo, g.Outputs} {
		for _, v := range list {
			c.declared[v.Name] = v
		}
	}
	return &c
}

// call returns the scope of a function's body, which reads no outer name.
func (s *scope) call(name string, fn *onnxwire.Function, attributes []*onnxwire.Attribute) *scope {
	c := &scope{
		bindings:  map[string]binding{},
		opsets:    maps.Clone(s.opsets),
		arguments: map[string]*onnxwire.Attribute{},
		prefix:    name + "/",
		calls:     s.calls + 1,
	}
	maps.Copy(c.opsets, versions(fn.Opsets))
	for _, list := range [][]*onnxwire.Attribute{fn.Defaults, attributes} {
		for _, a := range list {
			c.arguments[a.Name] = a
		}
	}
	return c
}

func (s *scope) lookUp(name string) (binding, bool) {
	for ; s != nil; s = s.outer {
		if b, ok := s.bindings[name]; ok {
			return b, true
		}
	}
	return binding{}, false
}

// resolve replaces references to the call's attributes, and drops those that it lacks.
func (s *scope) resolve(attributes []*onnxwire.Attribute) []*onnxwire.Attribute {
	resolved := make([]*onnxwire.Attribute, 0, len(attributes))
	for _, a := range attributes {
		if a.Ref == "" {
			resolved = append(resolved, a)
		} else if argument := s.arguments[a.Ref]; argument != nil {
			renamed := *argument
			renamed.Name = a.Name
			resolved = append(resolved, &renamed)
		}
	}
	return resolved
}

func versions(opsets []onnxwire.Opset) map[string]int {
	byDomain := map[string]int{}
	for _, o := range opsets {
		byDomain[canonicalDomain(o.Domain)] = int(o.Version)
	}
	return byDomain
}

func canonicalDomain(domain string) string {
	if domain == "ai.onnx" {
		return ""
	}
	return domain
}

// qualified names an op as the table of lowerings and the user's messages do.
func qualified(domain, op string) string {
	if canonicalDomain(domain) == "" {
		return op
	}
	return domain + "." + op
}

type functionKey struct{ op, overload string }

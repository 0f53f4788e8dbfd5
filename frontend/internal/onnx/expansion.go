package onnx

import (
	"github.com/seam/seam/internal/formats/onnxwire"
)

// callCounts says how often each function would be inlined. With the cost of one call, that shows
// a small file to be over maxSteps long before it has been expanded.
type callCounts struct {
	callers map[*onnxwire.Function][]*onnxwire.Function // once for each call; nil is the main graph
	totals  map[*onnxwire.Function]int
}

func (f *file) countCalls() *callCounts {
	c := &callCounts{callers: map[*onnxwire.Function][]*onnxwire.Function{}, totals: map[*onnxwire.Function]int{nil: 1}}
	var note func(caller *onnxwire.Function, nodes []*onnxwire.Node)
	note = func(caller *onnxwire.Function, nodes []*onnxwire.Node) {
		for _, n := range nodes {
			if callee := f.callee(n); callee != nil {
				c.callers[callee] = append(c.callers[callee], caller)
			}
			for _, a := range n.Attributes {
				if a.Graph != nil {
					note(caller, a.Graph.Nodes)
				}
			}
		}
	}
	note(nil, f.model.Graph.Nodes)
	for _, fn := range f.functions {
		note(fn, fn.Nodes)
	}
	return c
}

// callee returns the function that a node calls, or nil.
func (f *file) callee(n *onnxwire.Node) *onnxwire.Function {
	return f.functions[functionKey{qualified(n.Domain, n.Op), n.Overload}]
}

// total counts the calls in both branches of an If, and stops just past maxSteps.
func (c *callCounts) total(fn *onnxwire.Function) int {
	total, known := c.totals[fn]
	if !known {
		c.totals[fn] = 0 // for a function that calls itself, which has an error of its own
		for _, caller := range c.callers[fn] {
			total = min(total+c.total(caller), maxSteps+1)
		}
		c.totals[fn] = total
	}
	return total
}

// checkExpansion takes the steps of a function's first call for the cost of each.
func (im *importer) checkExpansion(fn *onnxwire.Function, steps int) error {
	if !im.inlined[fn] && int64(steps)*int64(im.file.calls.total(fn)) > maxSteps {
		return errTooLarge
	}
	im.inlined[fn] = true
	return nil
}

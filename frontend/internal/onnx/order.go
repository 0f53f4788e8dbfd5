package onnx

import (
	"fmt"
	"slices"

	"github.com/seam/seam/internal/formats/onnxwire"
)

// executionOrder returns the nodes' indices with each producer before its users, and
// otherwise as the file lists them. Names that no node produces are left to the scope.
func executionOrder(nodes []*onnxwire.Node) ([]int, error) {
	producers := make(map[string]int, len(nodes))
	for i, n := range nodes {
		for _, name := range n.Outputs {
			if _, twice := producers[name]; twice && name != "" {
				return nil, fmt.Errorf("tensor %q is produced twice", name)
			}
			producers[name] = i
		}
	}
	type visit struct {
		node    int
		pending []string
	}
	order := make([]int, 0, len(nodes))
	started, done := make([]bool, len(nodes)), make([]bool, len(nodes))
	var stack []visit
	start := func(i int) { started[i], stack = true, append(stack, visit{i, reads(nodes[i])}) }
	for root := range nodes {
		if !started[root] {
			start(root)
		}
		for len(stack) > 0 {
			top := &stack[len(stack)-1]
			if len(top.pending) == 0 {
				done[top.node], order, stack = true, append(order, top.node), stack[:len(stack)-1]
				continue
			}
			name := top.pending[0]
			top.pending = top.pending[1:]
			switch i, produced := producers[name]; {
			case name == "" || !produced || done[i]:
			case started[i]:
				return nil, fmt.Errorf("the graph has a cycle: tensor %q depends on itself", name)
			default:
				start(i)
			}
		}
	}
	return order, nil
}

// reads returns a node's inputs, and the outer names that its subgraphs use.
func reads(n *onnxwire.Node) []string {
	names := slices.Clip(n.Inputs)
	for _, a := range n.Attributes {
		if a.Graph != nil {
			names = append(names, freeNames(a.Graph)...)
		}
	}
	return names
}

func freeNames(g *onnxwire.Graph) []string {
	var names []string
	own := map[string]bool{}
	for _, v := range g.Inputs {
		own[v.Name] = true
	}
	for _, t := range g.Initializers {
		own[t.Name] = true
	}
	for _, n := range g.Nodes {
		names = append(names, reads(n)...)
		for _, name := range n.Outputs {
			own[name] = true
		}
	}
	for _, v := range g.Outputs {
		names = append(names, v.Name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return own[name] })
}

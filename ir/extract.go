package ir

// Extract returns a copy of the nodes from start up to end as a graph of its own, with the
// values of g that are its inputs and its outputs, in order. users is g.Users().
func (g *Graph) Extract(start, end int, users map[*Value][]*Node) (part *Graph, in, out []*Value) {
	part = g.Part(start, end, users)
	for _, o := range part.Outputs {
		out = append(out, o.Value)
	}
	return part.Clone(), part.Inputs, out
}

// Part is Extract without the copy: it shares g's nodes and values, and is only for reading.
func (g *Graph) Part(start, end int, users map[*Value][]*Node) *Graph {
	var in []*Value
	nodes := g.Nodes[start:end]
	inside := make(map[*Node]bool, len(nodes))
	for _, n := range nodes {
		inside[n] = true
	}
	listed := map[*Value]bool{}
	var outputs []Output
	for _, n := range nodes {
		for _, v := range n.In {
			if v != nil && v.Const == nil && !inside[v.Def] && !listed[v] {
				in, listed[v] = append(in, v), true
			}
		}
		for _, v := range n.Out {
			for _, user := range users[v] {
				if !inside[user] {
					outputs = append(outputs, Output{v.Label(), v})
					break
				}
			}
		}
	}
	return &Graph{Inputs: in, Nodes: nodes, Outputs: outputs}
}

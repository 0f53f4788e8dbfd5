package ir

// Extract returns a copy of the nodes from start up to end as a graph of its own, with the
// values of g that are its inputs and its outputs, in order. users is g.Users().
func (g *Graph) Extract(start, end int, users map[*Value][]*Node) (part *Graph, in, out []*Value) {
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
					out, outputs = append(out, v), append(outputs, Output{v.Label(), v})
					break
				}
			}
		}
	}
	return (&Graph{Inputs: in, Nodes: nodes, Outputs: outputs}).Clone(), in, out
}

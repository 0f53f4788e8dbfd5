package quantize

import (
	"fmt"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/rotation"
)

// Basis says how the accuracy methods changed a tensor, in a way that the weights around it
// make up for. The zero Basis is no change.
type Basis struct {
	// Hidden says that the source's tensor cannot be had back.
	Hidden bool `json:"hidden,omitempty"`
	// Along Axis, the tensor is the source's minus Shift, divided by Scale, or else rotated.
	Axis    int       `json:"axis,omitempty"`
	Shift   []float32 `json:"shift,omitempty"`
	Scale   []float32 `json:"scale,omitempty"`
	Rotated bool      `json:"rotated,omitempty"`
}

// FromSource changes the source's values, of the given shape, in place.
func (b Basis) FromSource(x []float32, shape []int) { b.change(x, shape, true) }

// ToSource is the inverse of FromSource.
func (b Basis) ToSource(x []float32, shape []int) { b.change(x, shape, false) }

func (b Basis) change(x []float32, shape []int, forward bool) {
	axis, err := ir.Axis(b.Axis, len(shape))
	if err != nil || len(x) == 0 {
		return
	}
	channels, inner := shape[axis], ir.Count(shape[axis+1:])
	switch {
	case b.Rotated && forward:
		rotation.New(channels).Apply(x, inner)
	case b.Rotated:
		rotation.New(channels).Undo(x, inner)
	case len(b.Scale) == channels:
		for run := range len(x) / inner {
			scale, shift := b.Scale[run%channels], float32(0)
			if len(b.Shift) == channels {
				shift = b.Shift[run%channels]
			}
			for i := run * inner; i < (run+1)*inner; i++ {
				if forward {
					x[i] = (x[i] - shift) / scale
				} else {
					x[i] = x[i]*scale + shift
				}
			}
		}
	}
}

// rebase records a change to v. Two changes to one tensor hide it.
func (q *quantizer) rebase(v *ir.Value, b Basis) {
	if _, changed := q.changed[v]; changed {
		b = Basis{Hidden: true}
	}
	q.changed[v] = b
}

// NameValues gives each of g's inputs and results a name of its own, keeping those that it
// has. Graphs of one model get the same names, by which their tensors are matched.
func NameValues(g *ir.Graph) {
	taken := map[string]bool{"": true}
	var unnamed []*ir.Value
	eachValue(g, func(v *ir.Value) {
		if taken[v.Name] {
			unnamed = append(unnamed, v)
		}
		taken[v.Name] = true
	})
	repeats := map[string]int{}
	for _, v := range unnamed {
		stem := "input"
		if n := v.Def; n != nil {
			stem = strings.TrimSuffix(n.Label()+"/"+n.Op.Name(), "/"+n.Label())
		}
		for v.Name = stem; taken[v.Name]; {
			repeats[stem]++
			v.Name = fmt.Sprintf("%s.%d", stem, repeats[stem])
		}
		taken[v.Name] = true
	}
}

func eachValue(g *ir.Graph, visit func(*ir.Value)) {
	for _, v := range g.Inputs {
		visit(v)
	}
	for _, n := range g.Nodes {
		for _, v := range n.Out {
			visit(v)
		}
	}
}

package htp

import (
	"slices"

	"github.com/seam/seam/backends/htp/internal/capability"
	"github.com/seam/seam/backends/qnn/speed"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// Kinds lists the ONNX ops and types that Qualcomm's runtime is given for some nodes of a region, in the form of
// the faults that would match them.
func Kinds(t *target.Target, e *model.Entry, r plan.Region) (kinds []target.Fault, _ error) {
	checker, err := capability.For(t)
	if err != nil {
		return nil, err
	}
	return kindsOf(checker, e, r), nil
}

func kindsOf(checker *capability.Checker, e *model.Entry, r plan.Region) (kinds []target.Fault) {
	g, _, _ := e.Graph.Extract(r.Start, r.End, e.Graph.Users())
	for _, n := range speed.Region(g.Clone(), r).Nodes {
		for _, kind := range checker.Kinds(n) {
			if !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

// meets returns those of a device's faults that a compiled model would meet.
func (c *compiler) meets(m *model.Model, faults []target.Fault) []target.Fault {
	var kinds []target.Fault
	for _, e := range m.Entries {
		for _, r := range e.Plan.Regions {
			if r.Device == plan.HTP && len(faults) > 0 {
				kinds = append(kinds, kindsOf(c.checker, e, r)...)
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(faults), func(f target.Fault) bool { return !slices.ContainsFunc(kinds, f.Same) })
}

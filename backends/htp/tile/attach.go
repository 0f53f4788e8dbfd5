package tile

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
)

const (
	attachment = "tiles"
	// version changes whenever the same groups would expand into other steps.
	version = 1
)

// Programs holds, by the name of an entry, the groups of its HTP regions in order.
type Programs map[string][]Group

// Attach keeps the programs with their model, and so in its artifact.
func (p Programs) Attach(m *model.Model) error {
	return m.AttachJSON(attachment, version, p)
}

// ProgramsOf returns the programs attached to a model; nil if it has none of
// this version.
func ProgramsOf(m *model.Model) (p Programs, _ error) {
	if data := m.Attached(attachment, version); data != nil {
		if err := json.Unmarshal(data, &p); err != nil {
			return nil, fmt.Errorf("the tile programs are damaged (%w): compile the model again", err)
		}
	}
	return p, nil
}

// Region returns the groups of one of an entry's HTP regions.
func (p Programs) Region(e *model.Entry, r plan.Region) (groups []Group, _ error) {
	next := r.Start
	for _, g := range p[e.Name] {
		if g.Start == next && g.End > next && g.End <= r.End {
			groups, next = append(groups, g), g.End
		}
	}
	if next != r.End {
		return nil, errors.New("the artifact has no tile program for an HTP region: compile the model again")
	}
	return groups, nil
}

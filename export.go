package seam

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
)

// Export returns one entry of a compiled model as ONNX: all of it, or only the HTP region with the
// given number, counted from 1. An empty name means the first entry.
func Export(m *model.Model, entry string, region int) (*qnn.Export, error) {
	e, err := exportedEntry(m, entry)
	if err != nil {
		return nil, err
	}
	if region == 0 {
		return qnn.NewExport(e.Graph, e.Name)
	}
	offloaded := slices.DeleteFunc(slices.Clone(e.Plan.Regions), func(r plan.Region) bool { return r.Device != plan.HTP })
	if region < 0 || region > len(offloaded) {
		return nil, fmt.Errorf("there is no HTP region %d: entry %q has %d", region, e.Name, len(offloaded))
	}
	r := offloaded[region-1]
	part, _, _ := e.Graph.Extract(r.Start, r.End, e.Graph.Users())
	return qnn.NewExport(part, fmt.Sprintf("%s_region_%d", e.Name, region))
}

func exportedEntry(m *model.Model, name string) (*model.Entry, error) {
	if e := m.Entry(cmp.Or(name, m.Entries[0].Name)); e != nil {
		return e, nil
	}
	var names []string
	for _, e := range m.Entries {
		names = append(names, e.Name)
	}
	return nil, fmt.Errorf("there is no entry %q: give --entry one of %s", name, strings.Join(names, ", "))
}

// Overruled lists the source nodes of an entry that Seam keeps on the CPU although the provider
// would take them from its export. ONNX has no way to tell it not to.
func Overruled(m *model.Model, entry string) (sources []string) {
	e, err := exportedEntry(m, entry)
	if err != nil {
		return nil
	}
	for i, v := range e.Plan.Verdicts {
		if v.Device == plan.CPU && v.Supported {
			sources = append(sources, e.Graph.Nodes[i].Label())
		}
	}
	return slices.Compact(sources)
}

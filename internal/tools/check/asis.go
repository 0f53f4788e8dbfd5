package check

import (
	"github.com/seam/seam/backends"
	"github.com/seam/seam/backends/htp"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/partition"
)

// PlanAsIs places an imported ONNX file as ONNX Runtime's QNN provider would,
// without Seam's rewrites. The result can be reported on, but not run.
func PlanAsIs(imported *model.Model, t *target.Target) (*model.Model, error) {
	devices, err := backends.For(t)
	if err != nil {
		return nil, err
	}
	m := *imported
	m.Target, m.Entries = t, make([]*model.Entry, len(imported.Entries))
	for i, e := range imported.Entries {
		if m.Entries[i], err = htp.AsIs(e, t); err != nil {
			return nil, err
		}
		partition.Group(m.Entries[i], devices)
	}
	return &m, nil
}

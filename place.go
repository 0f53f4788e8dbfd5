package seam

import (
	"errors"

	"github.com/seam/seam/backends"
	"github.com/seam/seam/backends/htp"
	"github.com/seam/seam/internal/tools/check"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/partition"
)

// Placement says how to choose a device for each node. The zero value minimizes
// the estimated time.
type Placement struct {
	// Max offloads all that can go.
	Max bool
	// OnCPU pins the source nodes that match these globs.
	OnCPU []string
	// NoFallback implies Max, and makes Build fail with ErrFallback if a node
	// still needs the CPU.
	NoFallback bool
}

// ErrFallback matches the error of a model that does not meet NoFallback.
var ErrFallback = errors.New("a node needs the CPU")

type fallbackError struct{ error }

func (fallbackError) Is(target error) bool { return target == ErrFallback }

func (p Placement) flags() (flags []string) {
	if p.Max {
		flags = append(flags, "--placement=max")
	}
	for _, glob := range p.OnCPU {
		flags = append(flags, "--on-cpu="+glob)
	}
	if p.NoFallback {
		flags = append(flags, "--no-fallback")
	}
	return flags
}

// Unmet returns an error that lists every blocker, and matches ErrFallback, if a
// placed model does not meet NoFallback.
func (p Placement) Unmet(m *model.Model) error {
	if !p.NoFallback {
		return nil
	}
	if err := (check.Gates{NoFallback: true}).Unmet(check.New(m, false)); err != nil {
		return fallbackError{err}
	}
	return nil
}

// PlanAsIs places an imported ONNX file as ONNX Runtime's QNN provider would,
// without Seam's rewrites. The result can be reported on, but not run.
func PlanAsIs(imported *model.Model, o Options) (*model.Model, error) {
	o.fillDefaults()
	devices, err := backends.For(o.Target)
	if err != nil {
		return nil, err
	}
	m := *imported
	m.Target, m.Entries = o.Target, make([]*model.Entry, len(imported.Entries))
	for i, e := range imported.Entries {
		if m.Entries[i], err = htp.AsIs(e, o.Target); err != nil {
			return nil, err
		}
		partition.Group(m.Entries[i], devices)
	}
	return &m, nil
}

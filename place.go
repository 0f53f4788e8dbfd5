package seam

import (
	"context"
	"errors"

	"github.com/seam/seam/backends/htp/capability"
	legal "github.com/seam/seam/backends/htp/legalize"
	"github.com/seam/seam/backends/htp/tiling"
	"github.com/seam/seam/internal/tools/check"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/partition"
	"github.com/seam/seam/passes/numerics"
	quantizer "github.com/seam/seam/passes/quantize"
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

	kept numerics.Kept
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

func newPlacer(o *Options) (*partition.Placer, error) {
	p := o.Placement
	options := partition.Options{Max: p.Max || p.NoFallback, OnCPU: p.OnCPU, Unsafe: p.kept, Rescue: legal.Parts}
	if o.Quantization.shadowed() {
		options.IsShadow = quantizer.IsShadow
	}
	return partition.New(o.Target, options)
}

func place(_ context.Context, m *model.Model, o *Options) error {
	if !o.Target.HasHTP() {
		for _, e := range m.Entries {
			keepOnCPU(e, capability.RuleNoHTP, "the target has no HTP")
		}
		return nil
	}
	placer, err := newPlacer(o)
	if err != nil {
		return err
	}
	if len(o.Placement.OnCPU) > 0 {
		if err := placer.CheckPins(sourceNames(m)); err != nil {
			return err
		}
	}
	return placeEntries(m, placer, o.Placement.Max || o.Placement.NoFallback)
}

func keepOnCPU(e *model.Entry, rule, reason string) {
	e.Plan = plan.OnCPU(len(e.Graph.Nodes), reason)
	for i := range e.Plan.Verdicts {
		e.Plan.Verdicts[i].Rule = rule
	}
}

// sourceNames includes the nodes of an ONNX file that were folded away.
func sourceNames(m *model.Model) (names []string) {
	for _, e := range m.Entries {
		names = append(names, ir.SourcesOf(e.Graph.Nodes)...)
		if e.Source != nil {
			for _, n := range e.Source.Nodes {
				names = append(names, n.Name)
			}
		}
	}
	return names
}

// PlanAsIs places an imported ONNX file as ONNX Runtime's QNN provider would,
// without Seam's rewrites. The result can be reported on, but not run.
func PlanAsIs(imported *model.Model, o Options) (*model.Model, error) {
	o.fillDefaults()
	placer, err := newPlacer(&o)
	if err != nil {
		return nil, err
	}
	m := *imported
	m.Target, m.Entries = o.Target, make([]*model.Entry, len(imported.Entries))
	for i, e := range imported.Entries {
		if m.Entries[i], err = placer.AsIs(e); err != nil {
			return nil, err
		}
		m.Entries[i].Planned = true
	}
	return &m, nil
}

// tile comes once placement is final, so it is also where NoFallback is held to.
func tile(_ context.Context, m *model.Model, o *Options) error {
	if err := o.Placement.Unmet(m); err != nil {
		return err
	}
	programs, err := tiling.Model(m)
	if err != nil || len(programs) == 0 {
		return err
	}
	return programs.Attach(m)
}

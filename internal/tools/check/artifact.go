package check

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// Fit says whether an artifact runs on a device.
type Fit struct {
	BuiltFor    string       `json:"built_for"`
	Target      string       `json:"target"`
	Runs        bool         `json:"runs"`
	Differences []Difference `json:"differences"`
	// Targets is set if several devices were asked about.
	Targets []Fit `json:"targets,omitempty"`

	built, device *target.Target
}

// Difference is a field in which a device falls short of what an artifact needs.
type Difference struct {
	Field    string `json:"field"`
	Artifact string `json:"artifact"`
	Device   string `json:"device"`
}

// FitOf compares a compiled model with devices. One without HTP regions runs anywhere.
func FitOf(m *model.Model, devices []*target.Target) Fit {
	var all []Fit
	for _, d := range devices {
		f := Fit{BuiltFor: m.Target.ID, Target: d.ID, Differences: differences(m, d), built: m.Target, device: d}
		f.Runs = len(f.Differences) == 0
		all = append(all, f)
	}
	first := all[0]
	if len(all) > 1 {
		first.Targets = all
	}
	return first
}

// needs is what a model's HTP regions ask of a device.
type needs struct {
	htp, floats bool
	weights     int64 // of the largest region
}

func needsOf(m *model.Model) (n needs) {
	for _, e := range m.Entries {
		for _, r := range e.Plan.Regions {
			if nodes := e.Graph.Nodes[r.Start:r.End]; r.Device == plan.HTP {
				n.htp = true
				n.weights = max(n.weights, describeRegion(r.Device, nodes).WeightBytes)
				n.floats = n.floats || slices.ContainsFunc(nodes, computesFloats)
			}
		}
	}
	return n
}

// computesFloats leaves out the conversions at the ends of a quantized graph.
func computesFloats(n *ir.Node) bool {
	isFloat := func(v *ir.Value) bool { return v != nil && v.DType.IsFloat() }
	return slices.ContainsFunc(n.In, isFloat) && slices.ContainsFunc(n.Out, isFloat) && !op.KeepsBytes(n.Op)
}

func differences(m *model.Model, device *target.Target) []Difference {
	list, built, n := []Difference{}, m.Target, needsOf(m)
	if !n.htp {
		return list
	}
	if device.Arch < built.Arch {
		list = append(list, Difference{"arch", built.Arch.String(), device.Arch.String()})
	}
	if !device.HasHTP() {
		return list
	}
	if device.VTCMBytes < built.VTCMBytes {
		list = append(list, Difference{"vtcm_bytes", sizeInFull(built.VTCMBytes), sizeInFull(device.VTCMBytes)})
	}
	if n.floats && built.FP16 && !device.FP16 {
		list = append(list, Difference{"fp16", "true", "false"})
	}
	if n.weights > device.MemoryCap {
		list = append(list, Difference{"memory_cap", sizeInFull(n.weights), sizeInFull(device.MemoryCap)})
	}
	// What Qualcomm's compiler has prepared is for one SoC, and its runtime does not notice another.
	prepared := slices.ContainsFunc(m.Attachments, func(a model.Attachment) bool { return strings.HasPrefix(a.Name, "qnn") })
	if prepared && device.SoCModel != built.SoCModel {
		list = append(list, Difference{"soc_model", strconv.Itoa(built.SoCModel), strconv.Itoa(device.SoCModel)})
	}
	return list
}

func sizeInFull(n int64) string { return fmt.Sprintf("%d (%s)", n, units.Bytes(n)) }

func (f Fit) each() []Fit {
	if f.Targets == nil {
		return []Fit{f}
	}
	return f.Targets
}

// WriteText writes the answer for a person.
func (f Fit) WriteText(w io.Writer) error {
	p := &page{}
	for _, one := range f.each() {
		if one.Runs {
			p.line("The artifact, built for %s, runs on %s.", one.built, one.device)
			continue
		}
		p.line("The artifact, built for %s, does not run on %s:", one.built, one.device)
		rows := [][]string{{"Field", "Artifact", "Device"}}
		for _, d := range one.Differences {
			rows = append(rows, []string{d.Field, d.Artifact, d.Device})
		}
		p.table(rows)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

// Unmet returns an error that names each field that differs, or nil.
func (f Fit) Unmet() error {
	var errs []error
	for _, one := range f.each() {
		var fields []string
		for _, d := range one.Differences {
			fields = append(fields, fmt.Sprintf("%s is %s, not %s", d.Field, d.Device, d.Artifact))
		}
		if !one.Runs {
			errs = append(errs, fmt.Errorf("on %s, %s: compile the model again for that target", one.Target, strings.Join(fields, "; ")))
		}
	}
	return errors.Join(errs...)
}

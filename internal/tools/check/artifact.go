package check

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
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

// Difference is a field of a target in which a device falls short of what an artifact needs.
type Difference struct {
	Field    string `json:"field"`
	Artifact string `json:"artifact"`
	Device   string `json:"device"`
}

// Fit compares the compiled model that is reported on with devices. One that offloads nothing runs anywhere.
func (r *Report) Fit(m *model.Model, devices []*target.Target) Fit {
	var all []Fit
	for _, d := range devices {
		f := Fit{BuiltFor: m.Target.ID, Target: d.ID, Differences: differences(m, r.devices, d), built: m.Target, device: d}
		f.Runs = len(f.Differences) == 0
		all = append(all, f)
	}
	first := all[0]
	if len(all) > 1 {
		first.Targets = all
	}
	return first
}

func differences(m *model.Model, compilers device.Compilers, other *target.Target) []Difference {
	list := []Difference{}
	for _, c := range compilers {
		switch portable, knows := c.(device.Portable); {
		case !m.Uses(c.Device().Name):
		case knows:
			for _, d := range portable.Differences(m, other) {
				list = append(list, Difference(d))
			}
		case !slices.Contains(other.Devices(), c.Device()):
			list = append(list, Difference{Field: string(c.Device().Name), Artifact: "the one that it was built for", Device: "missing or another"})
		}
	}
	return list
}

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

package check

import (
	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/plan"
)

// Confirmation is the answer of Qualcomm's validator to a report.
type Confirmation struct {
	Agrees        bool           `json:"agrees"`
	Disagreements []Disagreement `json:"disagreements"`
}

// Disagreement is a node that the validator treats otherwise than the report.
type Disagreement struct {
	Entry   string   `json:"entry,omitempty"`
	Sources []string `json:"sources"`
	Op      string   `json:"op"`
	// Seam is where the report has the node.
	Seam   plan.Device `json:"seam"`
	Detail string      `json:"detail"`
}

// Confirm records the validator's answer.
func (r *Report) Confirm(found []Disagreement) {
	r.Confirmation = &Confirmation{len(found) == 0, append([]Disagreement{}, found...)}
}

// OnCPU lists the source nodes that the first entry has on the CPU.
func (r *Report) OnCPU() []string {
	return r.sources(func(n Node) bool { return n.Device == plan.CPU })
}

func (p *page) confirmation(c *Confirmation) {
	if c == nil {
		return
	}
	if c.Agrees {
		p.heading("Qualcomm's validator agrees, and so does their emulator on any region that was run.")
		return
	}
	p.heading("Qualcomm's validator or emulator disagrees")
	for _, d := range c.Disagreements {
		p.line("  %s (%s), which this report has on the %s: %s", p.names(d.Sources), d.Op, d.Seam.Label(), d.Detail)
	}
}

func (r *Report) falsePromises() error {
	count := 0
	if r.Confirmation != nil {
		for _, d := range r.Confirmation.Disagreements {
			if d.Seam != plan.CPU {
				count++
			}
		}
	}
	if count == 0 {
		return nil
	}
	return option.Errorf("on %s, Qualcomm's runtime refuses or miscomputes %s that the report has on the HTP: compile ‹prepare› keeps such nodes off it", r.Target, units.Count(count, "node"))
}

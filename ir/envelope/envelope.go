// Package envelope says for which data an entry's reduced precision holds, and what to run for
// other data. It is plain data, and the checks on it. Its names may change in any release, except those in
// testdata/api.txt.
package envelope

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

// Envelope belongs to one entry.
type Envelope struct {
	// Basis says where the limits come from, for people.
	Basis  string
	Limits []Limit
	// Float takes the entry's inputs and gives its outputs, without rounding any activation. It
	// shares the entry's large weights.
	Float *ir.Graph
}

// Limit bounds one measure of a value that the host sees: an input of the entry, or what crosses
// between its regions.
type Limit struct {
	Value     *ir.Value
	Measure   Measure
	Low, High float64
	// Slack is the share of the tensor's energy that may lie outside a Range.
	Slack float64
	// OrZero lets zeros pass a Level, Rows or Elements.
	OrZero bool
}

// Measure is a figure that can be taken of a tensor in one pass.
type Measure string

// The measures. Rows run along the last axis.
const (
	// Range is each element.
	Range Measure = "range"
	// Level is the root mean square.
	Level Measure = "level"
	// Spread is the distance between the extremes, over the larger's magnitude. Only Low applies,
	// and equal elements pass.
	Spread Measure = "spread"
	// Rows is the largest magnitude in each row. Only Low applies.
	Rows Measure = "rows"
	// Elements is each magnitude. Only Low applies.
	Elements Measure = "elements"
	// Mask is the greatest element of each row of an additive mask. Only Low applies.
	Mask Measure = "mask"
	// Overflow is no limit's measure. A Breach has it if a value outgrew fp16 inside a region.
	Overflow Measure = "overflow"
)

// Check verifies an envelope against its entry's graph. e may be nil.
func (e *Envelope) Check(g *ir.Graph) error {
	if e == nil {
		return nil
	}
	if e.Float == nil {
		return errors.New("the envelope has no float graph")
	}
	if err := ir.Verify(e.Float); err != nil {
		return fmt.Errorf("the envelope's float graph: %w", err)
	}
	agree := func(a, b ir.Output) bool { return a.Value.Agrees(b.Value.Type) }
	if !slices.EqualFunc(g.Inputs, e.Float.Inputs, func(a, b *ir.Value) bool { return a.Agrees(b.Type) }) ||
		!slices.EqualFunc(g.Outputs, e.Float.Outputs, agree) {
		return errors.New("the envelope's float graph has other inputs or outputs than its entry")
	}
	for _, l := range e.Limits {
		if l.Value == nil || l.Value.IsConst() || l.Value.Sequence {
			return errors.New("a limit of the envelope is not on a run-time tensor")
		}
		if !slices.Contains([]Measure{Range, Level, Spread, Rows, Elements, Mask}, l.Measure) {
			return fmt.Errorf("the envelope has an unknown measure, %q", l.Measure)
		}
	}
	return nil
}

// ByValue groups the limits. e may be nil.
func (e *Envelope) ByValue() map[*ir.Value][]Limit {
	if e == nil {
		return nil
	}
	groups := map[*ir.Value][]Limit{}
	for _, l := range e.Limits {
		groups[l.Value] = append(groups[l.Value], l)
	}
	return groups
}

// Breach says why a run's reduced precision could not be trusted.
type Breach struct {
	// Value is the tensor's name, or that of the node that makes it.
	Value   string  `json:"value"`
	Measure Measure `json:"measure"`
	Reason  string  `json:"reason"`
	// Recomputed is set if the results were computed again, in float on the CPU.
	Recomputed bool `json:"recomputed"`
}

func (b *Breach) String() string {
	outcome := "the results may be wrong"
	if b.Recomputed {
		outcome = "the results were computed in float on the CPU"
	}
	return fmt.Sprintf("%q %s, so %s", b.Value, b.Reason, outcome)
}

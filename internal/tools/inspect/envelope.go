package inspect

import (
	"fmt"
	"math"
	"strings"

	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir/envelope"
)

// Envelope says for which data an entry's reduced precision holds.
type Envelope struct {
	Basis  string  `json:"basis"`
	Limits []Limit `json:"limits"`
}

// Limit bounds one measure of a tensor. An end that is open is left out.
type Limit struct {
	Value   string           `json:"value"`
	Measure envelope.Measure `json:"measure"`
	Low     *float64         `json:"low,omitempty"`
	High    *float64         `json:"high,omitempty"`
}

func summarizeEnvelope(e *envelope.Envelope) *Envelope {
	if e == nil {
		return nil
	}
	finite := func(x float64) *float64 {
		if math.IsInf(x, 0) || math.IsNaN(x) {
			return nil
		}
		return &x
	}
	out := &Envelope{Basis: e.Basis, Limits: []Limit{}}
	for _, l := range e.Limits {
		limit := Limit{Value: l.Value.Label(), Measure: l.Measure, Low: finite(l.Low)}
		if l.Measure == envelope.Range || l.Measure == envelope.Level {
			limit.High = finite(l.High)
		}
		out.Limits = append(out.Limits, limit)
	}
	return out
}

func (e *Envelope) write(out *strings.Builder) {
	if e == nil {
		return
	}
	fmt.Fprintf(out, "  The envelope is from %s. Data outside it is computed in float on the CPU.\n", usertext.Line(e.Basis))
	writeList(out, "limit", e.Limits, func(l Limit) {
		line := fmt.Sprintf("%s  %s", l.Value, l.Measure)
		if l.Low != nil {
			line += fmt.Sprintf(" from %.5g", *l.Low)
		}
		if l.High != nil {
			line += fmt.Sprintf(" up to %.5g", *l.High)
		}
		out.WriteString(usertext.Line(line) + "\n")
	})
}

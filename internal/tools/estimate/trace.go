package estimate

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/plan"
)

// trace is a file in Chrome's trace event format, which Perfetto opens.
type trace struct {
	Events []event `json:"traceEvents"`
	tracks []string
}

type event struct {
	Name    string            `json:"name"`
	Phase   string            `json:"ph"`
	Start   float64           `json:"ts"`
	Length  float64           `json:"dur,omitempty"`
	Process int               `json:"pid"`
	Thread  int               `json:"tid"`
	Args    map[string]string `json:"args,omitempty"`
}

// WriteTrace writes the estimated schedule for Perfetto. For a language model
// it has every chunk's regions, and the steps of the first chunk and of one token.
func (r *Report) WriteTrace(w io.Writer) error {
	if r.trace == nil {
		return option.Errorf("a trace needs an SoC as ‹target›")
	}
	title := fmt.Sprintf("%s on %s (estimated)", r.Model, r.soc)
	t := &trace{Events: []event{{Name: "process_name", Phase: "M", Process: 1, Args: map[string]string{"name": title}}}}
	t.track(regionTrack(plan.CPU))
	for _, d := range r.soc.Devices() {
		t.track(regionTrack(d.Name))
	}
	r.trace(t)
	return json.NewEncoder(w).Encode(t)
}

// track returns the number of a track, which it names at its first use.
func (t *trace) track(name string) int {
	if !slices.Contains(t.tracks, name) {
		t.tracks = append(t.tracks, name)
		t.Events = append(t.Events, event{Name: "thread_name", Phase: "M", Process: 1, Thread: len(t.tracks), Args: map[string]string{"name": name}})
	}
	return slices.Index(t.tracks, name) + 1
}

// span adds a slice. Perfetto rounds to nanoseconds and drops slices that then
// overlap, so each ends a little early.
func (t *trace) span(track, name string, start, length float64, args map[string]string) {
	thread := t.track(track)
	t.Events = append(t.Events, event{name, "X", start, max(length-0.002, 0.001), 1, thread, args})
}

func regionTrack(d plan.Device) string { return d.Label() + " regions" }

func (t *trace) steps(p *pass, r *region, s setting, from float64) (length float64) {
	return p.time(r, s, func(unit string, n *ir.Node, start, length float64) {
		if n == nil {
			t.span(unit, "call", from+start, length, nil)
		} else if length > 0.003 {
			t.span(unit, n.Label(), from+start, length, map[string]string{"op": n.Op.Name()})
		}
	}).Total()
}

func (t *trace) pass(p *pass, s setting, now float64) {
	for i := range p.regions {
		length := t.steps(p, &p.regions[i], s, now)
		t.span(regionTrack(p.regions[i].Device), fmt.Sprintf("%s, region %d", p.entry.Name, i), now, length, nil)
		now += length
	}
}

func (t *trace) request(opening float64, legs []leg, firstChunk setting, decode *pass, token setting) {
	if opening > 0 {
		t.span("First tokens", "first", 0, opening, nil)
	}
	for i, l := range legs {
		now := opening + lengthOf(legs[:i])
		for _, run := range l.timeline {
			t.span(regionTrack(run.Device), fmt.Sprintf("chunk %d, region %d", l.first+run.Chunk, run.Stage), now+run.Start, run.End-run.Start, nil)
			if l.first+run.Chunk == 0 {
				t.steps(l.pass, &l.regions[run.Stage], firstChunk, now+run.Start)
			}
		}
	}
	t.pass(decode, token, opening+lengthOf(legs))
}

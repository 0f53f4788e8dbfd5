package estimate

import (
	"cmp"
	"slices"

	"github.com/seam/seam/backends/htp/cost"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/runtime/schedule"
)

// defaultTokens is the length of the prompt in Qualcomm's published figures.
const defaultTokens = 128

// Language is the estimate for one request to a language model.
type Language struct {
	PromptTokens int `json:"prompt_tokens"`
	DecodeTokens int `json:"decode_tokens"`
	Context      int `json:"context"`
	Chunk        int `json:"chunk"`
	Speed
	PrefillEnergyMillijoules float64 `json:"prefill_energy_mj"`
	// CPU is for the SoC's CPU alone.
	CPU Speed `json:"cpu"`
	// Overlap is set if the HTP and the CPU work on different chunks at once.
	Overlap   *Overlap    `json:"overlap,omitempty"`
	ByContext []AtContext `json:"by_context"`
}

// Speed is how fast a request is answered.
type Speed struct {
	FirstTokenMillis float64 `json:"ttft_ms"`
	PrefillPerSecond float64 `json:"prefill_tok_s"`
	DecodePerSecond  float64 `json:"decode_tok_s"`
}

// Overlap compares the scheduler with running the chunks in order.
type Overlap struct {
	HTPIdle                 float64 `json:"htp_idle"`
	InOrderHTPIdle          float64 `json:"in_order_htp_idle"`
	InOrderFirstTokenMillis float64 `json:"in_order_ttft_ms"`
}

// AtContext is the speed if the model were compiled with that context, and a
// prompt filled it.
type AtContext struct {
	Context int `json:"context"`
	Speed
	KVBytes int64 `json:"kv_bytes"`
}

// request is a language model's two passes.
type request struct {
	*model.Language
	prefill, decode *pass
}

func (r *Report) estimateLanguage(m *estimator, o Options) error {
	q := request{Language: m.Language}
	prompt := cmp.Or(o.PromptTokens, min(defaultTokens, max(q.Context/2, 1)))
	answer := cmp.Or(o.DecodeTokens, min(defaultTokens, q.Context-prompt))
	if prompt > q.Context || answer > q.Context-prompt {
		return option.Errorf("%d prompt and %d decoded tokens do not fit the context of %d: raise ‹context›, or ask for fewer",
			prompt, max(answer, 0), q.Context)
	}
	q.prefill = m.newPass(withRows(m.Entries[0], min(prompt, q.Chunk)))
	decode := slices.IndexFunc(m.Entries, func(e *model.Entry) bool { return e.Decode && e.Positions == 0 })
	q.decode = m.newPass(withRows(m.Entries[max(decode, 0)], 1))
	midway := setting{1, prompt + (answer+1)/2}
	r.Entries = []Entry{q.prefill.estimate(q.during(0, prompt, 1)), q.decode.estimate(midway)}
	r.Entries[1].Name = "decode"
	r.Entry = Entry{Regions: r.Entries[0].Regions, EnergyMillijoules: r.Entries[1].EnergyMillijoules}
	timeline := q.timeline(prompt, 1, schedule.MaxInFlight)
	r.Language = &Language{
		PromptTokens: prompt, DecodeTokens: answer, Context: q.Context, Chunk: q.Chunk,
		Speed: speedOf(prompt, timeline.Length(), 1000*r.Entries[1].LatencyMillis),
		CPU:   q.onCPU(prompt, midway.position), Overlap: q.overlap(prompt, timeline),
	}
	for _, run := range timeline {
		r.PrefillEnergyMillijoules += (run.End - run.Start) / 1000 * q.prefill.regions[run.Stage].watts
	}
	r.ColdStartMillis = r.FirstTokenMillis
	r.trace = func(t *trace) { t.request(&q, timeline, q.during(0, prompt, 1), midway) }
	r.languageErrors(m.Target)
	// A short prompt binds open shapes to fewer rows than the long ones below have.
	if prompt < q.Chunk && !m.Entries[0].Graph.Inputs[0].Static() {
		q.prefill = m.newPass(withRows(m.Entries[0], q.Chunk))
	}
	r.ByContext = q.byContext()
	return nil
}

func speedOf(prompt int, prefillMicros, decodeMicros float64) Speed {
	return Speed{prefillMicros / 1000, float64(prompt) * 1e6 / prefillMicros, 1e6 / decodeMicros}
}

// during gives the setting of one chunk of a prompt: its rows see, on average,
// the cache up to its middle.
func (q *request) during(chunk, prompt int, context float64) setting {
	return setting{context, (chunk*q.Chunk + min((chunk+1)*q.Chunk, prompt) + 1) / 2}
}

func (q *request) chunks(prompt int) int { return (prompt + q.Chunk - 1) / q.Chunk }

// timeline schedules a prompt's chunks as the engine does.
func (q *request) timeline(prompt int, context float64, inFlight int) schedule.Timeline {
	p := q.prefill
	stages := schedule.Stages(p.entry)
	if stages == nil {
		inFlight = 1
		for _, r := range p.regions {
			stages = append(stages, schedule.Stage{Device: r.Device})
		}
	}
	for i := range stages {
		stages[i].Time = p.time(&p.regions[i], q.during(0, prompt, context), nil).Total()
	}
	return schedule.Simulate(stages, q.chunks(prompt), inFlight, func(t schedule.Task) float64 {
		if stages[t.Stage].Device != plan.CPU {
			return stages[t.Stage].Time
		}
		return p.time(&p.regions[t.Stage], q.during(t.Chunk, prompt, context), nil).Total()
	})
}

func (q *request) overlap(prompt int, overlapped schedule.Timeline) *Overlap {
	if schedule.Stages(q.prefill.entry) == nil {
		return nil
	}
	inOrder := q.timeline(prompt, 1, 1)
	return &Overlap{overlapped.Idle(plan.HTP), inOrder.Idle(plan.HTP), inOrder.Length() / 1000}
}

// onCPU prices the same graphs on the CPU, which attends to the filled part of
// the cache only, and pads no chunk.
func (q *request) onCPU(prompt, position int) Speed {
	time := func(p *pass, position int) float64 {
		return p.onCPU(p.entry.Graph.Nodes, setting{float64(position) / float64(q.Context), position}, nil).Total()
	}
	rows := q.prefill.entry.Graph.Inputs[0].Elements()
	decode := time(q.decode, position)
	return speedOf(prompt, max(time(q.prefill, (prompt+1)/2)*float64(prompt)/float64(rows), decode), decode)
}

func (q *request) byContext() (rows []AtContext) {
	for length := 256; ; length *= 2 {
		length = min(length, q.Context)
		s, decode := setting{float64(length) / float64(q.Context), length}, 0.0
		for i := range q.decode.regions {
			decode += q.decode.time(&q.decode.regions[i], s, nil).Total()
		}
		speed := speedOf(length, q.timeline(length, s.context, schedule.MaxInFlight).Length(), decode)
		if rows = append(rows, AtContext{length, speed, kvBytes(q.Language, length)}); length == q.Context {
			return rows
		}
	}
}

func (r *Report) languageErrors(t *target.Target) {
	prefill, decode := r.Entries[0], r.Entries[1]
	class := func(e Entry, onHTP, onCPU string) string {
		switch {
		case onHTPMostly(e) && e.format == cost.MatrixInt4:
			return onHTP
		case !onHTPMostly(e) && prefill.CriticalPath[target.CPUInteger] > prefill.CriticalPath[target.CPUFloat]:
			return onCPU
		}
		return ""
	}
	r.Errors["ttft_ms"] = errorOf(t, class(prefill, "w4a16 first token", "cpu prefill"))
	r.Errors["decode_tok_s"] = errorOf(t, class(decode, "w4a16 decode", "cpu decode"))
}

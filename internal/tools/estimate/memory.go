package estimate

import (
	"fmt"
	"sort"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

// Memory is what a model takes of the device's DRAM, the runtime's own aside.
type Memory struct {
	WeightsBytes int64 `json:"weights_bytes"`
	// KVBytes is one copy of the cache at full context.
	KVBytes            int64 `json:"kv_bytes"`
	KVBytesPerPosition int64 `json:"kv_bytes_per_position"`
	// ActivationBytes is the most that is live in DRAM at once, in any entry.
	ActivationBytes int64 `json:"activation_bytes"`
	TotalBytes      int64 `json:"total_bytes"`

	BudgetBytes int64 `json:"budget_bytes,omitempty"`
	// Fits and LargestContext are set if there is a budget.
	Fits           *bool `json:"fits,omitempty"`
	LargestContext *int  `json:"largest_context,omitempty"`
}

// longestContext bounds the search for the largest context that fits.
const longestContext = 1 << 24

func (m *estimator) memory(budget int64) (Memory, error) {
	mem := Memory{WeightsBytes: m.weightsBytes(), BudgetBytes: budget}
	var withoutPast int64
	for _, e := range m.Entries {
		mem.ActivationBytes = max(mem.ActivationBytes, m.peakBytes(e, nil))
		withoutPast = max(withoutPast, m.peakBytes(e, overPast(e.Graph)))
	}
	l := m.Language
	if l != nil {
		if err := l.Check(); err != nil {
			return mem, err
		}
		mem.KVBytes = kvBytes(l, l.Context)
		mem.KVBytesPerPosition = mem.KVBytes / int64(kv.Pages(l.Context)*kv.PageSize)
	}
	mem.TotalBytes = mem.WeightsBytes + mem.KVBytes + mem.ActivationBytes
	if budget == 0 {
		return mem, nil
	}
	mem.Fits = new(mem.TotalBytes <= budget)
	if l != nil {
		growth := float64(mem.ActivationBytes-withoutPast) / float64(l.Context)
		pages := sort.Search(longestContext/kv.PageSize, func(i int) bool {
			context := (i + 1) * kv.PageSize
			return mem.WeightsBytes+withoutPast+int64(growth*float64(context))+kvBytes(l, context) > budget
		})
		mem.LargestContext = new(pages * kv.PageSize)
	}
	return mem, nil
}

// kvBytes is the size of the pages of one sequence, for a given context.
func kvBytes(l *model.Language, context int) int64 {
	cache := *l
	cache.Context = context
	// The pages of a wider format, if any, come first.
	pages := kv.Pages(context)
	wider := sort.Search(pages, func(i int) bool { return cache.PageFormat(i) == l.CacheType.Format() })
	return int64(wider)*int64(l.Cache.PageBytes(cache.PageFormat(0))) + int64(pages-wider)*int64(l.Cache.PageBytes(l.CacheType.Format()))
}

// weightsBytes counts each constant once, in the format of the device that
// reads it, or the largest if several do.
func (m *estimator) weightsBytes() (total int64) {
	sizes := map[*ir.Constant]int{}
	for _, e := range m.Entries {
		for i, outer := range e.Graph.Nodes {
			size := target.StoredBytes
			if c := m.devices.Of(e.Plan.Verdicts[i].Device); c != nil {
				size = c.Bytes
			}
			(&ir.Graph{Nodes: []*ir.Node{outer}}).Walk(func(g *ir.Graph) {
				for _, n := range g.Nodes {
					for _, w := range target.Weights(n) {
						sizes[w.Const] = max(sizes[w.Const], size(w))
					}
				}
			})
		}
	}
	for _, size := range sizes {
		total += int64(size)
	}
	return total
}

// peakBytes sweeps the lives of the values that reach DRAM. A fused run is one
// moment, and what stays inside it takes no room; nor does the past, which is
// counted as the KV cache, nor the results of the skipped nodes.
func (m *estimator) peakBytes(e *model.Entry, skipped map[*ir.Node]bool) (peak int64) {
	g := e.Graph
	moment := make([]int, len(g.Nodes)+1)
	for i := range moment {
		moment[i] = i
	}
	for _, s := range m.schedules[e.Name] {
		for _, run := range s.Fused {
			for i := run[0]; i < run[1]; i++ {
				moment[i] = run[0]
			}
		}
	}
	last := map[*ir.Value]int{}
	for i, n := range g.Nodes {
		for _, v := range n.In {
			last[v] = moment[i]
		}
	}
	for _, o := range g.Outputs {
		last[o.Value] = len(g.Nodes)
	}
	change := make([]int64, len(g.Nodes)+2)
	live := func(v *ir.Value, from, bytes int) {
		change[from] += int64(bytes)
		change[max(last[v], from)+1] -= int64(bytes)
	}
	for _, v := range g.Inputs {
		live(v, 0, v.Bytes())
	}
	for i, n := range g.Nodes {
		if _, past := n.Op.(op.CacheRead); past || skipped[n] {
			continue
		}
		for _, v := range n.Out {
			if c := m.devices.Of(e.Plan.Verdicts[i].Device); c == nil || last[v] == len(g.Nodes) {
				live(v, moment[i], v.Bytes())
			} else if last[v] > moment[i] {
				live(v, moment[i], c.Bytes(v))
			}
		}
	}
	var now int64
	for _, bytes := range change {
		now += bytes
		peak = max(peak, now)
	}
	return peak
}

// Unmet returns an error if the model is over its budget.
func (m Memory) Unmet() error {
	if m.Fits == nil || *m.Fits {
		return nil
	}
	remedy := "use fewer bits with ‹precision›"
	if m.LargestContext != nil && *m.LargestContext > 0 {
		remedy = fmt.Sprintf("‹context› %d fits", *m.LargestContext)
	}
	return fmt.Errorf("the model needs %s, over the budget of %s: %s", units.Bytes(m.TotalBytes), units.Bytes(m.BudgetBytes), remedy)
}

package target

import (
	"maps"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

// No published measurement isolates these two times, so they are assumed.
const (
	cpuOpMicros = 0.5
	bindMicros  = 1.0
)

// ComputeMicros is the time that the HMX and the HVX spend on w.
func (r *Rates) ComputeMicros(w Work) (matrix, vector float64) {
	return r.Micros(w.Matrix, w.MACs), r.Micros(w.Vector, w.Elements)
}

// HTPMicros is the time that n adds to an HTP region whose activations stay on
// chip, and whose weights arrive while it computes.
func (r *Rates) HTPMicros(n *ir.Node) float64 {
	if op.KeepsBytes(n.Op) || len(n.Out) == 0 {
		return 0
	}
	shape, _ := n.Out[0].Shape.Bounds()
	matrix, vector := r.ComputeMicros(WorkOf(n, shape))
	bytes := 0
	for _, v := range Weights(n) {
		bytes += readBytes(n, v, WholeBytes(v))
	}
	return r.StepMicros + max(matrix+vector, r.Micros(DRAM, float64(bytes)))
}

// readBytes is the part of an operand's bytes that n reads: a look-up takes only
// its rows.
func readBytes(n *ir.Node, v *ir.Value, bytes int) int {
	if _, ok := n.Op.(op.Gather); ok && v == n.In[0] && v.Elements() > n.Out[0].Elements() {
		return int(float64(bytes) * float64(n.Out[0].Elements()) / float64(v.Elements()))
	}
	return bytes
}

// Time is microseconds by term.
type Time map[Term]float64

// Total adds up the terms, in a fixed order.
func (t Time) Total() (micros float64) {
	for _, term := range slices.Sorted(maps.Keys(t)) {
		micros += t[term]
	}
	return micros
}

// Add adds times other to t.
func (t Time) Add(other Time, times float64) {
	for term, micros := range other {
		t[term] += times * micros
	}
}

// HandOffMicros is the time of making v an input or an output of a call, apart
// from the DMA. The CPU and the HTP share memory, so only floats that change
// width are copied; the KV cache already has the HTP's format.
func (r *Rates) HandOffMicros(v *ir.Value) (bind, convert float64) {
	_, converted := ir.DefinedBy[op.Convert](v)
	if _, past := ir.DefinedBy[op.CacheRead](v); v.DType != ir.F32 || past || converted {
		return bindMicros, 0
	}
	return bindMicros, r.Micros(HandOff, float64(v.Elements()))
}

// CrossingMicros is the time that an HTP region spends on taking v from the CPU,
// or on handing it over.
func (r *Rates) CrossingMicros(v *ir.Value) float64 {
	bind, convert := r.HandOffMicros(v)
	return bind + convert + r.Micros(DRAM, float64(WholeBytes(v)))
}

// cpuWork is what a node asks of the SoC's CPU.
type cpuWork struct {
	arithmetic     Term
	macs, elements float64
	bytes          float64 // of weights and KV cache; activations are taken to stay in the caches
}

// cpuWorkOf counts n's work. The bodies of branches and loops count once.
func cpuWorkOf(n *ir.Node) cpuWork {
	w := cpuWork{arithmetic: CPUFloat, macs: float64(n.MACs()), elements: float64(elementsTouched(n))}
	if term := vectorTerm(n); w.macs == 0 && (term == Function || term == Softmax || term == LongSoftmax || term == Norm) {
		w.elements *= 3
	}
	switch o := n.Op.(type) {
	case op.CacheRead:
		return cpuWork{arithmetic: CPUFloat} // a device runtime leaves the past where it is
	case op.CachedAttention:
		w.bytes = float64(o.Context-o.FirstVisible(o.Context-1)) * float64(4*o.KVHeads*o.HeadDim)
	case ir.Control:
		for _, body := range o.Subgraphs() {
			for _, inner := range body.Nodes {
				part := cpuWorkOf(inner)
				w.macs, w.elements, w.bytes = w.macs+part.macs, w.elements+part.elements, w.bytes+part.bytes
			}
		}
	}
	for _, v := range n.In {
		if v == nil {
			continue
		}
		if _, blocks := layout.FormatOf(v.Layout); blocks || v.Quant != nil {
			w.arithmetic = CPUInteger
		}
		if _, past := ir.DefinedBy[op.CacheRead](v); past {
			w.elements, w.bytes = 0, w.bytes+float64(WholeBytes(v))
		} else if v.IsConst() {
			w.bytes += float64(readBytes(n, v, StoredBytes(v)))
		}
	}
	return w
}

// StoredBytes is the size of a constant as the CPU reads it.
func StoredBytes(v *ir.Value) int {
	if v.Quant != nil {
		return WholeBytes(v)
	}
	return v.Bytes()
}

// CPUMicros is the time of n on the SoC's CPU.
func (r *Rates) CPUMicros(n *ir.Node) (micros float64) {
	r.OnCPU(n, func(_ Term, part float64) { micros += part })
	return micros
}

// OnCPU calls spend with each part of n's time on the SoC's CPU: that of its
// arithmetic, or that of its memory traffic if that is longer.
func (r *Rates) OnCPU(n *ir.Node, spend func(t Term, micros float64)) {
	if op.KeepsBytes(n.Op) {
		return
	}
	w := cpuWorkOf(n)
	spend(CPUOp, cpuOpMicros)
	products, elements := r.Micros(w.arithmetic, w.macs), r.Micros(CPUElements, w.elements)
	if memory := r.Micros(CPUDRAM, w.bytes); memory > products+elements {
		spend(CPUDRAM, memory)
		return
	}
	spend(w.arithmetic, products)
	spend(CPUElements, elements)
}

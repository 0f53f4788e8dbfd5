package target

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

// No published measurement isolates these two times, so they are assumed.
const (
	cpuOpMicros  = 0.5 // to dispatch one kernel
	tensorMicros = 1.0 // to bind one input or output of a call
)

// ComputeMicros is the time that the HMX and the HVX spend on w.
func (r *Rates) ComputeMicros(w Work) (matrix, vector float64) {
	return r.Micros(w.MatrixTerm(), w.MACs), r.Micros(w.VectorTerm(), w.Elements)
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

// CrossingMicros is the time that an HTP region spends on taking v from the CPU,
// or on handing it over. The two share memory, so that is one transfer.
func (r *Rates) CrossingMicros(v *ir.Value) float64 {
	return tensorMicros + r.Micros(DRAM, float64(WholeBytes(v)))
}

// CPUWork is what a node asks of the SoC's CPU.
type CPUWork struct {
	MACs      float64
	Quantized bool // the multiply-adds are on integers
	Elements  float64
	Bytes     float64 // read from DRAM; activations are taken to stay in the caches
}

// CPUWorkOf counts n's work. The bodies of branches and loops count once.
func CPUWorkOf(n *ir.Node) CPUWork {
	w := CPUWork{MACs: float64(n.MACs())}
	if control, ok := n.Op.(ir.Control); ok {
		for _, body := range control.Subgraphs() {
			for _, inner := range body.Nodes {
				part := CPUWorkOf(inner)
				w.MACs, w.Elements, w.Bytes = w.MACs+part.MACs, w.Elements+part.Elements, w.Bytes+part.Bytes
			}
		}
	}
	for _, v := range Weights(n) {
		_, blocks := layout.FormatOf(v.Layout)
		w.Quantized = w.Quantized || blocks || v.Quant != nil
		w.Bytes += float64(readBytes(n, v, StoredBytes(v)))
	}
	if _, stateful := n.Op.(ir.Stateful); stateful && w.MACs == 0 {
		// It moves only the new rows: a device runtime leaves the past in shared memory.
		for _, v := range n.In {
			w.Elements += float64(v.Elements())
		}
		return w
	}
	passes := 1.0
	if term := vectorTerm(n.Op); w.MACs == 0 && (term == Function || term == Softmax || term == Norm) {
		passes = 3
	}
	w.Elements += passes * float64(elementsTouched(n))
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
func (r *Rates) CPUMicros(n *ir.Node) float64 {
	if op.KeepsBytes(n.Op) {
		return 0
	}
	return r.CPUWorkMicros(CPUWorkOf(n))
}

// CPUWorkMicros is the time of one kernel that does w.
func (r *Rates) CPUWorkMicros(w CPUWork) float64 {
	term := CPUFloat
	if w.Quantized {
		term = CPUInteger
	}
	return cpuOpMicros + max(r.Micros(term, w.MACs)+r.Micros(CPUElements, w.Elements), r.Micros(CPUDRAM, w.Bytes))
}

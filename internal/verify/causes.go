package verify

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/internal/score"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/passes/quantize"
)

// Cause is why a layer drifts.
type Cause string

// The causes.
const (
	Overflow     Cause = "fp16 overflow"
	Saturation   Cause = "saturation"
	Outlier      Cause = "outlier channel"
	SmallOperand Cause = "small operand"
	Coarse       Cause = "coarse steps"
	Weights      Cause = "weight rounding"
	Mismatch     Cause = "differs from the reference"
)

// evidence is what the ideal values of a tensor say about its number format.
type evidence struct {
	energy, clipped, rounded float64 // sums of squares: of the values, and of two kinds of error
	count, beyond            int     // values, and those out of range
	lo, hi                   float32 // of the finite values
	// atTop counts the values with the highest code, in a tensor whose ideal is not known.
	atTop int
	peaks []float32
}

// maskLevel is where the numbers of attention masks start. They do their job when they saturate.
const maskLevel = -1e8

func (e *evidence) weigh(v *ir.Value, ideal recording, padding *quantize.Padding) {
	g, quantized := gridOf(v.Type)
	channels, inner := 1, 1
	if rank := len(ideal.shape); rank == 4 {
		channels, inner = ideal.shape[1], ir.Count(ideal.shape[2:])
	} else if rank > 0 {
		channels = ideal.shape[rank-1]
	}
	if len(e.peaks) != channels {
		e.peaks = make([]float32, channels)
	}
	padding.Spans(ideal.shape, func(from, to int) {
		for i := from; i < to; i++ {
			x := ideal.values[i]
			if !(x > maskLevel && x <= math.MaxFloat32) {
				continue
			}
			e.count, e.energy = e.count+1, e.energy+float64(x)*float64(x)
			e.lo, e.hi = min(e.lo, x), max(e.hi, x)
			e.peaks[i/inner%channels] = max(e.peaks[i/inner%channels], x, -x)
			if quantized {
				e.round(g, x)
			}
		}
	})
}

func (e *evidence) countAtTop(v *ir.Value, values []float32) {
	g, quantized := gridOf(v.Type)
	if _, weighted := ir.DefinedBy[op.Linear](v); !quantized || !weighted {
		return
	}
	for _, x := range values {
		if code, _ := g.code(x); code == g.hi {
			e.atTop++
		}
	}
}

func (e *evidence) round(g grid, x float32) {
	code, clipped := g.code(x)
	miss := float64(x) - (code-g.zero)*g.scale
	if clipped {
		e.beyond, e.clipped = e.beyond+1, e.clipped+miss*miss
	} else {
		e.rounded += miss * miss
	}
}

// outlier returns the channel with the largest peak, and how many times the median's that is.
func (e *evidence) outlier() (channel int, ratio float64) {
	channel = score.Argmax(e.peaks)
	median := slices.Sorted(slices.Values(e.peaks))[(len(e.peaks)-1)/2]
	if median == 0 {
		return channel, 0
	}
	return channel, float64(e.peaks[channel] / median)
}

func isOnHTP(e *model.Entry, node int) bool {
	return e.Plan != nil && slices.ContainsFunc(e.Plan.Regions, func(r plan.Region) bool {
		return r.Device == plan.HTP && r.Start <= node && node < r.End
	})
}

// main returns the span's node with the most work, or else its last that is no conversion.
func (s span) main() *ir.Node {
	main := s.nodes[len(s.nodes)-1]
	for _, n := range slices.Backward(s.nodes) {
		if _, converts := main.Op.(op.Convert); converts || n.MACs() > main.MACs() {
			main = n
		}
	}
	return main
}

// names returns the source node that the span is known by, and all of its source nodes.
func (s span) names() (name string, sources []string) {
	// Layers that were merged end in a split, which lists their sources in the order of its results.
	last := s.value.Def
	if share := len(last.Sources) / len(last.Out); len(last.Out) > 1 && share*len(last.Out) == len(last.Sources) && s.main() != last && share > 0 {
		sources = last.Sources[share*slices.Index(last.Out, s.value):][:share]
		return sources[0], sources
	}
	return s.main().Label(), append([]string{}, ir.SourcesOf(s.nodes)...)
}

// bits returns the fewest bits among the span's weights, and among its activations. 32 is float.
func (s span) bits() (weights, activations int) {
	weights, activations = 32, 32
	if s.onHTP {
		activations = 16
	}
	for _, n := range s.nodes {
		for _, v := range slices.Concat(n.In, n.Out) {
			if v == nil {
				continue
			}
			if stored, packed := layout.FormatOf(v.Layout); packed {
				weights = min(weights, stored.Bits)
			} else if v.Quant != nil && v.IsConst() {
				weights = min(weights, v.DType.Bits())
			} else if v.Quant != nil {
				activations = min(activations, v.DType.Bits())
			}
		}
	}
	return weights, activations
}

// expected returns an SQNR, in dB, that a sound layer in the span's number formats keeps.
func (s span) expected() float64 {
	// The cache holds the first positions as the tested model computed them, errors included.
	cached := slices.ContainsFunc(s.nodes, func(n *ir.Node) bool {
		_, stateful := n.Op.(ir.Stateful)
		return stateful
	})
	switch weights, activations := s.bits(); {
	case weights < 8 || cached:
		return 8
	case activations == 8:
		return 15
	case weights == 8:
		return 20
	case activations == 16:
		return 30
	}
	return 50
}

func (s span) ownSQNR() (sqnr float64, operand int) {
	sqnr, operand = s.own.SQNR(), -1
	for i := range s.operands {
		if part := s.operands[i].SQNR(); part < sqnr-standsOut && part > -score.Limit {
			sqnr, operand = part, i
		}
	}
	return sqnr, operand
}

const (
	// standsOut is how many dB under its peers a layer must be to drift, and harmless the SQNR
	// above which none does on that ground.
	standsOut, harmless = 12, 20
	// outlierRatio is how many times the median channel's peak an outlier's is.
	outlierRatio = 10
)

func diagnose(spans []span) []Layer {
	var peers []float64
	for _, s := range spans {
		if s.main().MACs() > 0 {
			peers = append(peers, s.own.SQNR())
		}
	}
	usual := float64(-score.Limit)
	if slices.Sort(peers); len(peers) > 0 {
		usual = peers[len(peers)/2]
	}
	layers := make([]Layer, len(spans))
	for i, s := range spans {
		l := &layers[i]
		*l = Layer{Tensor: s.value.Name, Op: s.main().Op.Name(), Cosine: s.accumulated.Cosine(), SQNR: s.accumulated.SQNR()}
		l.Name, l.Sources = s.names()
		l.OwnSQNR, _ = s.ownSQNR()
		if s.overflows() || l.OwnSQNR < max(s.expected(), min(usual-standsOut, harmless)) {
			l.Cause, l.Detail, l.Remedy = s.explain(l.Name)
		}
	}
	return layers
}

func (s span) overflows() bool {
	return (s.onHTP || s.value.DType == ir.F16) && s.value.Quant == nil && max(-s.lo, s.hi) > kv.MaxHalf
}

func (s span) explain(name string) (cause Cause, detail, remedy string) {
	weights, activations := s.bits()
	raise := func(precision string) string {
		return fmt.Sprintf("compile with --node-precision '%s=%s', or let --min-sqnr choose the layers", name, precision)
	}
	wider := raise(map[bool]string{true: "w8a16", false: "float"}[activations == 8])
	own, operand := s.ownSQNR()
	noise := math.Pow(10, -own/10)
	pinned := slices.IndexFunc(s.around, func(p *probe) bool { return p.atTop > 0 })
	clipping := slices.MaxFunc(s.around, func(a, b *probe) int { return cmp.Compare(a.share(a.clipped), b.share(b.clipped)) })
	rounding := slices.MaxFunc(s.around, func(a, b *probe) int { return cmp.Compare(a.coarseness(), b.coarseness()) })
	// An operand's error reaches the result stronger or weaker, so a tenth of it is enough.
	const explains = 0.1
	switch {
	case s.overflows():
		return Overflow, fmt.Sprintf("tensor %q reaches %.0f, and fp16 ends at %d", s.value.Name, max(-s.lo, s.hi), kv.MaxHalf),
			"compile with --calibration, which moves such nodes to the CPU, or with a quantized --precision"
	case clipping.share(clipping.clipped) > explains*min(noise, 1):
		g, _ := gridOf(clipping.value.Type)
		return Saturation, fmt.Sprintf("%.2g%% of tensor %q lies outside its calibrated range of %.3g to %.3g; it runs from %.3g to %.3g",
				100*float64(clipping.beyond)/float64(clipping.count), clipping.label(), (g.lo-g.zero)*g.scale, (g.hi-g.zero)*g.scale, clipping.lo, clipping.hi),
			"calibrate on data that is more like this"
	case operand >= 0 && s.value.Quant != nil:
		return SmallOperand, fmt.Sprintf("operand %d is too small for the range of the others", operand), wider
	case rounding.coarseness() > explains*min(noise, 1):
		if channel, ratio := rounding.outlier(); ratio > outlierRatio {
			return Outlier, fmt.Sprintf("channel %d of tensor %q is %.0f times the typical one, which is left few steps", channel, rounding.label(), ratio), wider
		}
		return Coarse, fmt.Sprintf("the range of tensor %q is far wider than most of its values", rounding.label()),
			"calibrate on data that is more like this, or " + wider
	case pinned >= 0 && weights >= 8:
		return Saturation, fmt.Sprintf("tensor %q reaches the top of its calibrated range", s.around[pinned].label()), "calibrate on data that is more like this, or " + wider
	case weights < 8 && own > 3:
		return Weights, fmt.Sprintf("its weights do not suit %d bits", weights), raise(map[bool]string{true: "w8a16", false: "w8"}[s.value.Quant != nil])
	}
	return Mismatch, "neither ranges nor rounding explain this error", "check that --against is the model that the artifact was compiled from; if it is, " + raise("float")
}

func (e *evidence) share(squares float64) float64 {
	if e.energy == 0 {
		return 0
	}
	return squares / e.energy
}

// coarseness is the relative rounding error of a typical channel. Beside an outlier, that is
// far more than the tensor's as a whole.
func (e *evidence) coarseness() float64 {
	if e.rounded == 0 {
		return 0
	}
	if _, ratio := e.outlier(); ratio > outlierRatio {
		return e.share(e.rounded) * max(ratio*ratio/float64(len(e.peaks)), 1)
	}
	return e.share(e.rounded)
}

// label names a tensor as the source does, looking through conversions.
func (p *probe) label() string {
	v := p.value
	for op.Is(v, op.Convert{}) {
		v = v.Def.In[0]
	}
	return v.Name
}

// firstDrift returns the first layer that drifts about as badly as the worst does, or nil.
func firstDrift(layers []Layer) *Layer {
	worst := float64(score.Limit)
	for _, l := range layers {
		if l.Cause != "" {
			worst = min(worst, max(l.OwnSQNR, 0))
		}
	}
	for i, l := range layers {
		if l.Cause == Overflow || (l.Cause != "" && l.OwnSQNR <= worst+standsOut) {
			return &layers[i]
		}
	}
	return nil
}

package quantize

import (
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes/quantize/internal/stats"
)

const (
	// headroom widens 16-bit ranges for inputs that calibration did not see. It costs one bit.
	headroom = 2
	// streamHeadroom takes its place where that bit is missed: see isMassiveStream.
	streamHeadroom = 1.15
	// keyHeadroom does the same for keys and values, which have 8 bits.
	keyHeadroom = 1.15
	// minSpan is the narrowest range that the HTP takes.
	minSpan = 1e-4
	// planningElements is the size of the largest constant that is read without calibration data.
	planningElements = 1 << 14
)

var placeholder = stats.Range{Lo: -8, Hi: 8}

// want is what a node asks of an operand: its bits, 0 for float, and whether its zero point
// must be in the middle.
type want struct {
	bits      int
	symmetric bool
}

func (w want) steps() int { return 1<<w.bits - 1 }

func (w want) dtype() ir.DType {
	if w.bits == 8 {
		return ir.U8
	}
	return ir.U16
}

// encoding is a scale and a zero point.
type encoding struct {
	scale float32
	zero  int32
}

func encodingOf(v *ir.Value) encoding {
	scale, zero, _ := v.Quant.Scalar()
	return encoding{scale, zero}
}

func (e encoding) on(t ir.Type, d ir.DType) ir.Type {
	t.DType, t.Quant, t.Layout = d, ir.PerTensor(e.scale, e.zero), ""
	return t
}

// widened returns the 16-bit encoding that holds each number of an 8-bit one exactly.
func (e encoding) widened() encoding {
	const exact = math.MaxUint16 / math.MaxUint8
	return encoding{e.scale / exact, e.zero * exact}
}

// centred returns a 16-bit encoding with the same steps on both sides of zero.
func (e encoding) centred() encoding { return encoding{e.scale, 1 << 15} }

// covering returns the encoding that spans r, and holds zero exactly.
func covering(r stats.Range, w want) encoding {
	steps := float64(w.steps())
	if w.symmetric {
		half := math.Floor(steps / 2)
		return encoding{float32(max(float64(r.Magnitude()), minSpan) / half), int32(half) + 1}
	}
	lo, hi := float64(min(r.Lo, 0)), float64(max(r.Hi, 0))
	scale := max(hi-lo, minSpan) / steps
	return encoding{float32(scale), int32(math.RoundToEven(-lo / scale))}
}

// fixedEncoding returns the encoding that the HTP gives n's result, if it has one.
func fixedEncoding(n *ir.Node, w want) (encoding, bool) {
	if n == nil || w.symmetric {
		return encoding{}, false
	}
	levels := float32(w.steps() + 1)
	softmax, isSoftmax := n.Op.(op.Softmax)
	switch act := activationOf(n); {
	case act == op.Sigmoid:
		return encoding{1 / levels, 0}, true
	case act == op.Tanh:
		return encoding{2 / levels, int32(levels / 2)}, true
	case act.Fn == op.FnHardSigmoid || (isSoftmax && !softmax.Log):
		return covering(stats.Range{Hi: 1}, w), true
	}
	return encoding{}, false
}

var everything = stats.Range{Lo: -math.MaxFloat32, Hi: math.MaxFloat32}

// responsive returns the inputs outside which a function is flat, to within a 16-bit step.
func responsive(f op.Unary) stats.Range {
	low, high := f.Varies()
	return within(stats.Range{Lo: low, Hi: high}, everything)
}

func within(r, bounds stats.Range) stats.Range {
	return stats.Range{Lo: max(r.Lo, bounds.Lo), Hi: min(r.Hi, bounds.Hi)}
}

func scaled(r stats.Range, factor float32) stats.Range {
	return within(stats.Range{Lo: r.Lo * factor, Hi: r.Hi * factor}, everything)
}

// encoding chooses how v is stored.
func (e *emitter) encoding(v *ir.Value, w want) encoding {
	root := origin(v)
	if fixed, ok := fixedEncoding(root.Def, w); ok {
		return fixed
	}
	r := e.span(root, w)
	if root.Def != nil && activationOf(root.Def).Fn == op.FnClip {
		r = within(r, responsive(activationOf(root.Def)))
	}
	// No step is spent on differences that the one reader cannot see.
	if reader := e.users.only(v); ir.Is[op.Unary](reader) && !w.symmetric {
		if f := activationOf(reader); op.Has(f, op.Clamps) {
			e.trimmed[v.Name] = true
			return e.encoding(reader.Out[0], w)
		} else if narrower := within(r, responsive(f)); narrower != r {
			e.trimmed[v.Name], r = true, narrower
		}
	}
	return covering(r, w)
}

// span returns the range of real numbers that v's encoding must cover.
func (e *emitter) span(v *ir.Value, w want) stats.Range {
	o := e.seen[v.Name]
	if sum := e.users.only(v); e.bypassed[sum] && isLinear(v.Def) {
		o = e.seen[sum.Out[0].Name] // without its shadow, the layer gives the whole result
	}
	if o == nil {
		return placeholder
	}
	r := o.values.Extent()
	switch {
	case e.first && w.bits == 16:
		r = scaled(r.Union(o.first), headroom)
	case w.bits == 16 && e.isMassiveStream(v, o):
		r = scaled(r, streamHeadroom)
	case w.bits == 16 && !e.masks.switches[v]:
		r = scaled(r, headroom)
	case w.symmetric:
		// The rare large keys are those of the tokens that all others attend to, so none is
		// clipped. Those of first tokens share the cache with the rest.
		if r = scaled(r.Union(o.first), keyHeadroom); !e.language {
			r = scaled(r, keyHeadroom) // calibration saw far fewer kinds of input than of token
		}
	case w.bits == 8 && e.Precision == Shadow:
		if isLinear(v.Def) || activationOf(v.Def).Fn == op.FnClip {
			r = scaled(r, resultRoom)
		}
	case w.bits == 8 && e.uses(MSERanges):
		r = o.fit()
	}
	return e.masks.widen(v, r, o.masked, e.maskDepth).Union(o.fills).Union(e.reach[v])
}

// isMassiveStream reports whether v is a residual sum in which a few huge values leave most
// others few steps, even of 16 bits. Its rounding errors add up from layer to layer, while the
// norms that read it hardly notice a huge value that was clipped.
func (e *emitter) isMassiveStream(v *ir.Value, o *observed) bool {
	const fewSteps = 256
	r := o.values.Extent()
	return !e.language && isOp(v.Def, "add") && slices.ContainsFunc(e.users[v], isNorm) &&
		o.values.ShareBelow(fewSteps*headroom*(r.Hi-r.Lo)/math.MaxUint16) > 0.5
}

// maskDepthOf returns how far g's masks must lower a score.
func (q *quantizer) maskDepthOf(g *ir.Graph, m *masks) float32 {
	return m.depth(g, func(v *ir.Value) stats.Range {
		if o := q.seen[origin(v).Name]; o != nil {
			return scaled(o.values.Extent(), headroom)
		}
		return placeholder
	})
}

// constant returns v as integers with one scale, of at least the given size.
func (e *emitter) constant(v *ir.Value, w want, least float32) (*ir.Value, error) {
	key := constantKey{v.Const, w, least}
	if e.constants[key] != nil {
		return e.constants[key], nil
	}
	r := placeholder
	if e.Data != nil || v.Elements() <= planningElements {
		m, err := matrixOf(v)
		if err != nil {
			return nil, err
		}
		r = stats.Extent(m.Data)
	}
	enc := covering(r, w)
	enc.scale = max(enc.scale, least)
	e.constants[key] = v.Converted(enc.on(v.Type, w.dtype()))
	return e.constants[key], nil
}

type constantKey struct {
	constant *ir.Constant
	want     want
	least    float32
}

package probe

import (
	"cmp"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

// The relative errors at which fp16 is at fault on ordinary data. A large model is allowed more, and far more on
// noise, which may lead it where no real input does.
const (
	smallModelFault = 0.03
	largeModelFault = 0.1
	noiseFault      = 0.5
)

// How many samples are run, and how many are only looked at.
const (
	surveyedInFloat, surveyedQuantized = 512, 8
	measuredSamples                    = 64
)

// examineWhole runs the entry from end to end. It reports whether that gave the limits on the scale of its inputs.
func (x *examination) examineWhole() (done bool, err error) {
	g := x.Entry.Graph
	var samples *sampleSet
	if x.Samples != nil {
		if samples, err = x.measureSamples(); err != nil {
			return false, err
		}
		if x.Tolerance != 0 {
			err = x.limitCodes()
		}
		if most := map[bool]int{false: surveyedInFloat, true: surveyedQuantized}[x.Tolerance != 0]; err == nil && Needed(x.Entry) {
			err = x.survey(func(visit func([]*ir.Tensor) error) error { return x.Samples(most, visit) })
		}
		if err == nil {
			err = x.keepOverflowing()
		}
	}
	// A quantized entry is examined on samples or not at all, since noise has no reason to lie in its ranges.
	if quantized := x.Tolerance != 0; err != nil || (quantized && samples == nil) || (!quantized && !predictable(g)) {
		return false, err
	}
	outputs := make([]*ir.Value, len(g.Outputs))
	for i, o := range g.Outputs {
		outputs[i] = o.Value
	}
	p, err := x.newPair(x.Entry, x.Float, g.Inputs, outputs)
	if err != nil {
		return false, err
	}
	defer p.release()
	if samples != nil {
		return true, p.examineOnSamples(samples)
	}
	return p.examineOnNoise()
}

func (p *pair) examineOnNoise() (done bool, err error) {
	draws := p.validNoise()
	if draws == nil {
		return false, nil
	}
	if err := p.survey(func(visit func([]*ir.Tensor) error) error { return visit(draws[0]) }); err != nil {
		return false, err
	}
	if err := p.keepOverflowing(); err != nil {
		return false, err
	}
	fault := map[bool]float64{true: smallModelFault, false: noiseFault}[p.thorough]
	if w := p.findScale(draws, fault); w != nil {
		p.limits = append(p.limits, w.limits(w)...)
		return true, nil
	}
	return false, p.keepInaccurate(p.worstDraw(draws), smallModelFault/2)
}

// validNoise returns draws on which the float graph has results, or nil. They are positive if it needs that.
func (p *pair) validNoise() (draws [][]*ir.Tensor) {
	holdsNaN := func(t *ir.Tensor) bool { return t.Items == nil && t.DType.IsFloat() && math.IsNaN(summary(t).Energy) }
	signed := p.noise(p.inputs, 0, false)
	results := p.wanted(signed)
	positive := results == nil || slices.ContainsFunc(results, holdsNaN)
	if draws = [][]*ir.Tensor{signed}; positive {
		draws[0] = p.noise(p.inputs, 0, true)
	}
	if p.wanted(draws[0]) == nil {
		return nil
	}
	if p.thorough {
		draws = append(draws, p.noise(p.inputs, 1, positive), p.noise(p.inputs, 2, positive))
	}
	return draws
}

// findScale returns a walk from the scale nearest to 1 at which the results agree, or nil.
func (p *pair) findScale(draws [][]*ir.Tensor, fault float64) *walk {
	for _, exponent := range []float64{0, -4, 4, -8, 8, -12, 12} {
		start := make([][]*ir.Tensor, len(draws))
		for i, inputs := range draws {
			start[i] = slices.Clone(inputs)
			for k, v := range p.inputs {
				if p.varied(v) {
					start[i][k] = scaled(inputs[k], exponent)
				}
			}
		}
		if errors := p.typicalErrors(start); errors != nil && p.worst(errors) <= fault {
			return p.newWalk(start, errors)
		}
		if !slices.ContainsFunc(p.inputs, p.varied) {
			break
		}
	}
	return nil
}

// sampleSet is what the calibration samples say of the entry's inputs.
type sampleSet struct {
	// quietest and loudest are the samples whose real inputs have the least and the most energy, and usual the first few.
	quietest, loudest []*ir.Tensor
	usual             [][]*ir.Tensor
	levels            map[*ir.Value]envelope.Summary // the extremes of each input's level
}

func (x *examination) measureSamples() (*sampleSet, error) {
	set := &sampleSet{levels: map[*ir.Value]envelope.Summary{}}
	least, most := math.Inf(1), math.Inf(-1)
	err := x.Samples(measuredSamples, func(inputs []*ir.Tensor) error {
		loudness := 0.0
		for i, v := range x.Entry.Graph.Inputs {
			if !x.varied(v) || inputs[i].Len() == 0 {
				continue
			}
			s := summary(inputs[i])
			level, old := math.Sqrt(s.Energy/float64(inputs[i].Len())), set.levels[v]
			if old == (envelope.Summary{}) {
				old.Min = level
			}
			x.seen[v], set.levels[v] = joined(x.seen[v], s), joined(old, envelope.Summary{Min: level, Max: level})
			if level > 0 && !math.IsInf(level, 0) {
				loudness += math.Log(level)
			}
		}
		if loudness < least {
			least, set.quietest = loudness, inputs
		}
		if loudness > most {
			most, set.loudest = loudness, inputs
		}
		if x.thorough && len(set.usual) < map[bool]int{false: 2, true: 6}[x.Tolerance != 0] {
			set.usual = append(set.usual, inputs)
		}
		return x.ctx.Err()
	})
	if set.loudest == nil {
		return nil, err
	}
	return set, err
}

func (p *pair) examineOnSamples(set *sampleSet) error {
	var walks [2]*walk
	for i, extreme := range [][]*ir.Tensor{set.quietest, set.loudest} {
		// Where runs are cheap, a few other samples at the same level guard against chance.
		draws := [][]*ir.Tensor{extreme}
		for _, usual := range set.usual {
			draws = append(draws, p.atLevelOf(usual, extreme))
		}
		errors := p.typicalErrors(draws)
		if errors == nil {
			return nil
		}
		if err := p.holdToSamples(draws, p.worst(errors)); err != nil {
			return err
		}
		walks[i] = p.newWalk(draws, errors)
	}
	limits := walks[0].limits(walks[1])
	for i := range limits {
		set.admit(&limits[i], p.seen[limits[i].Value])
	}
	// A limit that the user's own data breaks would only make every run slow.
	err := p.Samples(measuredSamples, func(inputs []*ir.Tensor) error {
		limits = slices.DeleteFunc(limits, func(l envelope.Limit) bool {
			return l.Measure != envelope.Level && l.Measure != envelope.Range &&
				envelope.Test([]envelope.Limit{l}, inputs[slices.Index(p.inputs, l.Value)], envelope.Summarize) != nil
		})
		if !slices.ContainsFunc(limits, func(l envelope.Limit) bool { return l.Measure != envelope.Level && l.Measure != envelope.Range }) {
			return ErrEnough
		}
		return p.ctx.Err()
	})
	p.limits = append(p.limits, limits...)
	return err
}

func (p *pair) atLevelOf(inputs, like []*ir.Tensor) []*ir.Tensor {
	inputs = slices.Clone(inputs)
	for i, v := range p.inputs {
		if p.varied(v) {
			if exponent := math.Log2(level(like[i]) / level(inputs[i])); !math.IsNaN(exponent) && !math.IsInf(exponent, 0) {
				inputs[i] = scaled(inputs[i], exponent)
			}
		}
	}
	return inputs
}

func (p *pair) worstDraw(draws [][]*ir.Tensor) []*ir.Tensor {
	return slices.MaxFunc(draws, func(a, b []*ir.Tensor) int { return cmp.Compare(p.worst(p.errors(a)), p.worst(p.errors(b))) })
}

// holdToSamples finds faults if fp16 spoils the samples' results. What quantization does to them was accepted before.
func (p *pair) holdToSamples(draws [][]*ir.Tensor, worst float64) error {
	fault := map[bool]float64{true: smallModelFault, false: largeModelFault}[p.thorough]
	if worst <= max(fault, p.Tolerance/2) {
		return nil
	}
	inputs := p.worstDraw(draws)
	if p.Tolerance != 0 {
		unrounded, release, err := p.Engine(&model.Entry{Graph: p.Unplaced}, nil)
		if err != nil {
			return err
		}
		defer release()
		withoutHalf := *p
		withoutHalf.tested = unrounded
		if p.worst(p.errors(inputs)) <= max(fault, 1.25*p.worst(withoutHalf.errors(inputs))) {
			return nil
		}
	}
	return p.keepInaccurate(inputs, fault/2)
}

// sampleMargin is how far a limit stands beyond the samples at least, since other data will reach a little further.
const sampleMargin = 1.25

// admit widens a limit to take the samples in.
func (set *sampleSet) admit(l *envelope.Limit, seen envelope.Summary) {
	switch levels := set.levels[l.Value]; l.Measure {
	case envelope.Level:
		if l.High = max(l.High, levels.Max*sampleMargin); levels.Min > 0 {
			l.Low = min(l.Low, levels.Min/sampleMargin)
		} else {
			l.OrZero = true
		}
	case envelope.Range:
		l.Low, l.High = min(l.Low, -2*seen.Peak()), max(l.High, 2*seen.Peak())
	}
}

// limitCodes holds each float that the host hands to a quantizer to its calibrated range. Clipping may take as much
// as the precision's noise does, or twice what it took from the samples.
func (x *examination) limitCodes() error {
	limits, inner := map[*ir.Value]*envelope.Limit{}, false
	var order []*ir.Value
	for _, n := range x.Entry.Graph.Nodes {
		if n.Op != (op.Convert{}) {
			continue
		}
		v, codes := n.In[0], n.Out[0]
		scale, zero, ok := codes.Quant.Scalar()
		if !ok || !isFloat(v) || limits[v] != nil || x.sinks[v] || (x.onHTP[n] && x.onHTP[v.Def]) {
			continue
		}
		low, high := codes.DType.Range()
		limits[v] = &envelope.Limit{Value: v, Measure: envelope.Range, Slack: x.Tolerance * x.Tolerance / 4,
			Low: (low - float64(zero) - 0.5) * float64(scale), High: (high - float64(zero) + 0.5) * float64(scale)}
		order, inner = append(order, v), inner || v.Def != nil
	}
	record := func(v *ir.Value, t *ir.Tensor) {
		if l := limits[v]; l != nil && t.DType == ir.F32 {
			l.Slack = max(l.Slack, 2*envelope.Clipped(ir.View[float32](t), l.Low, l.High))
		}
	}
	var r model.Runner
	if inner {
		runner, release, err := x.Engine(&model.Entry{Graph: x.Entry.Graph}, record)
		if err != nil {
			return err
		}
		defer release()
		r = runner
	}
	runs := 0
	err := x.Samples(measuredSamples, func(inputs []*ir.Tensor) error {
		for i, v := range x.Entry.Graph.Inputs {
			record(v, inputs[i])
		}
		if runs++; r != nil && (x.thorough || runs <= surveyedQuantized) {
			x.run(r, inputs)
		}
		return x.ctx.Err()
	})
	for _, v := range order {
		if limits[v].Slack < 1 {
			x.limits = append(x.limits, *limits[v])
		}
	}
	return err
}

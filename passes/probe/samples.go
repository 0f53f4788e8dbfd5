package probe

import (
	"cmp"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
	"github.com/seam/seam/ir/model"
)

// How many samples are run in search of overflow, and how many are only looked at.
const (
	surveyedInFloat, surveyedQuantized = 512, 8
	measuredSamples                    = 64
)

// surveySamples limits the entry's quantizers, and finds what overflows. The set is nil if the entry has no sample.
func (x *examination) surveySamples() (*sampleSet, error) {
	set, err := x.measureSamples()
	most := surveyedInFloat
	if err == nil && x.quantized() {
		most, err = surveyedQuantized, x.limitCodes()
	}
	if err == nil && needed(x.Entry) {
		err = x.survey(func(visit func([]*ir.Tensor) error) error { return x.Samples(most, visit) })
	}
	if err != nil {
		return nil, err
	}
	return set, x.keepOverflowing()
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
			s := envelope.SummaryOf(inputs[i])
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
		if len(set.usual) < x.drawCount()-1 {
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
			return errEnough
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
	fault := largeModelFault
	if p.thorough {
		fault = smallModelFault
	}
	if worst <= max(fault, p.Tolerance/2) {
		return nil
	}
	inputs := p.worstDraw(draws)
	if p.quantized() {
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

package quantize

import (
	"cmp"
	"math"
	"slices"

	"github.com/seam/seam/internal/score"
	"github.com/seam/seam/ir"
)

const (
	// goalMargin keeps the measured error this far under a goal, for the sake of other data.
	goalMargin = 0.85
	// keptBytes bounds the float results that trials are compared with.
	keptBytes = 256 << 20
	// The most samples in a trial, and in the quick one that ranks nodes. A quick trial of a
	// language model takes the start of one window.
	trialSamples, quickSamples, quickTokens = 32, 4, 128
	// rankingWork is the multiply-adds that ranking nodes may take, within fewestProbes and
	// mostProbes trials.
	rankingWork, fewestProbes, mostProbes = 1e12, 24, 256
)

// Quality is how near a quantized model came to the float one, on calibration samples that
// were kept aside.
type Quality struct {
	// SQNR, in dB, is that of the worst output.
	SQNR float64 `json:"sqnr_db"`
	// KL is a language model's mean divergence, in nats.
	KL float64 `json:"kl,omitempty"`
}

// trial measures quantized graphs against the float ones.
type trial struct {
	*quantizer
	all, quick []example
	probes     int
}

// example is a sample with the float graph's results: for each step, each output's numbers.
type example struct {
	Sample
	results [][][]float32
}

func (q *quantizer) newTrial() (*trial, error) {
	t := &trial{quantizer: q}
	open := q.newRunners(nil)
	defer open.close()
	size, exact := 0, make([]*ir.Graph, len(q.graphs))
	for i, g := range q.graphs {
		exact[i] = q.shadows.unclipped(g)
	}
	record := func(s Sample) (example, error) {
		e := example{Sample: s}
		err := t.replay(open, s, func(bool) *ir.Graph { return exact[s.Entry] }, func(_ int, outputs [][]float32) {
			e.results = append(e.results, outputs)
			for _, values := range outputs {
				size += 4 * len(values)
			}
		})
		return e, err
	}
	for _, i := range spread(q.heldOut, trialSamples) {
		s, err := q.Data.Sample(q.ctx, i)
		if err != nil {
			return nil, err
		}
		e, err := record(s)
		if err != nil {
			return nil, err
		}
		if t.all = append(t.all, e); size > keptBytes {
			break
		}
	}
	t.quick = t.all[:min(quickSamples, len(t.all))]
	work := float64(len(t.quick)) * float64(totalWork(q.graphs[0]))
	if language := q.model.Language; language != nil {
		s := t.all[0].Sample
		s.Tokens = s.Tokens[:min(quickTokens, len(s.Tokens))]
		e, err := record(s)
		if err != nil {
			return nil, err
		}
		t.quick, work = []example{e}, float64(totalWork(q.graphs[0]))*quickTokens/float64(language.Chunk)
	}
	t.probes = int(min(max(rankingWork/(work+1), fewestProbes), mostProbes))
	return t, nil
}

func totalWork(g *ir.Graph) (macs int64) {
	for _, n := range g.Nodes {
		macs += n.MACs()
	}
	return macs
}

// replay runs a sample, and shows visit a copy of each step's real outputs, without padding.
func (t *trial) replay(open *runners, s Sample, graph func(first bool) *ir.Graph, visit func(step int, outputs [][]float32)) error {
	for i, step := range t.steps(s) {
		runner, err := open.get(graph(step.first))
		if err != nil {
			return err
		}
		results, err := runner.Run(t.ctx, step.inputs, step.cache)
		if err != nil {
			return blame(s, err)
		}
		outputs := make([][]float32, len(results))
		for o, result := range results {
			if result.DType.IsFloat() && result.Items == nil {
				values := ir.View[float32](result)
				if result.DType != ir.F32 {
					values = ir.View[float32](ir.FromFloats(ir.F32, result.Floats(), result.Len()))
				}
				s.Padding.Spans(result.Shape, func(from, to int) { outputs[o] = append(outputs[o], values[from:to]...) })
			}
		}
		visit(i, outputs)
	}
	return nil
}

// quality measures the graphs with the given promotions.
func (t *trial) quality(promoted promotions, examples []example) (Quality, error) {
	twins, err := t.twins(promoted)
	if err != nil {
		return Quality{}, err
	}
	open := t.newRunners(nil)
	defer open.close()
	signals := make([]score.Signal, len(t.graphs[0].Outputs))
	var text score.Text
	for _, e := range examples {
		graph := func(first bool) *ir.Graph {
			if first && t.firstApart() {
				return &twins[len(twins)-1].out
			}
			return &twins[e.Entry].out
		}
		err := t.replay(open, e.Sample, graph, func(step int, outputs [][]float32) {
			for o, want := range e.results[step] {
				// An output whose size depends on the data may come out longer or shorter.
				signals[o].Add(want, append(outputs[o], make([]float32, max(len(want)-len(outputs[o]), 0))...))
			}
			t.compareLogits(&text, e.results[step][0], outputs[0])
		})
		if err != nil {
			return Quality{}, err
		}
	}
	worst := slices.MinFunc(signals, func(a, b score.Signal) int { return cmp.Compare(a.SQNR(), b.SQNR()) })
	return Quality{worst.SQNR(), text.KL()}, nil
}

func (t *trial) compareLogits(text *score.Text, want, got []float32) {
	vocabulary := t.graphs[0].Outputs[0].Value.Dim(-1).Size
	for at := 0; t.model.Language != nil && at < len(want); at += vocabulary {
		text.Add(want[at:at+vocabulary], got[at:at+vocabulary], -1)
	}
}

// excess returns the error as a multiple of what the goals allow.
func (t *trial) excess(quality Quality) (excess float64) {
	if t.MinSQNR != 0 {
		excess = math.Pow(10, (t.MinSQNR-quality.SQNR)/10)
	}
	if t.MaxKL != 0 {
		excess = max(excess, quality.KL/t.MaxKL)
	}
	return excess
}

func (t *trial) meets(promoted promotions) (bool, error) {
	quality, err := t.quality(promoted, t.all)
	return t.excess(quality) <= goalMargin, err
}

package quantize

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/passes/quantize/internal/stats"
)

// Shadow outlier execution is llm.npu's: a linear layer's input is clipped to a range that
// suits its ordinary channels and multiplied in 8 bits, while what was clipped from the few
// hot channels is multiplied in float and added.

const (
	// hotShare is the share of an input's channels that are shadowed.
	hotShare = 0.03
	// shadowKL is the divergence up to which shadows are pruned, unless --max-kl gives another.
	shadowKL = 0.04
)

// shadow is the nodes that were added for one input.
type shadow struct {
	// importance is the input's largest value over the clipping threshold.
	importance float32
	clip       *ir.Node
	sums       []*ir.Node // of each layer's two parts
	sides      []*ir.Node // the float layers
}

type shadows struct {
	kept, dropped []*shadow
}

func (s shadows) isSide(n *ir.Node) bool {
	return slices.ContainsFunc(s.kept, func(s *shadow) bool { return slices.Contains(s.sides, n) })
}

func (q *quantizer) addShadows() error {
	var sites []site
	for i, g := range q.graphs {
		sc := q.scope(i)
		byInput := map[*ir.Value]*shadowSite{}
		for _, n := range g.Nodes {
			if !isLinear(n) || q.plans[i][n].activation != 8 {
				continue
			}
			if byInput[n.In[0]] == nil {
				byInput[n.In[0]] = &shadowSite{scope: sc, input: n.In[0]}
				sites = append(sites, byInput[n.In[0]])
			}
			s := byInput[n.In[0]]
			s.layers, s.results = append(s.layers, n), append(s.results, n.Out[0])
		}
	}
	if q.Data != nil {
		return q.visit(sites)
	}
	defer q.name()
	for _, s := range sites {
		if err := s.apply(placeholderSurvey(s)); err != nil {
			return err
		}
	}
	return nil
}

func placeholderSurvey(s site) survey {
	seen := survey{}
	s.needs(func(v *ir.Value, axis int) {
		channels := stats.NewChannels(v.Dim(axis).Size)
		channels.Add(slices.Repeat([]float32{placeholder.Hi}, v.Dim(axis).Size), 1)
		seen[surveyKey{v.Name, axis}] = channels
	})
	return seen
}

type shadowSite struct {
	scope
	input   *ir.Value
	layers  []*ir.Node
	results []*ir.Value
}

func (s *shadowSite) needs(ask func(*ir.Value, int)) {
	for _, v := range append(slices.Clip(s.results), s.input) {
		ask(v, -1)
	}
}

// hottest returns the channels with the largest peaks, in order, and the range of the others.
func hottest(c *stats.Channels) (hot []int, rest stats.Range) {
	order := make([]int, len(c.Hi))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(c.Peak(b), c.Peak(a)) })
	count := int(hotShare * float64(len(order)))
	for _, i := range order[count:] {
		rest = rest.Union(stats.Range{Lo: c.Lo[i], Hi: c.Hi[i]})
	}
	return slices.Sorted(slices.Values(order[:count])), rest
}

func (s *shadowSite) apply(seen survey) error {
	channels := seen.of(s.input, -1)
	hot, rest := hottest(channels)
	x, first := s.layers[0].In[0], s.layers[0]
	added := &shadow{}
	var remainder *ir.Value
	if len(hot) > 0 {
		added.importance = stats.Extent(slices.Concat(channels.Lo, channels.Hi)).Magnitude() / max(rest.Magnitude(), minSpan)
		narrow := x.WithShape(append(slices.Clone(x.Shape[:x.Rank()-1]), ir.Fixed(len(hot))))
		picked := newNode(first, op.Gather{Axis: -1}, narrow, x, op.Ints(hot...))
		kept := newNode(first, op.Clip(rest.Lo, rest.Hi), narrow, picked.Out[0])
		lost := newNode(first, op.Sub, narrow, picked.Out[0], kept.Out[0])
		added.clip, remainder = newNode(first, op.Clip(rest.Lo, rest.Hi), x.Type, x), lost.Out[0]
		insertBefore(s.graph, first, picked, kept, lost, added.clip)
		s.shadows.kept = append(s.shadows.kept, added)
	}
	for i, n := range s.layers {
		if remainder != nil {
			s.split(n, added, remainder, hot)
		}
		// The result goes on in float, where a factor for each channel costs next to nothing.
		if factors, gain := evenOut(seen.of(s.results[i], -1)); gain < foldedGain && homogeneous(n) {
			s.restoreAfter(n, factors)
		}
	}
	return nil
}

// split makes n read the clipped input, and adds the remainder's share to its result.
func (s *shadowSite) split(n *ir.Node, added *shadow, remainder *ir.Value, hot []int) {
	act := activationOf(n)
	n.Op, n.In[0] = op.Linear{}, added.clip.Out[0]
	insertAfter(s.graph, n, func(main *ir.Value) []*ir.Node {
		s.rebase(main, Basis{Hidden: true})
		side := newNode(n, op.Linear{}, main.Type, remainder, columnsAt(n.In[1], hot))
		sum := newNode(n, op.Add, main.Type, main, side.Out[0])
		added.sides, added.sums = append(added.sides, side), append(added.sums, sum)
		if act == (op.Unary{}) {
			return []*ir.Node{side, sum}
		}
		return []*ir.Node{side, sum, newNode(n, act, main.Type, sum.Out[0])}
	})
}

func columnsAt(weight *ir.Value, columns []int) *ir.Value {
	return ir.ConstValue("", ir.LazyConstant(ir.TypeOf(ir.F32, weight.Dim(0).Size, len(columns)), func() ([]byte, error) {
		w, err := matrixOf(weight)
		var picked []float32
		for r := range w.Rows {
			for _, c := range columns {
				picked = append(picked, w.Row(r)[c])
			}
		}
		return ir.FromSlice(picked).Data, err
	}))
}

// pruneShadows drops the least important shadows for as long as the divergence stays within
// its limit. Each one that is left costs a hand-off between the HTP and the CPU.
func (t *trial) pruneShadows(promoted promotions) (err error) {
	if t.model.Language == nil {
		return nil
	}
	limit := goalMargin * cmp.Or(t.MaxKL, shadowKL)
	all := slices.Clone(t.shadows.kept)
	slices.SortStableFunc(all, func(a, b *shadow) int { return cmp.Compare(b.importance, a.importance) })
	keep := func(count int) { t.shadows = shadows{kept: all[:count], dropped: all[count:]} }
	keep(t.bisect("pruning shadows", len(all), &err, func(count int) (bool, error) {
		keep(count)
		quality, err := t.quality(promoted, t.all)
		return quality.KL <= limit, err
	}))
	return err
}

// bypasses returns the nodes of dropped shadows for which their first operands stand: the
// input at its full range for the clipped one, and the integer part for each sum.
func (s shadows) bypasses() map[*ir.Node]bool {
	skipped := map[*ir.Node]bool{}
	for _, dropped := range s.dropped {
		skipped[dropped.clip] = true
		for _, sum := range dropped.sums {
			skipped[sum] = true
		}
	}
	return skipped
}

func (q *quantizer) shadowNotes() []model.Note {
	if q.Precision != Shadow {
		return nil
	}
	return []model.Note{{Rule: "shadows", Text: fmt.Sprintf("%d of %d linear inputs keep a float shadow of their hottest %.0f%% of channels",
		len(q.shadows.kept), len(q.shadows.kept)+len(q.shadows.dropped), 100*hotShare)}}
}

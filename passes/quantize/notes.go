package quantize

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir/model"
)

// summaryNotes says what was done and what was measured.
func (q *quantizer) summaryNotes(r *Report) []model.Note {
	notes := []model.Note{{Rule: "quantized", Text: r.String()}}
	switch {
	case r.Quality == nil && q.Open != nil:
		notes[0].Text += "; nothing was measured, since no data was run: give ‹calibration›, or use `seam verify`"
	case r.Quality != nil && r.Floor.excess(*r.Quality) > 1:
		notes = append(notes, model.Note{Rule: "accepted-loss", Warning: true, Text: fmt.Sprintf(
			"output %q has %v, which misses the floor of %v; ‹accept-loss› kept it", r.Quality.Output, r.Quality, r.Floor)})
	}
	return notes
}

func (q *quantizer) fillNotes() (notes []model.Note) {
	if q.broughtIn != nil {
		notes = append(notes, model.Note{Rule: "fill-constant", Sources: slices.Compact(q.broughtIn), Text: fmt.Sprintf(
			"a constant far outside the data, first in %q, is replaced by the nearest that has the same effect", q.broughtIn[0])})
	}
	if q.filledInFloat != nil {
		notes = append(notes, model.Note{Rule: "fill-in-float", Sources: slices.Compact(q.filledInFloat), Text: fmt.Sprintf(
			"no integer range holds both the data and a huge constant whose value is needed, so the nodes that carry it stay in float, starting with %q", q.filledInFloat[0])})
	}
	return notes
}

func (q *quantizer) maskNotes(main *emitter) []model.Note {
	var sources []string
	for _, o := range main.masks.constants {
		sources = append(sources, o.node.Label())
	}
	if sources == nil {
		return nil
	}
	return []model.Note{{Rule: "mask-constant", Sources: slices.Compact(sources), Bound: "a masked position's weight is under 1e-6",
		Text: fmt.Sprintf("the attention mask's huge constant is replaced by %.0f, which an integer range can hold", -main.maskDepth)}}
}

func operandNotes(sources []string) []model.Note {
	if sources == nil {
		return nil
	}
	return []model.Note{{Rule: "concat-range", Sources: sources,
		Text: "a concatenation gets more bits, since one of its operands is too small for the range of the others"}}
}

// floatNotes names the nodes whose placement may differ from what a check without data says.
func floatNotes(promoted []Promotion) []model.Note {
	var sources []string
	for _, p := range promoted {
		if p.Precision == (format{}).String() {
			sources = append(sources, p.Node)
		}
	}
	if sources == nil {
		return nil
	}
	return []model.Note{{Rule: "promoted-to-float", Sources: sources, Text: fmt.Sprintf(
		"calibration left %d node%s in float, starting with %q, which `seam check` could not foresee: an SoC without fp16 runs those on the CPU",
		len(sources), plural(len(sources)), sources[0])}}
}

// poorNotes warns of tensors that 8 bits cannot hold, and that no method could repair.
func (q *quantizer) poorNotes(main *emitter) []model.Note {
	var sources []string
	for _, n := range q.graphs[0].Nodes {
		for _, v := range slices.Concat(n.In[:min(1, len(n.In))], n.Out) {
			if main.plan[n].activation == 8 && v != nil && !main.trimmed[v.Name] && q.seen[v.Name].reached() && q.seen[v.Name].isPoor() {
				sources = append(sources, n.Label())
			}
		}
	}
	if sources == nil {
		return nil
	}
	return []model.Note{{Rule: "outliers", Sources: slices.Compact(sources),
		Text: "outliers leave most values of a tensor under one 8-bit step: use w8a16 or a higher ‹min-sqnr› if that harms the result"}}
}

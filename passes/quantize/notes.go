package quantize

import (
	"fmt"
	"slices"

	"github.com/seam/seam/ir/model"
)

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
		Text: "outliers leave most values of a tensor under one 8-bit step: measure with `seam verify`, and use w8a16 or --min-sqnr if that harms the result"}}
}

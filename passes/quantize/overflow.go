package quantize

import (
	"context"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize/internal/stats"
)

// HalfOverflows runs the calibration data, and returns the source nodes that make or read a
// tensor too large for fp16, and so must compute in fp32. It adds a note on them to m.
func HalfOverflows(ctx context.Context, m *model.Model, o Options) ([]string, error) {
	q := newQuantizer(ctx, m, o)
	peaks := map[string]float32{}
	err := q.watch("looking for fp16 overflow", q.training, false, func(s sight) error {
		s.padding.Spans(s.shape, func(from, to int) {
			peaks[s.name] = max(peaks[s.name], stats.Extent(s.values[from:to]).Magnitude())
		})
		return nil
	})
	if err != nil {
		return nil, err
	}
	var sources []string
	var worst *ir.Value
	for _, g := range q.graphs {
		masks, err := findMasks(g)
		if err != nil {
			return nil, err
		}
		for _, n := range g.Nodes {
			for _, v := range slices.Concat(n.In, n.Out) {
				// A mask does its job just as well when it saturates.
				if v == nil || v.IsConst() || masks.region[v] || peaks[v.Name] <= kv.MaxHalf {
					continue
				}
				if sources = append(sources, n.Sources...); worst == nil || peaks[v.Name] > peaks[worst.Name] {
					worst = v
				}
			}
		}
	}
	slices.Sort(sources)
	if sources = slices.Compact(sources); worst != nil {
		m.Notes = append(m.Notes, model.Note{Rule: "fp16-overflow", Sources: sources, Text: fmt.Sprintf(
			"%q reaches %.0f in calibration, past fp16's %d: the nodes that make and read such tensors run on the CPU in fp32",
			worst.Name, peaks[worst.Name], kv.MaxHalf)})
	}
	return sources, nil
}

package probe

import (
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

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
		if !ok || !isFloat(v) || limits[v] != nil || x.saturable[v] || (x.reduced[n] && x.reduced[v.Def]) {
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

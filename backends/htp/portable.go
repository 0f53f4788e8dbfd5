package htp

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// Differences implements device.Portable.
func (c *compiler) Differences(m *model.Model, other *target.Target) (list []device.Difference) {
	differs := func(short bool, field, artifact, found string) {
		if short {
			list = append(list, device.Difference{Field: field, Artifact: artifact, Device: found})
		}
	}
	built := m.Target
	if differs(other.Arch < built.Arch, "arch", built.Arch.String(), other.Arch.String()); !other.HasHTP() {
		return list
	}
	floats, weights := c.needs(m)
	differs(other.VTCMBytes < built.VTCMBytes, "vtcm_bytes", sizeInFull(built.VTCMBytes), sizeInFull(other.VTCMBytes))
	differs(floats && built.FP16 && !other.FP16, "fp16", "true", "false")
	differs(weights > other.MemoryCap, "memory_cap", sizeInFull(weights), sizeInFull(other.MemoryCap))
	for _, f := range c.meets(m, other.Faults) {
		differs(true, "faults", "none", f.Op+" on "+f.Type)
	}
	// What Qualcomm's compiler has prepared is for one SoC, and its runtime does not notice another.
	prepared := slices.ContainsFunc(m.Attachments, func(a model.Attachment) bool { return strings.HasPrefix(a.Name, "qnn") })
	differs(prepared && other.SoCModel != built.SoCModel, "soc_model", strconv.Itoa(built.SoCModel), strconv.Itoa(other.SoCModel))
	return list
}

// needs says whether any HTP region computes floats, and gives the weights of the largest.
func (c *compiler) needs(m *model.Model) (floats bool, weights int64) {
	for _, e := range m.Entries {
		for _, r := range e.Plan.Regions {
			if nodes := e.Graph.Nodes[r.Start:r.End]; r.Device == plan.HTP {
				_, bytes := device.Weights(c, nodes)
				floats, weights = floats || slices.ContainsFunc(nodes, computesFloats), max(weights, bytes)
			}
		}
	}
	return floats, weights
}

// computesFloats leaves out the conversions at the ends of a quantized graph.
func computesFloats(n *ir.Node) bool {
	isFloat := func(v *ir.Value) bool { return v != nil && v.DType.IsFloat() }
	return slices.ContainsFunc(n.In, isFloat) && slices.ContainsFunc(n.Out, isFloat) && !op.KeepsBytes(n.Op)
}

func sizeInFull(n int64) string { return fmt.Sprintf("%d (%s)", n, units.Bytes(n)) }

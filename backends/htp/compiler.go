// Package htp is the compiling half of the Hexagon NPU's back end. Its executors are the simulator
// in backends/htp/sim and Qualcomm's runtime in backends/qnn/provider. It may change in any release.
package htp

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/seam/seam/backends/htp/cost"
	"github.com/seam/seam/backends/htp/internal/capability"
	"github.com/seam/seam/backends/htp/internal/legalize"
	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/backends/htp/tiling"
	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

const ruleVTCM = "memory.vtcm"

// Figures that no fit stands behind.
const (
	// watts is a Snapdragon 8 Gen 3 phone's, while it runs a language model (arXiv 2511.11248, table 3).
	watts = 4.8
	// sessionMillis is the time to open Qualcomm's runtime, as reported for one Snapdragon X laptop.
	sessionMillis = 488
)

type compiler struct {
	target  *target.Target
	checker *capability.Checker
	pricer  *cost.Pricer
}

// NewCompiler returns the compiler for a target's HTP. It fails only if the target names a faulty
// capability table of its own.
func NewCompiler(t *target.Target) (device.Compiler, error) {
	checker, err := capability.For(t)
	return &compiler{t, checker, cost.New(t)}, err
}

func (c *compiler) Device() target.Device { return c.target.Devices()[0] }

func (c *compiler) Passes() []device.Pass {
	return []device.Pass{
		{Phase: device.Unplaced, Run: func(m *model.Model) error { return legalize.Prepare(m, c.safe) }},
		{Phase: device.Placed, Run: func(m *model.Model) error { return legalize.Finish(m, c.supports) }},
		{Phase: device.Placed, Run: c.chooseRewrites},
		{Phase: device.Scaled, Run: legalize.BoundGains},
		{Phase: device.Final, Run: attachTiles},
	}
}

func attachTiles(m *model.Model) error {
	programs, err := tiling.Model(m)
	if err != nil || len(programs) == 0 {
		return err
	}
	return programs.Attach(m)
}

// safe is supports, whatever the size of the VTCM.
func (c *compiler) safe(n *ir.Node) bool     { return c.checker.Node(n).Safe() }
func (c *compiler) supports(n *ir.Node) bool { return c.Supports(n).Offloaded() }

func (c *compiler) Supports(n *ir.Node) plan.Verdict {
	if v := c.checker.Node(n); !v.Safe() {
		return onCPU(v)
	}
	if needed, vtcm := int64(tile.LeastBytes(n)), c.target.VTCMBytes; needed > vtcm {
		return plan.Verdict{
			Device: plan.CPU, Rule: ruleVTCM,
			Reason: fmt.Sprintf("its statistics cannot be tiled, and need %d bytes of VTCM (%s) where %d (%s) are available",
				needed, units.Bytes(needed), vtcm, units.Bytes(vtcm)),
			Remedy: "use a smaller input, or an 8-bit precision",
		}
	}
	return plan.Verdict{Device: plan.HTP, Supported: true}
}

func onCPU(v capability.Verdict) plan.Verdict {
	return plan.Verdict{Device: plan.CPU, Supported: v.Supported, Rule: v.Rule, Reason: cmp.Or(v.Reason, v.Hazard), Remedy: v.Remedy, Hazard: v.Hazard}
}

func (c *compiler) Decompose(n *ir.Node) []*ir.Node { return legalize.Parts(n, c.supports) }

func (c *compiler) Review(g *ir.Graph, verdicts []plan.Verdict) {
	hazards := c.checker.Graph(g)
	for i, n := range g.Nodes {
		if hazard, ok := hazards[n]; ok && verdicts[i].Supported {
			verdicts[i] = onCPU(hazard)
		}
	}
	markViews(g, verdicts)
	markTiedLookup(g, verdicts)
	markLayerTables(g, verdicts)
	markLogits(g, verdicts)
}

func (c *compiler) Cost(n *ir.Node) float64 { return c.pricer.Node(n) }

func (c *compiler) Transfer(v *ir.Value, reader *ir.Node) float64 {
	bind, convert := cost.HandOff(&c.target.Rates, v, reader)
	return bind + convert + c.pricer.Crossing(v)
}

func (*compiler) Bytes(v *ir.Value) int { return target.WholeBytes(v) }

// PreparedBytes implements device.Preparer.
func (*compiler) PreparedBytes(m *model.Model) (bytes int64) {
	for _, a := range m.Attachments {
		if strings.HasPrefix(a.Name, "qnn/") {
			bytes += int64(len(a.Data))
		}
	}
	return bytes
}

// SharesWeights implements device.Preparer.
func (c *compiler) SharesWeights() bool { return c.target.Arch >= target.SharingArch }

func (c *compiler) Overheads() device.Overheads {
	return device.Overheads{CallMicros: c.target.Rates.CallMicros, StartMillis: sessionMillis, Watts: watts}
}

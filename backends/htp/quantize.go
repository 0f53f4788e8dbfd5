package htp

import (
	"github.com/seam/seam/backends/htp/internal/legalize"
	"github.com/seam/seam/passes/quantize"
)

// wideGainsArch is the first Hexagon that takes the gain of a norm at 16 bits.
const wideGainsArch = 73

func (c *compiler) LimitQuantizer(o *quantize.Options) {
	o.WideGains = c.target.Arch >= wideGainsArch
	o.SignedProducts = o.WideGains
	o.CoarseOffsets = !o.WideGains // the same Hexagons, on the emulator
	o.Decompose, o.IntegersOnly = legalize.Unfuse, !c.target.FP16
}

package cpu

import "github.com/seam/seam/backends/cpu/internal/peak"

// Limits are the most that this machine's workers can do together, or 0 where that is unknown. A
// multiplication and an addition are two operations.
type Limits struct {
	MemoryGBs  float64 `json:"memory_gb_s"`
	FP32GFLOPS float64 `json:"fp32_gflops"`
	Int8GOPS   float64 `json:"int8_gops"`
}

// MeasureLimits times bare loops, which takes under a second and half a gigabyte of memory.
func (b *Backend) MeasureLimits() Limits {
	r := peak.Measure(b.level, b.pool)
	return Limits{r.MemoryBytes / 1e9, r.FloatOps / 1e9, r.Int8Ops / 1e9}
}

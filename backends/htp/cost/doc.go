// Package cost prices the HTP's work, in microseconds. It may change in any release.
//
// It prices the ONNX nodes that Qualcomm's compiler is really given. Each counts towards a few kernels,
// in elements or multiply-adds that are padded to the HTP's tiles (kernels.go, count.go). A kernel has a
// weight for each number format, which turns its count into units of one of the target's terms. So the
// weights hold what all Hexagons have in common, and a target's rates hold what sets one SoC apart.
//
// Transfers go on while the HTP computes, but cannot run far ahead of it. A region is therefore cut into
// stretches of a few VTCMs of data, and each lasts the root of the sum of the squares of its transfers and
// its computing (region.go). What an op needs beyond the VTCM is spilled to DRAM.
//
// scripts/judge/cost_weights.py fits weights.json to Qualcomm's simulation of a v73.
package cost

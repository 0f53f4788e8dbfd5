// Package gemm multiplies rows of floats or integers by weights that are packed in panels.
//
// A panel holds PanelRows rows of the weights, which are columns of the result. Each step along the
// depth gives every row one lane: a float, or four int8. Every result is summed in the order of the
// steps, so it does not depend on the other rows, nor on how the work is divided.
//
// With SME, a large part runs on the cluster's matrix unit if that is free, and has the same bits.
//
// # Floats
//
// A tile of 6 rows (3 on AVX2) by 4 vectors stays in registers while the next block of weights is prefetched. Windows
// of narrow pixels are read where they overlap, through a table of their starts. Instruction sets may differ in a
// result's last bits.
//
// # Integers
//
// 8-bit activations times symmetric weights use VPMADDUBSW, VPDPBUSD, SDOT or SMMLA. 16-bit activations, and
// weights with zero points, use pairs of int16 (VPDPWSSD with VNNI). LPBQ weights are widened to int8, which
// holds each code times its step. Depthwise convolutions compute in float32 instead. From 12 rows on, SMMLA
// reads copies of both operands that are in its own order, and sums that end as bytes stay in that order until then.
//
// Products are summed exactly in int32, in blocks too short to wrap, and the blocks are scaled and added in
// float32. A result near a tie can therefore differ from the plain evaluation's by one step.
//
// VPMADDUBSW sums two products in int16, and AVX2's fastest tiles add up to four such sums before they widen them. That
// overflows where large activations meet large weights. The kernel finds the places where it may, by the greatest
// weight in each, and adds what they lose, so the sum stays exact. A ReLU's result has few. Where there are many, it
// widens after each step, or else uses pairs of int16, which give the same bits.
package gemm

// Package vec holds the vector primitives on float32 slices: functions and arithmetic by element,
// sums, softmax, norms, conversions, transposition and sliding windows.
//
// An element's or a row's result never depends on its place in a slice or on its neighbours. dst may
// be the same slice as an operand, but must not overlap one otherwise.
//
// TestFunctionsAreAccurateEverywhere holds each instruction set to these errors against float64, for magnitudes
// from 1e-30 to 1e30. NaN and the infinities give what the formulas do.
//
//	Function       Relative error                   Or an absolute error of
//	exp            3e-7                             2e-45
//	tanh, sigmoid  4e-7                             2e-38 (sigmoid)
//	erf, SiLU      5e-7                             2e-36 (SiLU)
//	GELU           5e-7; 1e-4 in the negative tail  2e-7; 1e-11 there
//	GELU by tanh   2e-5                             1e-36
package vec

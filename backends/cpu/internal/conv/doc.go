// Package conv slides windows over channels-last images of one to three spatial axes.
//
// A float convolution of 3 by 3 taps and stride 1, with at least 16 channels each way and about 14 by 14 pixels
// or more, uses Winograd's F(4×4, 3×3), which needs a quarter of the multiplications. Transformed filters are
// four times the size of the stored ones, so they are made in each run, in the cache. The method rounds more than
// a direct sum does (tests allow both 1e-5 of the largest result), and spreads a NaN or an infinity to its tile
// of 4 by 4 pixels.
package conv

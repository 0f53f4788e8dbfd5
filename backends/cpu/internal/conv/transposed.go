package conv

import "github.com/seam/seam/backends/cpu/internal/vec"

// Collect adds to dst, the channels of one pixel of a transposed convolution's result, the terms that
// land there. terms has a row for each input pixel, stride elements apart, and in it the taps in order.
func (g *Geometry) Collect(k *vec.Kernels, dst, terms []float32, stride, pixel int) {
	l := g.lineAt(pixel, 1)
	for tapZ, z := range g.Z.sources(l.z) {
		for tapY, y := range g.Y.sources(l.y) {
			for tapX, x := range g.X.sources(l.x) {
				tap := (tapZ*g.Y.Kernel+tapY)*g.X.Kernel + tapX
				k.Combine(vec.Add, dst, dst, terms[(g.rowStart(l.image, z, y)+x)*stride+tap*len(dst):])
			}
		}
	}
}

// sources yields each tap and input position of a transposed convolution that meet at out.
func (a *Axis) sources(out int) func(yield func(tap, in int) bool) {
	return func(yield func(tap, in int) bool) {
		for in := min((out+a.Begin)/a.Stride, a.In-1); in >= 0; in-- {
			distance := out + a.Begin - in*a.Stride
			if distance > (a.Kernel-1)*a.Dilation {
				return
			}
			if distance >= 0 && distance%a.Dilation == 0 && !yield(distance/a.Dilation, in) {
				return
			}
		}
	}
}

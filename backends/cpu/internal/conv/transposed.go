package conv

import "github.com/seam/seam/backends/cpu/internal/vec"

// Collect adds to dst, the channels of one pixel of a transposed convolution's result, the terms that
// land there. terms has a row for each input pixel, stride elements apart, and in it the taps in order.
func (g *Geometry) Collect(k *vec.Kernels, dst, terms []float32, stride, pixel int) {
	l := g.lineAt(pixel, 1)
	for z, tapZ := g.Z.source(l.z, g.Z.In); z >= 0; z, tapZ = g.Z.source(l.z, z) {
		for y, tapY := g.Y.source(l.y, g.Y.In); y >= 0; y, tapY = g.Y.source(l.y, y) {
			for x, tapX := g.X.source(l.x, g.X.In); x >= 0; x, tapX = g.X.source(l.x, x) {
				tap := (tapZ*g.Y.Kernel+tapY)*g.X.Kernel + tapX
				k.Combine(vec.Add, dst, dst, terms[(g.rowStart(l.image, z, y)+x)*stride+tap*len(dst):])
			}
		}
	}
}

// source returns the last input position below a limit that adds to position out of a transposed
// convolution, and by which tap. The position is negative if there is none.
func (a *Axis) source(out, limit int) (in, tap int) {
	if limit == 0 {
		return -1, 0
	}
	for in = min((out+a.Begin)/a.Stride, limit-1); in >= 0; in-- {
		distance := out + a.Begin - in*a.Stride
		if distance > (a.Kernel-1)*a.Dilation {
			break
		}
		if distance >= 0 && distance%a.Dilation == 0 {
			return in, distance / a.Dilation
		}
	}
	return -1, 0
}

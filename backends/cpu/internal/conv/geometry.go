package conv

import "github.com/seam/seam/ir/op"

// MaxAxes is the most spatial axes that an image may have.
const MaxAxes = 3

// Axis is how windows slide along one axis.
type Axis struct{ In, Out, Kernel, Stride, Dilation, Begin, End int }

// Geometry is the depth, the height and the width. Those that an image lacks have length 1.
type Geometry struct{ Z, Y, X Axis }

var unitAxis = Axis{In: 1, Out: 1, Kernel: 1, Stride: 1, Dilation: 1}

// Of converts a geometry of at most MaxAxes axes.
func Of(g op.Geometry) Geometry {
	axes := [MaxAxes]Axis{unitAxis, unitAxis, unitAxis}
	for i := range g.In {
		axes[MaxAxes-len(g.In)+i] = Axis{g.In[i], g.Out[i], g.Kernel[i], g.Strides[i], g.Dilations[i], g.Begin[i], g.End[i]}
	}
	return Geometry{axes[0], axes[1], axes[2]}
}

// Taps returns the number of pixels in a window.
func (g *Geometry) Taps() int { return g.Z.Kernel * g.Y.Kernel * g.X.Kernel }

// Pointwise reports whether each pixel is its own window.
func (g *Geometry) Pointwise() bool {
	same := func(a Axis) bool { return a.Kernel == 1 && a.Stride == 1 && a.Begin == 0 && a.In == a.Out }
	return same(g.Z) && same(g.Y) && same(g.X)
}

// position returns the input position of a tap of window out.
func (a *Axis) position(out, tap int) int { return out*a.Stride + tap*a.Dilation - a.Begin }

func (a *Axis) holds(position int) bool { return position >= 0 && position < a.In }

// taps returns the range of the taps of window out whose positions are from low up to high.
func (a *Axis) taps(out, low, high int) (first, end int) {
	return within(a.position(out, 0), a.Dilation, a.Kernel, low, high)
}

// windows returns the range of the windows that have the input at a tap.
func (a *Axis) windows(tap int) (first, end int) {
	return within(a.position(0, tap), a.Stride, a.Out, 0, a.In)
}

// interior returns the range of the windows that have the input at all taps from one to another.
func (a *Axis) interior(firstTap, lastTap int) (first, end int) {
	first, _ = a.windows(firstTap)
	_, end = a.windows(lastTap)
	return first, max(end, first)
}

// within returns the range of the i below count for which start + i*step is from low up to high.
func within(start, step, count, low, high int) (first, end int) {
	reach := func(bound int) int {
		if bound <= start {
			return 0
		}
		if bound > start+(count-1)*step {
			return count
		}
		return (bound - start + step - 1) / step
	}
	return reach(low), reach(high)
}

// line is neighbouring windows in one row of the result.
type line struct{ image, z, y, x, count int }

// lineAt returns the line that starts at a window, counted over all images, and has at most limit.
func (g *Geometry) lineAt(window, limit int) (l line) {
	window, l.x = window/g.X.Out, window%g.X.Out
	window, l.y = window/g.Y.Out, window%g.Y.Out
	l.image, l.z = window/g.Z.Out, window%g.Z.Out
	l.count = min(g.X.Out-l.x, limit)
	return l
}

// rowStart returns the index of the first input pixel of a row.
func (g *Geometry) rowStart(image, z, y int) int { return ((image*g.Z.In+z)*g.Y.In + y) * g.X.In }

package legalize

import (
	"math"
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/decompose"
	"github.com/seam/seam/ir/op"
)

// explicitWindow returns g's window with its pads made explicit, and each greater by the one in more.
func explicitWindow(g op.Geometry, more []int) op.Window {
	pads := slices.Concat(g.Begin, g.End)
	for i, pad := range more {
		pads[i] += pad
	}
	return op.Window{Strides: g.Strides, Dilations: g.Dilations, Pads: pads}
}

// explicitPads gives a pool with Ceil the end padding that makes the same windows without it.
func explicitPads(b *decompose.Builder, n *ir.Node) *ir.Value {
	floored := func(w op.Window, kernel []int) op.Window {
		g, _ := w.Slide(sizes(n.In[0])[2:], kernel, true)
		for axis := range g.End {
			g.End[axis] = max((g.Out[axis]-1)*g.Strides[axis]+g.Extent(axis)-g.In[axis]-g.Begin[axis], 0)
		}
		return explicitWindow(g, nil)
	}
	switch o := n.Op.(type) {
	case op.MaxPool:
		if o.Ceil {
			return b.Emit(op.MaxPool{Window: floored(o.Window, o.Kernel), Kernel: o.Kernel}, n.In[0])
		}
	case op.AveragePool:
		if o.Ceil && (!o.CountPads || slices.Max(append([]int{0}, o.Pads...)) == 0) && o.Same == "" {
			return b.Emit(op.AveragePool{Window: floored(o.Window, o.Kernel), Kernel: o.Kernel}, n.In[0])
		}
	}
	return nil
}

// mergeHarmfulPad moves a float Pad of zeros into the padding of the Conv or AveragePool that reads it,
// if the target would not take the result. ONNX Runtime merges the two in any case, and this way the
// merged node is checked and rewritten.
func mergeHarmfulPad(supports Supports) decompose.Recipe {
	return decompose.One(func(b *decompose.Builder, n *ir.Node) *ir.Value {
		x, pads := beforeZeroPad(n.Operand(0))
		if x == nil || !fixed(n) {
			return nil
		}
		var y *ir.Value
		switch o := n.Op.(type) {
		case op.Conv:
			g, _ := o.Geometry(sizes(n.In[0]), sizes(n.In[1]))
			o.Window = explicitWindow(g, pads)
			y = b.Emit(o, x, n.In[1], n.Operand(2))
		case op.AveragePool:
			if g, _ := o.Slide(sizes(n.In[0])[2:], o.Kernel, false); !o.Ceil && (o.CountPads || slices.Max(slices.Concat(g.Begin, g.End)) == 0) {
				y = b.Emit(op.AveragePool{Window: explicitWindow(g, pads), Kernel: o.Kernel, CountPads: true}, x)
			}
		}
		if y == nil || y.Def == nil || supports(y.Def) {
			return nil
		}
		return y
	})
}

// beforeZeroPad returns the float image that v is with zeros around it, and the pads in a window's order.
func beforeZeroPad(v *ir.Value) (x *ir.Value, pads []int) {
	if v == nil || !op.Is(v, op.Pad{Mode: op.PadConstant}) || v.Rank() < 3 || v.Quant != nil || v.Def.In[0].Quant != nil {
		return nil, nil
	}
	begin, end, known := export.PadAmounts(v.Def)
	value, constant := v.Def.Operand(2).Float()
	if !known || (v.Def.Operand(2) != nil && (!constant || value != 0)) ||
		slices.Min(slices.Concat(begin, end)) < 0 || begin[0]+begin[1]+end[0]+end[1] > 0 {
		return nil, nil
	}
	return v.Def.In[0], slices.Concat(begin[2:], end[2:])
}

// resample computes a pool or a Resize one axis at a time.
func resample(b *decompose.Builder, n *ir.Node) *ir.Value {
	x, out := n.In[0], n.Out[0]
	var change func(x *ir.Value, axis int) *ir.Value
	switch o := n.Op.(type) {
	case op.MaxPool:
		change = pooling(x, o.Window, o.Kernel, o.Ceil, func(x *ir.Value, g op.Geometry, axis int) *ir.Value { return windowMax(b, x, g, axis) })
	case op.AveragePool:
		change = pooling(x, o.Window, o.Kernel, o.Ceil, func(x *ir.Value, g op.Geometry, axis int) *ir.Value {
			return weigh(b, x, g.Out[axis], func(i int) []op.Tap { return windowTaps(g, axis, i, o.CountPads) })
		})
	case op.Resize:
		axes := resizedAxes(o, n)
		if axes == nil {
			return nil
		}
		change = func(x *ir.Value, axis int) *ir.Value {
			return weigh(b, x, axes[axis].Out, func(i int) []op.Tap { return o.Taps(axes[axis], i) })
		}
	default:
		return nil
	}
	return like(b, alongAxes(b, x, sizes(x), change), out)
}

// resizedAxes resolves a Resize whose settings are constants, that never extrapolates, and whose
// neighbours are beyond doubt.
func resizedAxes(o op.Resize, n *ir.Node) []op.ResizedAxis {
	var lists [3][]float64
	for i := range lists {
		var known bool
		if lists[i], known = n.Operand(1 + i).Floats(); !known && n.Operand(1+i) != nil {
			return nil
		}
	}
	if o.Extrapolation != 0 || (o.Mode != op.InterpolateNearest && !n.In[0].Plain().DType.IsFloat()) {
		return nil
	}
	axes, _ := o.Plan(sizes(n.In[0]), lists[0], lists[1], lists[2])
	if o.Mode == op.InterpolateNearest && o.Coordinates == "half_pixel_symmetric" &&
		slices.ContainsFunc(axes, func(a op.ResizedAxis) bool { return hasInexactTie(a, o.Rounding) }) {
		return nil
	}
	return axes
}

// hasInexactTie reports whether a half_pixel_symmetric coordinate lies on a boundary of the rounding
// while its offset is inexact. The order of a runtime's arithmetic then decides the neighbour.
func hasInexactTie(a op.ResizedAxis, rounding string) bool {
	if float64(float32(a.Scale)) == a.Scale && a.Scale*float64(a.In) == float64(a.Out) {
		return false
	}
	boundary := 0.5
	if rounding == "floor" || rounding == "ceil" {
		boundary = 0
	}
	for i := range a.Out {
		at := float64(a.In-1)/2 + (float64(i)-float64(a.Out-1)/2)/a.Scale
		if math.Abs(math.Remainder(at-boundary, 1)) < 1e-6*float64(a.In) {
			return true
		}
	}
	return false
}

func pooling(x *ir.Value, w op.Window, kernel []int, ceil bool, pool func(x *ir.Value, g op.Geometry, axis int) *ir.Value) func(*ir.Value, int) *ir.Value {
	g, _ := w.Slide(sizes(x)[2:], kernel, ceil)
	return func(x *ir.Value, axis int) *ir.Value {
		if axis < 2 {
			return nil
		}
		return pool(x, g, axis-2)
	}
}

// windowTaps lists the input elements in window i, each weighted by one over their count.
func windowTaps(g op.Geometry, axis, i int, countPads bool) (taps []op.Tap) {
	count := 0.0
	for k := range g.Kernel[axis] {
		at := i*g.Strides[axis] + k*g.Dilations[axis] - g.Begin[axis]
		if at >= 0 && at < g.In[axis] {
			taps, count = append(taps, op.Tap{Index: at}), count+1
		} else if countPads && at < g.In[axis]+g.End[axis] {
			count++
		}
	}
	for k := range taps {
		taps[k].Weight = 1 / count
	}
	return taps
}

// windowMember returns element k of a window, which repeats its last where it reaches into the padding.
func windowMember(g op.Geometry, axis, window, k int) int {
	taps := append([]op.Tap{{}}, windowTaps(g, axis, window, false)...)
	return taps[min(1+k, len(taps)-1)].Index
}

// windowMax looks each window up, and reduces it.
func windowMax(b *decompose.Builder, x *ir.Value, g op.Geometry, axis int) *ir.Value {
	s, kernel := sizes(x), g.Kernel[axis]
	windows := b.Pick(x, 1, g.Out[axis]*kernel, func(i int) int { return windowMember(g, axis, i/kernel, i%kernel) })
	largest := b.Encode(b.Reduce(op.ReduceMax, b.Reshape(windows, s[0], g.Out[axis], kernel, s[2]), 2), x)
	return b.Reshape(largest, s[0], g.Out[axis], s[2])
}

// poolWithIndices looks up every window of a MaxPool, and searches each for its greatest element.
func poolWithIndices(b *decompose.Builder, n *ir.Node) []*ir.Value {
	o, is := n.Op.(op.MaxPool)
	x := n.In[0]
	if !is || len(n.Out) != 2 || x.Elements() > math.MaxInt32 {
		return nil
	}
	g, _ := o.Geometry(sizes(x))
	area, windows, size := ir.Count(g.In), ir.Count(g.Out), ir.Count(g.Kernel)
	steps, windowSteps, kernelSteps := ir.Strides(g.In), ir.Strides(g.Out), ir.Strides(g.Kernel)
	members := decompose.Positions(windows*size, func(i int) (offset int) {
		for axis, step := range steps {
			offset += step * windowMember(g, axis, i/size/windowSteps[axis]%g.Out[axis], i%size/kernelSteps[axis]%g.Kernel[axis])
		}
		return offset
	})
	planes := x.Elements() / area
	values := b.Reshape(b.Emit(op.Gather{Axis: 1}, b.Reshape(x, planes, area), members), planes, windows, size)
	best := b.Cast(b.Emit(op.ArgMax{Axis: 2}, values), ir.I32)
	at := b.Emit(op.Gather{}, members, b.Add(best, decompose.Positions(windows, func(i int) int { return i * size })))
	at = b.Add(at, b.Reshape(decompose.Positions(planes, func(i int) int { return i * area }), planes, 1))
	return []*ir.Value{like(b, b.Reduce(op.ReduceMax, values, 2), n.Out[0]), b.Cast(like(b, at, n.Out[1]), ir.I64)}
}

// denseLimit is the length up to which an axis is resampled by one product with a matrix.
const denseLimit = 512

// weigh makes element i of the middle axis the sum of taps(i), or returns nil if that changes nothing.
func weigh(b *decompose.Builder, x *ir.Value, length int, taps func(i int) []op.Tap) *ir.Value {
	s, table := sizes(x), make([][]op.Tap, length)
	most, copies, same := 1, true, length == s[1]
	for i := range table {
		table[i] = slices.DeleteFunc(taps(i), func(t op.Tap) bool { return math.Abs(t.Weight) < 1e-9 })
		most = max(most, len(table[i]))
		copies = copies && len(table[i]) == 1 && math.Abs(table[i][0].Weight-1) < 1e-9
		same = same && copies && table[i][0].Index == i
	}
	tap := func(i int) op.Tap { return append(slices.Clip(table[i/most]), make([]op.Tap, most)...)[i%most] }
	switch {
	case same:
		return nil
	case copies:
		return b.Pick(x, 1, length, func(i int) int { return table[i][0].Index })
	case s[1] > denseLimit:
		terms := b.Reshape(b.Pick(x, 1, length*most, func(i int) int { return tap(i).Index }), s[0], length, most, s[2])
		factors := decompose.Computed(x, func(i int) float64 { return tap(i).Weight }, length, most, 1)
		return b.Reshape(b.Reduce(op.ReduceSum, b.Mul(terms, factors), 2), s[0], length, s[2])
	}
	matrix := decompose.Computed(x, func(i int) (weight float64) {
		for _, t := range table[i/s[1]] {
			if t.Index == i%s[1] {
				weight += t.Weight
			}
		}
		return weight
	}, length, s[1])
	if s[2] == 1 {
		return b.Reshape(b.Emit(op.Linear{}, b.Reshape(x, s[0], s[1]), matrix), s[0], length, 1)
	}
	return b.Transpose(b.Emit(op.Linear{}, b.Transpose(x, 0, 2, 1), matrix), 0, 2, 1)
}

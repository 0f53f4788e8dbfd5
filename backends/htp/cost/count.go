package cost

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

// work is what one node of the IR asks of the HTP.
type work struct {
	amounts []amount
	// out holds the forms of its results.
	out []form
	// bytes pass through the VTCM, and overflow is the most that one op needs beyond it.
	bytes, overflow float64
}

// tally counts the work of ONNX nodes.
type tally struct {
	work
	vtcm float64
	// clips says that the node bounds its results from above, and not only at the top of fp16.
	clips bool
	forms map[*ir.Value]form
}

func (t *tally) add(k kernel, f format, count float64) {
	if i := slices.IndexFunc(t.amounts, func(a amount) bool { return a.kernel == k && a.format == f }); i >= 0 {
		t.amounts[i].count += count
	} else if count > 0 {
		t.amounts = append(t.amounts, amount{k, f, count})
	}
}

// over adds a kernel that goes once over v.
func (t *tally) over(k kernel, v *ir.Value) { t.add(k, formatOf(v), threaded(held(v, t.forms[v]))) }

// threaded lengthens work that is too little to be shared among the vector unit's threads.
func threaded(count float64) float64 {
	const threads, shared = 4, 1 << 17
	return max(count, min(threads*count, shared))
}

// need pays for bringing v into a form, in which its later readers find it too.
func (t *tally) need(v *ir.Value, image bool) {
	was := t.forms[v]
	if t.forms[v] = (form{image, was.maker}); was.image == image || v.IsConst() || flat(v) {
		return
	}
	k := fromImage
	if image {
		k = toImage
	}
	t.add(k, formatOf(v), threaded(float64(v.Elements())))
}

// fewChannels is the most that the compiler lays out as a picture's colours.
const fewChannels = 4

// op counts one ONNX node. kind is the work of the node that it is a part of.
func (t *tally) op(x *ir.ONNXNode, kind op.Work) {
	in := slices.DeleteFunc(slices.Clone(x.In), func(v *ir.Value) bool { return v == nil })
	if len(in) == 0 || len(x.Out) == 0 || x.Out[0] == nil {
		return
	}
	y, before := x.Out[0], t.total()
	result := form{image: y.Rank() > 2 && slices.ContainsFunc(in, func(v *ir.Value) bool { return t.forms[v].image && v.Rank() == y.Rank() }), maker: x.Op}
	tiled := true
	for _, v := range x.Out {
		t.forms[v] = result
	}
	switch x.Op {
	case "Conv", "ConvTranspose", "ConvInteger":
		t.convolution(x)
	case "Gemm", "MatMul", "MatMulNBits", "MatMulInteger":
		t.product(x)
	case "Reshape", "Squeeze", "Unsqueeze":
		tiled = t.reshape(in[0], y)
	case "Transpose":
		tiled = t.transpose(x)
	case "Concat", "Split", "Slice", "Pad":
		t.copy(x)
	case "Softmax", "LogSoftmax":
		t.softmax(x)
		tiled = false
	default:
		t.vector(x, in, kind)
	}
	if t.total() > before {
		t.add(start, formatOf(y), 1)
		t.fit(x, in, tiled)
	}
}

func (t *tally) total() (count float64) {
	for _, a := range t.amounts {
		count += a.count
	}
	return count
}

// fit reads an op's weights, and spills what it needs beyond the VTCM. The compiler spills less of an op
// that it can run in tiles together with its neighbours.
func (t *tally) fit(x *ir.ONNXNode, in []*ir.Value, tiled bool) {
	needed := 0.0
	for _, v := range slices.Concat(in, x.Out) {
		switch {
		case v == nil:
		case x.Op == "Gather" && v == in[0]:
			t.add(readWeights, fp16, float64(min(target.WholeBytes(v), target.WholeBytes(x.Out[0]))))
		case v.IsConst():
			t.add(readWeights, fp16, float64(target.WholeBytes(v)))
			t.bytes += float64(target.WholeBytes(v))
		default:
			needed += held(v, t.forms[v]) * float64(elementBytes(v))
		}
	}
	t.bytes += needed / 2
	excess := max(needed-t.vtcm*usable, 0)
	if t.overflow = max(t.overflow, excess); tiled {
		t.add(spillOfPart, fp16, excess)
	} else {
		t.add(spill, fp16, excess)
	}
}

// usable is the part of the VTCM that one op's operands and results can have.
const usable = 0.75

func (t *tally) convolution(x *ir.ONNXNode) {
	in, weight, y := x.In[0], x.In[1], x.Out[0]
	t.need(in, true)
	t.forms[y] = form{true, x.Op}
	f, groups := productFormat(y, weight), max(x.Int("group", 1), 1)
	taps, stride := float64(weight.Elements()/size(weight, 0)/size(weight, 1)), float64(ir.Count(x.Attrs["strides"].Ints))
	depth, filters := size(in, 1)/groups, size(y, 1)/groups
	if x.Op == "ConvTranspose" {
		taps /= stride
	}
	all := pixels(y) * padded(size(y, 1), lanes)
	t.add(startMatrix, f, 1)
	switch {
	case groups > 1 && depth == 1 && isSequence(y):
		t.add(alongTime, f, all*taps)
	case groups > 1 && depth == 1 && (size(weight, -1) > 7 || size(weight, -2) > 7):
		t.add(longWindow, f, all*taps)
	case groups > 1 && depth == 1 && taps > 25:
		t.add(wideWindow, f, all*taps)
	case groups > 1 && depth == 1:
		t.add(depthwise, f, all*taps)
	case groups > 1 && depth < lanes && lanes%depth == 0 && size(in, 1)%lanes == 0:
		t.add(grouped, f, all*taps*lanes)
	case groups > 1:
		t.add(grouped, f, pixels(y)*float64(groups)*padded(filters, lanes)*padded(depth, lanes)*taps)
		if t.add(startGroup, f, float64(groups)); depth%lanes != 0 {
			t.add(regroup, f, pixels(in)*float64(groups)*padded(depth, lanes))
		}
	case isSequence(y):
		t.add(sequence, f, all*taps*padded(depth, lanes))
	case stride > 4:
		t.add(window, f, all*padded(depth*int(taps), lanes))
		t.add(patches, f, float64(in.Elements()))
	case depth <= fewChannels && taps > 1:
		t.add(colours, f, all*taps*lanes)
	case depth <= lanes/2 && taps > 1:
		t.add(stem, f, all*taps*lanes)
	case taps == 1:
		t.add(pointwise, f, all*padded(depth, lanes))
	default:
		t.add(window, f, all*taps*padded(depth, lanes))
	}
	if stride > 1 && x.Op == "ConvTranspose" {
		t.over(blocks, y)
	} else if stride > 1 && depth == 1 && groups > 1 {
		t.over(stridedDepth, in)
	} else if stride > 1 && stride <= 4 && depth > fewChannels {
		t.over(strided, in)
	}
	if ir.Count(x.Attrs["dilations"].Ints) > 1 {
		t.over(dilated, in)
	}
}

// longRows is the most rows of attention that the compiler keeps in one piece.
const longRows = 256

func (t *tally) product(x *ir.ONNXNode) {
	in, weight, y := x.In[0], x.In[1], x.Out[0]
	t.need(in, false)
	t.forms[y] = form{false, x.Op}
	f, rows, k := productFormat(y, weight), y.Elements()/size(y, -1), linear
	count := foldedRows(rows, y)
	if !weight.IsConst() {
		t.need(weight, false)
		count, k = float64(rows/size(y, -2))*foldedRows(size(y, -2), y), product
		if size(y, -2) > longRows {
			k = longProduct
		}
		t.add(asWeights, formatOf(weight), held(weight, form{}))
	} else if rows < tileRows {
		k = fewRows
	}
	if x.Op == "MatMulNBits" || weight.Quant != nil && weight.Quant.Block > 0 {
		t.add(unpack, f, float64(size(in, -1)*size(y, -1)))
	}
	all := count * padded(size(y, -1), lanes)
	t.add(k, f, all*padded(size(in, -1), lanes))
	t.add(results, f, threaded(all))
	t.add(startMatrix, f, 1)
}

// reshape reports whether the rows stay whole.
func (t *tally) reshape(x, y *ir.Value) bool {
	was := t.forms[x]
	stays := was.image && y.Rank() > 2 && size(x, 0) == size(y, 0) && size(x, 1) == size(y, 1)
	if t.forms[y] = (form{stays, was.maker}); !stays {
		t.need(x, false)
	}
	last := func(v *ir.Value) int { return size(v, t.forms[v].order(max(v.Rank(), 1))[max(v.Rank(), 1)-1]) }
	if last(x) != last(y) && !x.IsConst() {
		t.add(reshape, formatOf(y), threaded(float64(y.Elements())))
	}
	return last(x) == last(y)
}

// transpose is free if it only names the axes as they are held, in one form or the other. It reports whether
// the rows stay whole.
func (t *tally) transpose(x *ir.ONNXNode) bool {
	in, y, perm := x.In[0], x.Out[0], x.Attrs["perm"].Ints
	if len(perm) != in.Rank() || len(perm) < 2 {
		t.over(transpose, y)
		return false
	}
	long := func(axes []int) []int {
		return slices.DeleteFunc(axes, func(axis int) bool { return size(in, axis) == 1 })
	}
	from := long(t.forms[in].order(len(perm)))
	source := func(f form) []int {
		axes := f.order(len(perm))
		for i, axis := range axes {
			axes[i] = perm[axis]
		}
		return long(axes)
	}
	for _, image := range []bool{false, true} {
		if t.forms[y] = (form{image, t.forms[in].maker}); slices.Equal(from, source(t.forms[y])) {
			if y.Rank() == 3 && !flat(y) && image != t.forms[in].image {
				t.add(refold, formatOf(y), threaded(float64(y.Elements())))
			}
			return true
		}
	}
	t.forms[y] = form{maker: x.Op}
	if to := source(form{}); to[len(to)-1] == from[len(from)-1] {
		t.over(permute, y)
		return true
	}
	t.add(transpose, formatOf(y), threaded(max(held(in, t.forms[in]), held(y, form{}))))
	return false
}

// copy counts the joining or parting of tensors, which is slow where it cuts through tiles.
func (t *tally) copy(x *ir.ONNXNode) {
	whole, parts := x.In[0], x.Out
	if x.Op == "Concat" {
		whole, parts = x.Out[0], x.In
	}
	order, k := t.forms[whole].order(max(whole.Rank(), 1)), inTiles
	last := order[len(order)-1]
	for _, part := range parts {
		switch {
		case part == nil:
		case size(part, last) != size(whole, last) && size(part, last)%lanes != 0 && size(part, last) > 1:
			k = ragged
		case x.Op != "Concat" && last == whole.Rank()-1 && size(part, -2) != size(whole, -2) && size(part, -2) > 1:
			k = shifted
		}
	}
	if x.Op == "Split" {
		t.over(k, whole)
	} else {
		t.over(k, x.Out[0])
	}
}

func (t *tally) softmax(x *ir.ONNXNode) {
	in, y := x.In[0], x.Out[0]
	t.need(in, false)
	t.forms[y] = form{maker: x.Op}
	switch {
	case t.forms[in].maker == "Where" && y.Quant != nil:
		t.over(maskedMax, y)
	case 2*float64(target.WholeBytes(y)) > t.vtcm:
		t.over(longSoftmax, y)
	case size(y, -1) < lanes:
		t.add(shortMax, formatOf(y), float64(y.Elements()/size(y, -1)))
	case size(y, -1)%lanes != 0:
		t.over(raggedMax, y)
	default:
		t.over(softmax, y)
	}
}

func isProduct(maker string) bool { return maker == "Conv" || maker == "Gemm" || maker == "MatMul" }

// vector counts the ops of the vector unit that have no rule of their own above.
func (t *tally) vector(x *ir.ONNXNode, in []*ir.Value, kind op.Work) {
	y := x.Out[0]
	image := t.forms[y].image
	switch x.Op {
	case "Relu", "Clip":
		if !isProduct(t.forms[in[0]].maker) {
			t.over(clamp, y)
		} else if t.forms[y] = t.forms[in[0]]; x.Op == "Clip" && image && y.Quant == nil && t.clips {
			t.over(clip, y) // otherwise the matrix unit applies it as it writes its results
		}
	case "HardSwish", "HardSigmoid", "LeakyRelu", "PRelu":
		t.over(piecewise, y)
	case "Add", "Sub", "Mul", "Div", "Max", "Min", "BatchNormalization":
		t.arithmetic(x, in)
	case "Where":
		t.over(choose, y)
	case "Cast", "Convert", "QuantizeLinear", "DequantizeLinear":
		t.conversion(in[0], y)
	case "MaxPool", "AveragePool", "Resize", "SpaceToDepth", "DepthToSpace", "InstanceNormalization", "GroupNormalization":
		t.need(in[0], true)
		t.forms[y] = form{y.Rank() > 2, x.Op}
		t.imageOp(x)
	case "LayerNormalization", "RMSNormalization":
		t.need(in[0], false)
		t.forms[y] = form{maker: x.Op}
		t.over(norm, y)
		t.add(normRows, formatOf(y), float64(y.Elements()/size(y, -1)))
	case "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd":
		if t.forms[in[0]].image {
			t.over(reduceImage, in[0])
		} else {
			t.over(reduce, in[0])
		}
	default:
		switch {
		case kind == op.WorkMove:
			t.over(move, y)
		case kind == op.WorkArithmetic:
			t.over(byNumber, y)
		case kind == op.WorkReduction || kind == op.WorkSearch:
			t.over(reduce, in[0])
		case image && !isSequence(y):
			t.over(function, y)
		case image:
			t.over(sequenceFunction, y)
		default:
			t.over(rowFunction, y)
		}
	}
}

func (t *tally) imageOp(x *ir.ONNXNode) {
	in, y := x.In[0], x.Out[0]
	window := float64(ir.Count(x.Attrs["kernel_shape"].Ints)) * threaded(held(y, t.forms[y]))
	switch x.Op {
	case "MaxPool":
		t.add(maxPool, formatOf(y), window)
	case "AveragePool":
		t.add(averagePool, formatOf(y), window)
	case "Resize":
		if x.Text("mode", "") == "nearest" {
			t.over(move, y)
		} else {
			t.over(resize, y)
		}
	case "SpaceToDepth":
		t.over(toDepth, y)
	case "DepthToSpace":
		t.over(blocks, y)
	default:
		t.over(imageNorm, in)
	}
}

func (t *tally) arithmetic(x *ir.ONNXNode, in []*ir.Value) {
	y := x.Out[0]
	least := slices.MinFunc(in, func(a, b *ir.Value) int { return a.Elements() - b.Elements() })
	switch image := t.forms[y].image; {
	case image && isSequence(y):
		t.over(onSequences, y)
	case least.Elements() == 1:
		t.over(byNumber, y)
	case least.Elements() < y.Elements() && image:
		t.over(byChannel, y)
	case least.Elements() < y.Elements():
		t.over(byRow, y)
	case x.Op == "Mul" && t.forms[in[len(in)-1]].maker == "Sigmoid":
		t.over(gate, y)
	case image:
		for _, v := range in {
			t.need(v, true)
		}
		t.over(arithmetic, y)
	default:
		t.over(onRows, y)
	}
}

func (t *tally) conversion(x, y *ir.Value) {
	switch {
	case x.DType.IsFloat() && y.DType.IsFloat(): // all floats are fp16 there
		t.forms[y] = t.forms[x]
	case x.DType.IsFloat():
		t.add(quantize, formatOf(y), threaded(float64(y.Elements())))
	case y.DType.IsFloat():
		t.add(dequantize, formatOf(x), threaded(float64(y.Elements())))
	default:
		t.over(rescale, y)
	}
}

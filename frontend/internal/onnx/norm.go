package onnx

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() {
	define(standard, map[string]func(*node) *ir.Value{
		"InstanceNormalization": func(n *node) *ir.Value { return n.forward(op.GroupNorm{Eps: n.epsilon()}) },
		"GroupNormalization":    groupNorm, "LRN": localResponseNorm, "LpNormalization": lpNormalization,
		"MeanVarianceNormalization": meanVarianceNorm,
	})
	defineMany(standard, map[string]lowering{
		"BatchNormalization": batchNorm, "LayerNormalization": layerNorm,
		"RMSNormalization": rmsNorm, "SimplifiedLayerNormalization": rmsNorm,
	})
	define(microsoft, map[string]func(*node) *ir.Value{"GroupNorm": activatedGroupNorm})
	defineMany(microsoft, map[string]lowering{
		"SkipLayerNormalization": skipNorm(true), "SkipSimplifiedLayerNormalization": skipNorm(false),
		"EmbedLayerNormalization": embedLayerNorm,
	})
}

func (n *node) epsilon() float32 { return n.float("epsilon", 1e-5) }

// bertEpsilon is the default of the norms that ONNX Runtime's optimizer makes.
const bertEpsilon = 1e-12

// moments returns x's mean and variance over the axes, which they keep.
func (e *emitter) moments(x, axes *ir.Value) (mean, variance *ir.Value) {
	mean = e.mean(x, axes)
	centred := e.sub(x, mean)
	return mean, e.mean(e.mul(centred, centred), axes)
}

func (e *emitter) deviation(variance *ir.Value, eps float32) *ir.Value {
	return e.emit(op.Sqrt, e.add(variance, number(variance, eps)))
}

// statistics returns the optional results of a layer norm: the mean, which is zero unless
// the norm centres, and the reciprocal of the deviation.
func (n *node) statistics(x *ir.Value, axis int, eps float32, centres bool) (mean, inverse *ir.Value) {
	if !n.wants(1) && !n.wants(2) {
		n.passOver("stash_type") // sums have at least single precision
		return nil, nil
	}
	x, axes := n.cast(x, n.dtype("stash_type", ir.F32)), n.axesFrom(x, axis)
	mean, variance := n.moments(x, axes)
	if !centres {
		mean, variance = n.mul(mean, number(x, 0)), n.mean(n.mul(x, x), axes)
	}
	return mean, n.emit(op.Reciprocal, n.deviation(variance, eps))
}

func layerNorm(n *node) []*ir.Value {
	x, o := n.in(0), op.LayerNorm{Axis: n.int("axis", -1), Eps: n.epsilon()}
	y := n.emit(o, n.cast(x, n.in(1).DType), n.in(1), n.maybe(2))
	mean, inverse := n.statistics(x, o.Axis, o.Eps, true)
	return []*ir.Value{y, mean, inverse}
}

// rmsNorm's result has the gain's type, which may differ from the input's.
func rmsNorm(n *node) []*ir.Value {
	x, gain, o := n.in(0), n.in(1), op.RMSNorm{Axis: n.int("axis", -1), Eps: n.epsilon()}
	y := n.cast(n.emit(o, x, n.cast(gain, x.DType)), gain.DType)
	_, inverse := n.statistics(x, o.Axis, o.Eps, false)
	return []*ir.Value{y, inverse}
}

func skipNorm(centres bool) lowering {
	return func(n *node) []*ir.Value {
		eps := n.float("epsilon", bertEpsilon)
		var sum, y *ir.Value
		if centres {
			sum = n.add(n.plus(n.in(0), n.maybe(4)), n.in(1))
			y = n.emit(op.LayerNorm{Axis: -1, Eps: eps}, sum, n.in(2), n.maybe(3))
		} else {
			sum = n.add(n.plus(n.in(0), n.maybe(3)), n.in(1))
			y = n.emit(op.RMSNorm{Axis: -1, Eps: eps}, sum, n.in(2))
		}
		mean, inverse := n.statistics(sum, -1, eps, centres)
		return []*ir.Value{y, mean, inverse, sum}
	}
}

func embedLayerNorm(n *node) []*ir.Value {
	tables := [3]*ir.Value{n.in(2), n.in(3), n.maybe(4)}
	return n.embed(tables, n.in(5), n.in(6), n.maybe(8))
}

// embed sums the word, position and optional segment embeddings, and normalizes them. It
// also gives each row's count of unmasked tokens, and the sum.
func (n *node) embed(tables [3]*ir.Value, gain, bias, positions *ir.Value) []*ir.Value {
	words := n.in(0)
	n.passOver("mask_index_type") // it says whether the counts are wanted, as the outputs do
	n.passOverInputs(1)           // the segments, if they have no table
	if positions == nil {
		positions = n.positions(words, -1)
	}
	sum := n.add(n.gather(tables[0], 0, words), n.gather(tables[1], 0, positions))
	if tables[2] != nil {
		sum = n.add(sum, n.gather(tables[2], 0, n.in(1)))
	}
	counts := n.fill(number(words, 0), n.length(words, 0))
	if mask := n.maybe(7); mask != nil {
		counts = n.reduce(op.ReduceSum, mask, 1)
	}
	return []*ir.Value{n.emit(op.LayerNorm{Axis: -1, Eps: n.float("epsilon", bertEpsilon)}, sum, gain, bias), counts, sum}
}

func batchNorm(n *node) []*ir.Value {
	x, gain, bias, mean, variance := n.in(0), n.in(1), n.in(2), n.in(3), n.in(4)
	momentum := n.float("momentum", 0.9)
	n.passOver("is_test")                            // training has more outputs, which are refused before opset 14
	if n.int("spatial", 1) == 0 && gain.Rank() > 1 { // opsets 7 and 8: parameters for each element
		return []*ir.Value{n.add(n.mul(n.sub(x, mean), n.div(gain, n.deviation(variance, n.epsilon()))), bias)}
	}
	if !n.flag("training_mode") {
		return []*ir.Value{n.emit(op.BatchNorm{Eps: n.epsilon()}, x, gain, bias, mean, variance)}
	}
	running := func(old, current *ir.Value) *ir.Value {
		return n.add(n.scaled(old, momentum), n.scaled(n.cast(current, old.DType), 1-momentum))
	}
	batchMean, batchVariance := n.moments(x, n.join(index(0), n.axesFrom(x, 2)))
	batchMean, batchVariance = n.reshape(batchMean, -1), n.reshape(batchVariance, -1)
	y := n.emit(op.BatchNorm{Eps: n.epsilon()}, x, gain, bias, batchMean, batchVariance)
	return []*ir.Value{y, running(mean, batchMean), running(variance, batchVariance)}
}

func groupNorm(n *node) *ir.Value {
	n.passOver("stash_type") // sums have at least single precision
	x, groups := n.in(0), n.count("num_groups")
	perChannel := func(p *ir.Value) *ir.Value {
		if n.opset >= 21 || p.Dim(0).Size != groups { // opset 18 has a parameter for each group
			return p
		}
		return n.reshape(n.fill(n.unsqueeze(p, 1), index(groups), n.div(n.length(x, 1), index(groups))), -1)
	}
	return n.emit(op.GroupNorm{Groups: groups, Eps: n.epsilon()}, x, perChannel(n.in(1)), perChannel(n.in(2)))
}

func activatedGroupNorm(n *node) *ir.Value {
	y := n.channelsFirst(n.in(0), n.int("channels_last", 1) != 0, func(x *ir.Value) *ir.Value {
		return n.emit(op.GroupNorm{Groups: n.count("groups"), Eps: n.epsilon()}, x, n.cast(n.in(1), x.DType), n.cast(n.in(2), x.DType))
	})
	if n.flag("activation") {
		return n.emit(op.SiLU, y)
	}
	return y
}

// channelsFirst applies f, which wants channels on axis 1, to an x that may have them last.
func (e *emitter) channelsFirst(x *ir.Value, areLast bool, f func(*ir.Value) *ir.Value) *ir.Value {
	if !areLast {
		return f(x)
	}
	return e.moveAxis(f(e.moveAxis(x, -1, 1)), 1, -1)
}

// localResponseNorm pools the squares across channels, as if those were an image's rows.
func localResponseNorm(n *node) *ir.Value {
	size, alpha, beta, bias := n.count("size"), n.float("alpha", 1e-4), n.float("beta", 0.75), n.float("bias", 1)
	if slices.Contains(n.in(0).Shape, ir.Fixed(0)) {
		return n.in(0)
	}
	pool := op.AveragePool{Window: op.Window{Pads: []int{(size - 1) / 2, 0, size / 2, 0}}, Kernel: []int{size, 1}, CountPads: true}
	return n.widely(n.in(0), func(x *ir.Value) *ir.Value {
		squares := n.reshapeTo(n.mul(x, x), n.length(x, 0), index(1), n.length(x, 1), n.product(n.lengths(x, 2, toEnd)))
		base := n.add(n.scaled(n.reshapeTo(n.emit(pool, squares), n.shape(x)), alpha), number(x, bias))
		return n.div(x, n.emit(op.Pow, base, number(x, beta)))
	})
}

func lpNormalization(n *node) *ir.Value {
	return n.widely(n.in(0), func(x *ir.Value) *ir.Value {
		return n.divideOrKeep(x, n.lpNorm(x, func(powers *ir.Value) *ir.Value {
			return n.emit(op.Reduce{Fn: op.ReduceSum, KeepDims: true}, powers, op.Ints(n.int("axis", -1)))
		}))
	})
}

// divideOrKeep divides x by a norm, except where that is zero.
func (e *emitter) divideOrKeep(x, norm *ir.Value) *ir.Value {
	return e.div(x, e.where(e.emit(op.Equal, norm, number(x, 0)), number(x, 1), norm))
}

// meanVarianceNorm also takes the two flags that the op had before opset 9.
func meanVarianceNorm(n *node) *ir.Value {
	x, axes := n.in(0), op.Ints(0, 2, 3)
	if listed, across := n.ints("axes"), n.flag("across_channels"); listed != nil {
		axes = op.Ints(listed...)
	} else if across || (n.has("axes") && n.opset >= 29) {
		axes = nil
	}
	eps := n.float("epsilon", 1e-9)
	return n.widely(x, func(x *ir.Value) *ir.Value {
		mean, variance := n.moments(x, axes)
		if n.int("normalize_variance", 1) == 0 {
			return n.sub(x, mean)
		}
		return n.div(n.sub(x, mean), n.add(n.emit(op.Sqrt, variance), number(x, eps)))
	})
}

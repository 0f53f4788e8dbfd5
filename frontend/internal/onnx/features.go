package onnx

import (
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// These ops prepare numeric features in converted scikit-learn pipelines.
func init() {
	define(standard, map[string]func(*node) *ir.Value{"TfIdfVectorizer": countNGrams})
	define(classical, map[string]func(*node) *ir.Value{
		"ArrayFeatureExtractor": func(n *node) *ir.Value {
			y := n.gather(n.in(0), -1, n.reshape(n.in(1), -1))
			return n.unsqueeze(y, counting(0, 2-rankOf(y))...)
		},
		"Binarizer": func(n *node) *ir.Value {
			x := n.asReal(n.in(0))
			return n.cast(n.emit(op.Greater, x, number(x, n.float("threshold", 0))), n.in(0).DType)
		},
		"Scaler": func(n *node) *ir.Value {
			offset, scale := ir.Const(ir.FromSlice(n.floats("offset"))), ir.Const(ir.FromSlice(n.floats("scale")))
			return n.mul(n.sub(n.cast(n.in(0), ir.F32), offset), scale)
		},
	})
}

// maxNGram bounds the length of an n-gram, and the gap inside one.
const maxNGram = 64

// countNGrams compares every run of tokens with every n-gram of the pool.
func countNGrams(n *node) *ir.Value {
	if n.has("pool_strings") {
		refuse("attribute %q is not supported: Seam has no strings", "pool_strings")
	}
	tokens, pool, columns := n.cast(n.in(0), ir.I64), n.ints("pool_int64s"), n.ints("ngram_indexes")
	starts := append(n.ints("ngram_counts"), len(pool))
	if len(columns) == 0 || starts[0] != 0 || !slices.IsSorted(starts) || max(len(starts), n.int("max_skip_count", 0)) > maxNGram {
		fail("its pool of n-grams is malformed, or its n-grams are over %d tokens long", maxNGram)
	}
	var counts []*ir.Value
	for size := 1; size < len(starts); size++ {
		grams := n.reshapeTo(op.Ints(pool[starts[size-1]:starts[size]]...), op.Ints((starts[size]-starts[size-1])/size, size))
		counts = append(counts, n.occurrences(tokens, grams, size))
	}
	y := n.concat(-1, counts...)
	mode := choice(n, "mode", "", map[string]struct{ flags, weighted bool }{"TF": {}, "IDF": {true, true}, "TFIDF": {false, true}})
	zeros := n.fill(number(y, 0), n.lengths(y, 0, -1), index(slices.Max(columns)+1))
	y = n.emit(op.ScatterElements{Axis: -1, Combine: op.Add}, zeros, n.fill(op.Ints(columns...), n.shape(y)), y)
	if mode.flags {
		y = n.emit(op.Sign, y)
	}
	if weights := n.floats("weights"); mode.weighted && weights != nil {
		y = n.mul(y, ir.Const(ir.FromSlice(weights)))
	}
	return y
}

// occurrences counts each of grams[count, size] along the last axis of tokens, over all gaps.
func (n *node) occurrences(tokens, grams *ir.Value, size int) *ir.Value {
	total := n.fill(ir.Const(ir.Scalar[float32](0)), n.lengths(tokens, 0, -1), n.length(grams, 0))
	if least, most := n.count("min_gram_length"), n.count("max_gram_length"); size < least || size > most {
		return total
	}
	for step := 1; step == 1 || (size > 1 && step <= 1+n.int("max_skip_count", 0)); step++ {
		starts := n.upTo(n.sub(n.length(tokens, -1), index((size-1)*step)))
		runs := n.gather(tokens, -1, n.add(n.unsqueeze(starts, 1, 2), n.mul(op.Ints(counting(0, size)...), index(step))))
		matches := n.reduce(op.ReduceMin, n.cast(n.emit(op.Equal, runs, grams), ir.F32), -1)
		total = n.add(total, n.reduce(op.ReduceSum, matches, -2))
	}
	return total
}

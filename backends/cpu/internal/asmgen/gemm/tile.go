package main

import "github.com/seam/seam/backends/cpu/internal/asmgen/simd"

const cacheLine = 64

// tile writes the kernel that keeps rows by vectors sums in registers. Package gemm's tile type
// describes its arguments.
type tile struct {
	*simd.Func
	method
	args          simd.Struct
	rows, vectors int
}

func (t tile) write() {
	t.Repeat(t.args, "count", func() {
		sums := make([][]simd.Vec, t.rows)
		for r := range sums {
			sums[r] = make([]simd.Vec, t.vectors)
		}
		t.eachSum("start", simd.Word, func(r, v int, span simd.Span, at simd.Mem) { sums[r][v] = span.Load(simd.Word, at) })
		t.prefetchEnds()
		t.multiply(sums)
		if t.integer {
			t.rescale(sums)
		}
		t.Unless(t.args.Int("addend"), simd.Equal, 0, func() {
			t.eachSum("addend", simd.Word, func(r, v int, span simd.Span, at simd.Mem) {
				t.Set(sums[r][v], t.Add(sums[r][v], span.Load(simd.Word, at)))
			})
		})
		t.clip(sums)
		t.store(sums)
	})
}

func (t tile) store(sums [][]simd.Vec) {
	words := func() {
		t.eachSum("c", simd.Word, func(r, v int, span simd.Span, at simd.Mem) { span.Store(simd.Word, at, sums[r][v]) })
	}
	if !t.integer || t.Target == simd.NEON && !t.byMatrices {
		words()
		return
	}
	size := t.args.Int("codeBytes")
	t.Unless(size, simd.NotEqual, 0, words)
	for _, kind := range []simd.Kind{simd.U8, simd.U16} {
		t.Unless(size, simd.NotEqual, kind.Bytes(), func() {
			zero := t.args.Float("zero")
			if t.byMatrices && t.vectors == widest {
				t.storePacked(sums, kind, zero)
				return
			}
			if t.Target == simd.AVX2 && kind == simd.U8 && t.vectors == 2 {
				offset := t.Shorts(zero)
				t.eachSum("c", kind, func(r, v int, _ simd.Span, at simd.Mem) {
					if v == 0 {
						t.StoreBytes(at, t.ToInt(sums[r][0]), t.ToInt(sums[r][1]), offset)
					}
				})
				return
			}
			t.eachSum("c", kind, func(r, v int, span simd.Span, at simd.Mem) { span.Store(kind, at, t.AddInt(t.ToInt(sums[r][v]), zero)) })
		})
	}
}

// full reports whether the tile is the tallest of its width, which most rows of a strip go through.
func (t tile) full() bool { return t.rows == t.tallest() || t.crowded() }

// crowded reports whether the sums leave no register for each vector of weights and two more.
func (t tile) crowded() bool { return (t.rows+1)*t.vectors+2 > t.Registers }

// spans returns the lanes of each vector that belong to the result.
func (t tile) spans() []simd.Span {
	spans := make([]simd.Span, t.vectors)
	for v := range spans {
		spans[v] = t.Whole()
	}
	if t.HasMasks() {
		spans[t.vectors-1] = t.First(t.args.Int("lastLanes"))
	}
	return spans
}

// eachSum visits the tile of the matrix that a field points to, and moves the field to the next tile.
func (t tile) eachSum(field string, kind simd.Kind, visit func(r, v int, span simd.Span, at simd.Mem)) {
	row, stride, spans := t.args.Int(field), t.args.Int(field+"Stride"), t.spans()
	for r := range t.rows {
		for v, span := range spans {
			visit(r, v, span, row.At(kind.Bytes()*v*t.Lanes))
		}
		t.Advance(row, stride)
	}
	t.args.Set(field, row)
}

// prefetchEnds asks for the addend and the result, so that a shallow product does not end in a wait.
func (t tile) prefetchEnds() {
	if !t.full() {
		return
	}
	rows := func(field string, bytes int) {
		row, stride := t.args.Int(field), t.args.Int(field+"Stride")
		for range t.rows {
			for at := 0; at < bytes; at += cacheLine {
				t.Prefetch(row.At(at))
			}
			t.Advance(row, stride)
		}
	}
	if t.integer {
		rows("c", t.vectors*t.Lanes)
		return
	}
	rows("c", 4*t.vectors*t.Lanes)
	t.Unless(t.args.Int("addend"), simd.Equal, 0, func() { rows("addend", 4*t.vectors*t.Lanes) })
}

// nextRows returns where the tile's rows of a start, and moves that field to the next tile.
func (t tile) nextRows() []simd.Reg {
	a, stride := []simd.Reg{t.args.Int("a")}, t.args.Int("aStride")
	for r := range t.rows {
		a = append(a, t.Sum(a[r], stride))
	}
	t.args.Set("a", a[t.rows])
	return a[:t.rows]
}

// nextWindows is nextRows for a field that points to the rows' offsets.
func (t tile) nextWindows() (a []simd.Reg) {
	starts, origin := t.args.Int("a"), t.args.Int("origin")
	for r := range t.rows {
		a = append(a, t.LoadInt(starts.At(8*r)))
		t.Advance(a[r], origin)
	}
	t.AdvanceBy(starts, 8*t.rows)
	t.args.Set("a", starts)
	return a
}

func (t tile) multiply(sums [][]simd.Vec) {
	next := t.nextRows
	if t.windowed {
		next = t.nextWindows
	}
	a, panels, ahead := next(), []simd.Reg{t.args.Int("b")}, t.args.Int("ahead")
	if t.vectors*t.Lanes > panelColumns {
		panels = append(panels, t.Sum(panels[0], t.args.Int("panelStride")))
	}
	if !t.windowed {
		t.multiplyRun(sums, a, panels, ahead)
		return
	}
	t.Repeat(t.args, "runsLeft", func() {
		t.multiplyRun(sums, a, panels, ahead)
		gap := t.args.Int("gap")
		for _, row := range a {
			t.Advance(row, gap)
		}
	})
	t.args.Set("runsLeft", t.args.Int("runs"))
}

// multiplyRun takes depth steps along the rows and the panels.
func (t tile) multiplyRun(sums [][]simd.Vec, a, panels []simd.Reg, ahead simd.Reg) {
	depth := t.args.Int("depth")
	if t.joined {
		t.multiplyMatrices(sums, a, panels[0], depth, ahead)
		return
	}
	if t.byMatrices && t.rows > 1 {
		t.multiplyMatrices(sums, a, panels[0], depth, ahead)
	} else if t.full() {
		unrolled := 4
		if t.span > 0 { // these are limited by the number of instructions
			unrolled = 8
		}
		t.Consume(depth, unrolled, func() {
			t.steps(sums, a, panels, unrolled, func(k int) {
				if k == 0 || t.Target == simd.AVX512 { // narrower tiles pass over a strip more often
					t.Prefetch(ahead.At(0))
					t.Prefetch(t.Sum(ahead, t.args.Int("aheadStride")).At(0))
					t.Advance(ahead, t.args.Int("aheadStep"))
				}
			})
		})
		t.args.Set("ahead", ahead)
	}
	least := max(1, t.span)
	t.Consume(depth, least, func() { t.steps(sums, a, panels, least, func(int) {}) })
}

func (t tile) steps(sums [][]simd.Vec, a, panels []simd.Reg, count int, before func(k int)) {
	stepBytes := panelColumns * t.weights.Bytes()
	for k := range count {
		before(k)
		if t.span > 0 {
			if k%t.span == 0 {
				t.spanStep(sums, a, 4*k, panels[0].At(k*stepBytes))
			}
			continue
		}
		if t.crowded() && t.rows < t.vectors {
			t.stepByColumns(sums, a, 4*k, panels[0].At(k*stepBytes))
			continue
		}
		weights := make([]simd.Vec, t.vectors)
		for v := range weights {
			column := v * t.Lanes
			at := panels[column/panelColumns].At(k*stepBytes + column%panelColumns*t.weights.Bytes())
			if t.rows <= 2 && at.Offset%cacheLine == 0 {
				// So few rows wait for memory, and hardware prefetching stops at each page.
				t.Prefetch(at.At(at.Offset + 32*cacheLine))
			}
			if weights[v] = t.Load(t.weights, at); t.weights == simd.U16 {
				weights[v] = t.ShiftLeft(weights[v], 16)
			}
		}
		for r, row := range a {
			x := t.Scalar(row.At(4 * k))
			for v, w := range weights {
				t.step(t.Func, sums[r][v], w, x)
			}
		}
	}
	for _, row := range a {
		t.AdvanceBy(row, 4*count)
	}
	for _, panel := range panels {
		t.AdvanceBy(panel, count*stepBytes)
	}
}

// stepByColumns holds an element of each row, and passes the weights through one register.
func (t tile) stepByColumns(sums [][]simd.Vec, a []simd.Reg, offset int, weights simd.Mem) {
	elements := make([]simd.Vec, t.rows)
	for r, row := range a {
		elements[r] = t.Scalar(row.At(offset))
	}
	for v := range t.vectors {
		w := t.Load(simd.Word, weights.At(weights.Offset+4*v*t.Lanes))
		for r, x := range elements {
			t.step(t.Func, sums[r][v], w, x)
		}
	}
}

func (t tile) rescale(sums [][]simd.Vec) {
	scales := t.args.Int("scale")
	t.Unless(scales, simd.Equal, 0, func() {
		for v, span := range t.spans() {
			scale := span.Load(simd.Word, scales.At(4*v*t.Lanes))
			for _, row := range sums {
				t.Set(row[v], t.Mul(t.ToFloat(row[v]), scale))
			}
		}
	})
}

func (t tile) clip(sums [][]simd.Vec) {
	t.Unless(t.args.Int("clips"), simd.Equal, 0, func() {
		low, high := t.args.Float("low"), t.args.Float("high")
		for _, row := range sums {
			for _, sum := range row {
				t.Set(sum, t.Clamp(sum, low, high))
			}
		}
	})
}

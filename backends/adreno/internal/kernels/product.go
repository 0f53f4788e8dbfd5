package kernels

import (
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/internal/arith"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/op"
)

// product is a matrix product or a convolution. A work item holds a tile of sums: some rows of the result,
// each a vector of its columns.
type product struct {
	// A tile lies in one batch, and in one group of columns.
	batches, rows, cols, groups int
	taps, depth                 int
	// x is stored, and its sums run along axis.
	x    *tensor
	axis int
	// start returns where x has the first term of a sum, and the condition that it has one. Rows count through the batches.
	start func(b *body, row, tap, group index) (at []index, inside string)
	// The weights are the rows of a matrix from the one that first gives, or else what weight reads.
	matrix matrix
	first  func(b *body, batch index) index
	weight func(b *body, batch, col, tap, k index) number
	// place returns the coordinates of a result.
	place func(b *body, row, col index) []index
	bias  *tensor
	act   op.Unary
	// perStepRow, unless it is 0, is how many rows each row of a language model's step has. Padding is skipped.
	perStepRow int
}

// maxSplitItems bounds a work-group whose items share their sums.
const maxSplitItems = 256

// tile returns the rows and columns of a work item, and how many items share each sum.
func (p *product) tile(o Options) (rows, cols, splits int) {
	blocks := p.matrix.format != nil
	switch {
	case o.ForCPU && blocks && p.rows > 4:
		rows, cols = 8, 8
	case o.ForCPU:
		rows, cols = 4, 16
	case blocks && p.rows > 1: // any more registers would cost an Adreno waves
		rows, cols = 4, 4
	case p.rows > 1:
		rows, cols = 4, 8
	default:
		rows, cols = 1, 4
	}
	for cols/2 >= p.cols {
		cols /= 2
	}
	if p.groups > 1 || p.first != nil {
		cols = dividing(p.cols/p.groups, cols)
	}
	// One row leaves too few items to fill a GPU.
	for splits = 1; !o.ForCPU && p.rows == 1 && splits < 8 && p.depth/splits >= 64 && p.batches*p.cols/cols*splits < 16384; {
		splits *= 2
	}
	return min(rows, p.rows), cols, splits
}

func (p *product) write(b *body, finish finisher) {
	height, width, splits := p.tile(b.Options)
	across, down := arith.CeilDiv(p.cols, width), arith.CeilDiv(p.rows, height)
	var column, tile, split index
	if splits > 1 {
		b.launch.Items = [3]int{across, p.batches, splits}
		b.launch.Groups = [][3]int{{128 / splits, 1, splits}, {maxSplitItems / splits, 1, splits}, {64 / splits, 1, splits}}
		column, tile = b.integer(across, "min((int)get_global_id(0), %d)", across-1), b.integer(p.batches, "get_global_id(1)")
		split = b.integer(splits, "get_local_id(2)")
	} else if p.matrix.format != nil && !b.ForCPU && across >= 64 {
		// With the same rows for a whole work-group, their addresses take no registers of an item's own.
		column, tile = b.item(0, across), b.integer(p.batches*down, "get_group_id(1)")
		b.launch.Items[1], b.launch.Groups = p.batches*down, productGroups(b.Options, across, 1)
	} else {
		column, tile = b.item(0, across), b.item(1, p.batches*down)
		b.launch.Groups = productGroups(b.Options, across, p.batches*down)
	}
	at := b.coordinates(tile, p.batches, down)
	batch, top, col := at[0], at[1].times(height), column.spread(width)
	// The last tile moves back to fit, and leaves the rows that it then shares to its neighbour.
	own, fresh := top, fmt.Sprint("< ", p.rows)
	if p.rows%height != 0 {
		fresh, top = fmt.Sprint(">= ", own), b.integer(p.rows-height+1, "min(%v, %d)", own, p.rows-height)
	}
	rows, sums := make([]index, height), make([]number, height)
	for i := range rows {
		rows[i], sums[i] = batch.times(p.rows).plus(top).plus(fixed(i)), b.zero(width)
	}
	live := ""
	if p.perStepRow > 0 && p.batches*down > 1 {
		live = fmt.Sprintf("if (%v < %v * %d)", rows[0], b.liveRows(), p.perStepRow)
	}
	b.block(live, func() {
		group := index{}
		if p.groups > 1 {
			group = b.coordinates(column, p.groups, across/p.groups)[0]
		}
		b.rolled(p.taps, func(tap index) {
			terms := p.pointers(b, rows, tap, group)
			if p.matrix.format != nil && height > 1 {
				terms = p.inTurn(b, rows, terms)
			}
			p.accumulate(b, sums, terms, batch, col, tap, split, splits)
		})
	})
	if splits > 1 {
		shared, own := b.local(width, maxSplitItems), fmt.Sprintf("get_local_id(0) * %d", splits)
		b.line("%s[%s + %v] = %v;", shared, own, split, sums[0])
		b.barrier()
		b.line("if (%v != 0 || get_global_id(0) >= %d) return;", split, across)
		b.loop(splits-1, func(i index) { b.line("%v += %s[%s + %v + 1];", sums[0], shared, own, i) })
	}
	b.eachOf(sums, top, fresh, func(row index, sum number) {
		b.ragged(col, p.cols, sum, func(col index, sum number) {
			finish(p.place(b, batch.times(p.rows).plus(row), col), b.activate(sum, p.bias, col, p.act))
		})
	})
}

func productGroups(o Options, across, down int) [][3]int {
	switch {
	case o.ForCPU && down == 1:
		return [][3]int{{2, 1, 1}}
	case o.ForCPU:
		return [][3]int{{2, 16, 1}, {8, 4, 1}}
	case down == 1:
		return [][3]int{{64, 1, 1}, {128, 1, 1}, {256, 1, 1}}
	case across <= 4:
		return [][3]int{{across, 32, 1}, {across, 64, 1}, {1, 64, 1}}
	}
	return [][3]int{{32, 4, 1}, {16, 8, 1}, {8, 16, 1}, {128, 1, 1}, {64, 4, 1}, {8, 8, 1}}
}

// eachOf visits sums as the rows from first on, where those meet a condition. The sums take turns in one variable, which
// keeps them in registers with the epilogue written once.
func (b *body) eachOf(sums []number, first index, condition string, visit func(row index, sum number)) {
	b.rolled(len(sums), func(i index) {
		b.block(fmt.Sprintf("if (%v %s)", first.plus(i), condition), func() { visit(first.plus(i), sums[0]) })
		for i, next := range sums[1:] {
			b.line("%v = %v;", sums[i], next)
		}
	})
}

// ragged visits a vector on an axis: whole if the axis is made of such vectors, and else lane by lane.
func (b *body) ragged(at index, length int, n number, visit func(at index, n number)) {
	if length%n.width == 0 {
		visit(at, n)
		return
	}
	lanes := make([]number, n.width)
	for i := range lanes {
		lanes[i] = b.mutable(1, n.lane(i))
	}
	b.eachOf(lanes, at.at(0), fmt.Sprint("< ", length), visit)
}

// activate adds a bias, which may be nil, and applies a function.
func (b *body) activate(y number, bias *tensor, col index, act op.Unary) number {
	if bias != nil {
		y = b.formula("$0 + $1", y, bias.read(b, []index{col}))
	}
	return b.apply(act, y)
}

// pointers returns a function for each row that reads its terms. Outside x they are read from a buffer of
// zeros, so that the inner loop tests nothing.
func (p *product) pointers(b *body, rows []index, tap, group index) (terms []func(k index) number) {
	view := p.x.view
	d, stride := view.Buffer.DType, view.Strides[p.axis]
	b.reads(p.x)
	var zeros *Buffer
	for _, row := range rows {
		at, inside := p.start(b, row, tap, group)
		offset := offsetOf(at, view.Strides).plus(fixed(view.Offset))
		if !strings.Contains(inside, "<") {
			terms = append(terms, func(k index) number { return b.load(view.Buffer, offset.plus(k.times(stride))).widened(k.lanes()) })
			continue
		}
		if zeros == nil {
			zeros = b.table(make([]float32, p.depth))
		}
		typ, step := "global const "+typeNames[d]+" *", ""
		pointer := b.define(typ, "%s ? %s + (%v) : (%s)%s", inside, b.pointer(view.Buffer), offset, typ, b.pointer(zeros))
		if stride != 1 {
			step = b.define("int", "%s ? %d : 0", inside, stride)
		}
		terms = append(terms, func(k index) number {
			if step != "" {
				return b.byLane([]index{k}, func(b *body, k []index) number {
					return b.loadFrom(fmt.Sprintf("(%s + (%v) * %s)", pointer, k[0], step), d, false, index{})
				})
			}
			return b.loadFrom(pointer, d, offset.multipleOf(k.lanes()), k.times(stride)).widened(k.lanes())
		})
	}
	return terms
}

// inTurn returns terms for rows that are each read once in fours, in order. One running offset then serves them
// all, which a compiler cannot work out anew in the inner loop to save a register.
func (p *product) inTurn(b *body, rows []index, terms []func(index) number) []func(index) number {
	view, offsets := p.x.view, make([]index, len(rows))
	for i, row := range rows {
		at, _ := p.start(b, row, index{}, index{})
		offsets[i] = offsetOf(at, view.Strides).plus(fixed(view.Offset))
		if view.Strides[p.axis] != 1 || !offsets[i].multipleOf(4) || !slices.Equal(offsets[i].terms, offsets[0].terms) || offsets[i].base < offsets[0].base {
			return terms
		}
	}
	cursor := b.name("c")
	b.line("int %s = %v;", cursor, offsets[0].over(4))
	for i := range terms {
		terms[i] = func(index) number {
			x := b.load(view.Buffer, variable(cursor, unbounded).spread(4).plus(fixed(offsets[i].base-offsets[0].base)))
			if i == len(terms)-1 {
				b.line("%s++;", cursor)
			}
			return x
		}
	}
	return terms
}

func (p *product) accumulate(b *body, sums []number, terms []func(index) number, batch, col, tap, split index, splits int) {
	if p.first != nil {
		col = col.plus(p.first(b, batch))
	}
	multiply := func(k index, weight func(i int) number) {
		weights := make([]number, k.lanes())
		for i := range weights {
			weights[i] = weight(i)
		}
		for row, sum := range sums {
			x := terms[row](k)
			for i, w := range weights {
				b.line("%v += %v * %v;", sum, w, x.lane(i))
			}
		}
	}
	f := p.matrix.format
	if f == nil {
		step := dividing(p.depth, 4)
		b.rolledFrom(split, p.depth/step, splits, func(k index) {
			k = k.spread(step)
			multiply(k, func(i int) number {
				if p.weight != nil {
					return p.weight(b, batch, col, tap, k.at(i))
				}
				return p.matrix.element(b, col, tap.times(p.depth).plus(k.at(i)))
			})
		})
		return
	}
	const quads = layout.BlockCols / 4
	b.strided(split, p.depth/layout.BlockCols, splits, func(at index) {
		k := p.matrix.block(b, col, at)
		if len(sums) == 1 {
			k.dot(sums[0], func(q index) number { return terms[0](at.times(quads).plus(q).spread(4)) })
			return
		}
		b.rolled(layout.BlockCols/f.Group, func(group index) {
			scale, offset := k.factors(group)
			b.rolled(f.Group/4, func(q index) {
				q = q.plus(group.times(f.Group / 4))
				codes := k.quad(q)
				multiply(at.times(quads).plus(q).spread(4), func(i int) number { return k.weight(codes, fixed(i), scale, offset) })
			})
		})
	})
}

// varying returns the product.weight of a tensor that is no constant. Columns past its last read that one.
func varying(t *tensor, cols int, place func(b *body, batch, col, tap, k index) []index) func(b *body, batch, col, tap, k index) number {
	return func(b *body, batch, col, tap, k index) number {
		if cols%col.lanes() == 0 {
			return t.read(b, place(b, batch, col, tap, k))
		}
		return b.pack(col.lanes(), func(i int) number {
			return t.read(b, place(b, batch, b.integer(cols, "min(%v, %d)", col.at(i), cols-1), tap, k))
		})
	}
}

func (g *generator) bias(n *ir.Node) *tensor {
	if n.Operand(2) == nil {
		return nil
	}
	return g.rereadable(g.operand(n, 2))
}

// byRows returns the product whose rows are those of n's first operand and of its result.
func (g *generator) byRows(n *ir.Node) *product {
	x, shape := g.operand(n, 0), shapeOf(n.Out[0])
	last, leading := len(x.shape)-1, shape[:len(shape)-1]
	p := &product{batches: 1, rows: ir.Count(leading), cols: shape[len(leading)], groups: 1, taps: 1, depth: x.shape[last], x: g.along(x, last), axis: last}
	p.start = func(b *body, row, _, _ index) ([]index, string) {
		return append(b.coordinates(row, leading...)[:last], index{}), ""
	}
	p.place = func(b *body, row, col index) []index { return append(b.coordinates(row, leading...), col) }
	if g.padded[n.In[0]] && len(leading) > 0 {
		p.perStepRow = ir.Count(leading[1:])
	}
	return p
}

func (g *generator) linear(n *ir.Node, o op.Linear) (*tensor, *Refusal) {
	p := g.byRows(n)
	if p.bias, p.act = g.bias(n), o.Act; n.In[1].IsConst() {
		p.matrix = g.matrixOf(n.In[1])
	} else {
		p.weight = varying(g.stored(g.operand(n, 1)), p.cols, func(_ *body, _, col, _, k index) []index { return []index{col, k} })
	}
	return anchored(rowMajor(n.Out[0].Rank()), p.write), checkFunction(o.Act)
}

// routedLinear makes each choice of an expert a batch of one row.
func (g *generator) routedLinear(n *ir.Node, o op.RoutedLinear) *tensor {
	p, experts := g.byRows(n), g.readable(g.operand(n, 2))
	p.batches, p.rows = p.rows, 1
	p.first = func(b *body, batch index) index {
		return b.position(experts.read(b, b.coordinates(batch, experts.shape...)), o.Experts).times(p.cols)
	}
	if n.In[1].IsConst() {
		p.matrix = g.matrixOf(n.In[1])
	} else {
		weights := g.stored(g.operand(n, 1))
		p.weight = func(b *body, _, col, _, k index) number { return weights.read(b, []index{col, k}) }
	}
	return anchored(rowMajor(3), p.write)
}

func (g *generator) matMul(n *ir.Node) (*tensor, *Refusal) {
	if n.In[0].Rank() < 2 || n.In[1].Rank() < 2 {
		return nil, refuse(RuleShape, "an operand is a vector")
	}
	shape, right := shapeOf(n.Out[0]), g.stored(g.operand(n, 1))
	p, batch := g.byRows(n), shape[:len(shape)-2]
	p.batches, p.rows, p.perStepRow = ir.Count(batch), shape[len(batch)], 0
	p.start = func(b *body, row, _, _ index) ([]index, string) {
		return p.x.within(append(b.coordinates(row, shape[:len(shape)-1]...), index{})), ""
	}
	p.weight = varying(right, p.cols, func(b *body, at, col, _, k index) []index {
		return right.within(append(b.coordinates(at, batch...), k, col))
	})
	return anchored(rowMajor(len(shape)), p.write), nil
}

// byPixels returns the product whose rows are the pixels of n's result.
func (g *generator) byPixels(n *ir.Node, w op.Geometry, groups int, slide func(b *body, pixel, tap []index) ([]index, string)) *product {
	x, shape := g.along(g.operand(n, 0), 1), shapeOf(n.Out[0])
	pixels := slices.Concat(shape[:1], shape[2:])
	p := &product{batches: 1, rows: ir.Count(pixels), cols: shape[1], groups: groups, taps: ir.Count(w.Kernel), depth: x.shape[1] / groups, x: x, axis: 1, bias: g.bias(n)}
	p.start = func(b *body, row, tap, group index) ([]index, string) {
		at := b.coordinates(row, pixels...)
		from, inside := slide(b, at[1:], b.coordinates(tap, w.Kernel...))
		return append([]index{at[0], group.times(p.depth)}, from...), inside
	}
	p.place = func(b *body, row, col index) []index { return slices.Insert(b.coordinates(row, pixels...), 1, col) }
	return p
}

func (g *generator) conv(n *ir.Node, o op.Conv) (*tensor, *Refusal) {
	filters, groups := n.In[1], max(o.Groups, 1)
	w, refusal := geometry(o.Geometry(shapeOf(n.In[0]), shapeOf(filters)))
	if refusal != nil {
		return nil, refusal
	}
	if filters.IsConst() && groups > 1 && groups == filters.Dim(0).Size && filters.Dim(1).Size == 1 {
		return g.depthwise(n, o, w), checkFunction(o.Act)
	}
	p := g.byPixels(n, w, groups, func(b *body, pixel, tap []index) ([]index, string) { return b.sliding(w, pixel, tap) })
	if p.act = o.Act; filters.IsConst() {
		p.matrix = g.matrixOf(filters)
	} else {
		p.weight = varying(g.stored(g.operand(n, 1)), p.cols, func(b *body, _, col, tap, k index) []index {
			return append([]index{col, k}, b.coordinates(tap, w.Kernel...)...)
		})
	}
	return anchored(innermost(n.Out[0].Rank(), 1), p.write), checkFunction(o.Act)
}

func (g *generator) convTranspose(n *ir.Node, o op.ConvTranspose) (*tensor, *Refusal) {
	w, refusal := geometry(o.Geometry(shapeOf(n.In[0]), shapeOf(n.In[1])))
	if refusal != nil {
		return nil, refusal
	}
	if !n.In[1].IsConst() {
		return nil, refuse(RuleAttribute, "its filters are not constants")
	}
	p := g.byPixels(n, w, max(o.Groups, 1), func(b *body, pixel, tap []index) (at []index, inside string) {
		inside = "1"
		for axis, length := range w.In {
			stride := w.Strides[axis]
			e := b.define("int", "%v", pixel[axis].plus(fixed(w.Begin[axis])).plus(tap[axis].times(-w.Dilations[axis])))
			inside += fmt.Sprintf(" & (uint)%s < %d & %s %% %d == 0", e, length*stride, e, stride)
			at = append(at, b.integer(length, "%s / %d", e, stride))
		}
		return at, inside
	})
	perGroup := p.cols / p.groups
	p.matrix = g.inPanels(n.In[1], fmt.Sprint("transposed in ", p.groups), p.cols, p.depth*p.taps, p.taps, func(t *ir.Tensor) (func(int, []float32), error) {
		t, err := t.Plain()
		if err != nil {
			return nil, err
		}
		weights := t.Floats()
		return func(filter int, dst []float32) {
			for i := range dst {
				channel := filter/perGroup*p.depth + i/p.taps
				dst[i] = float32(weights[(channel*perGroup+filter%perGroup)*p.taps+i%p.taps])
			}
		}, nil
	})
	return anchored(innermost(n.Out[0].Rank(), 1), p.write), nil
}

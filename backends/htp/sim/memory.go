package sim

import (
	"fmt"
	"slices"

	"github.com/seam/seam/backends/htp/tile"
	"github.com/seam/seam/internal/formats/nibbles"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/target"
)

// dram holds tensors as the host has them.
type dram map[*ir.Value]*ir.Tensor

func (d dram) tensor(v *ir.Value) (t *ir.Tensor, err error) {
	if t = d[v]; t != nil {
		return t, nil
	}
	if !v.IsConst() {
		return nil, fmt.Errorf("the tile program reads %s before any of it is stored", v.Label())
	}
	d[v], err = v.Const.RowMajorIntegers().Load()
	return d[v], err
}

func (d dram) read(p tile.Part) (*ir.Tensor, error) {
	t, err := d.tensor(p.Value)
	if err != nil {
		return nil, err
	}
	return cut(t, p.Box)
}

func (d dram) write(p tile.Part, t *ir.Tensor) {
	if d[p.Value] == nil {
		d[p.Value] = newTensor(p.Value)
	}
	eachRun(d[p.Value], p.Box, t, func(whole, part []byte) { copy(whole, part) })
}

// vtcm holds tensors as the HTP has them: floats in fp16, integers in 32 bits at
// most, 4-bit ones two to a byte. Scales are looked up in the graph.
type vtcm []byte

// buffer returns the bytes of a part's buffer, seen as a tensor.
func (m vtcm) buffer(p tile.Part) (*ir.Tensor, error) {
	t := &ir.Tensor{DType: p.Value.DType, Shape: p.Held.Shape()}
	_, blocks := layout.FormatOf(p.Value.Layout)
	switch {
	case blocks:
		t.Layout = p.Value.Layout
	case p.Wide:
	case t.DType.IsFloat():
		t.DType = ir.U16
	case t.DType.Size() > 4:
		t.DType = ir.I32
	}
	size := t.Type().Bytes()
	if nibbled(t) {
		size = (size + 1) / 2
	}
	if p.Offset < 0 || p.Offset+size > len(m) {
		return nil, fmt.Errorf("the tile program puts %s at bytes %d to %d of a VTCM of %d", p.Value.Label(), p.Offset, p.Offset+size, len(m))
	}
	t.Data = m[p.Offset:][:size]
	return t, nil
}

func nibbled(t *ir.Tensor) bool { return t.Layout == "" && target.ElementBits(t.DType) == 4 }

// within returns a part's box, counted from the corner of its buffer.
func within(p tile.Part) (tile.Box, error) {
	box := slices.Clone(p.Box)
	for axis, held := range p.Held {
		if box[axis].Lo < held.Lo || box[axis].Hi > held.Hi {
			return nil, fmt.Errorf("the tile program touches %v of %s, whose buffer has %v", p.Box, p.Value.Label(), p.Held)
		}
		box[axis] = tile.Span{Lo: box[axis].Lo - held.Lo, Hi: box[axis].Hi - held.Lo}
	}
	return box, nil
}

func (m vtcm) read(p tile.Part) (*ir.Tensor, error) {
	held, err := m.buffer(p)
	if err != nil {
		return nil, err
	}
	box, err := within(p)
	if err != nil {
		return nil, err
	}
	if nibbled(held) {
		held = fromNibbles(held)
	}
	t, err := cut(held, box)
	if err != nil {
		return nil, err
	}
	if t.DType != p.Value.DType {
		t = widen(t, p.Value.DType)
	}
	t.Quant, err = quantOf(p.Value.Quant, p.Box)
	return t, err
}

func (m vtcm) write(p tile.Part, t *ir.Tensor) error {
	held, err := m.buffer(p)
	if err != nil {
		return err
	}
	box, err := within(p)
	if err != nil {
		return err
	}
	if t.DType != held.DType {
		t = narrow(t)
	}
	put := func(whole, part []byte) { copy(whole, part) }
	switch {
	case held.Layout != "": // a weight, which is always loaded whole
		copy(held.Data, t.Data)
	case nibbled(held):
		spread := fromNibbles(held)
		eachRun(spread, box, t, put)
		copy(held.Data, nibbles.Pack(spread.Data))
	default:
		eachRun(held, box, t, put)
	}
	return nil
}

// cut copies a box out of t, without its Quant. Weights in blocks stay so.
func cut(t *ir.Tensor, box tile.Box) (*ir.Tensor, error) {
	if t.Layout == "" {
		part := ir.NewTensor(t.DType, box.Shape()...)
		eachRun(t, box, part, func(whole, part []byte) { copy(part, whole) })
		return part, nil
	}
	rows := make([]int, box[0].Hi-box[0].Lo)
	for i := range rows {
		rows[i] = box[0].Lo + i
	}
	data, err := layout.Reorder(t.Layout, t.Data, t.Shape[0], ir.Count(t.Shape[1:]), rows)
	part := &ir.Tensor{DType: t.DType, Shape: slices.Concat([]int{len(rows)}, t.Shape[1:]), Data: data, Layout: t.Layout}
	if _, blocks := layout.FormatOf(t.Layout); blocks || err != nil {
		return part, err
	}
	if part, err = part.Plain(); err != nil {
		return nil, err
	}
	return cut(part, slices.Concat(tile.Box{{Hi: len(rows)}}, box[1:]))
}

// eachRun pairs the runs of bytes that a box takes in whole with those of part,
// which has the box's shape.
func eachRun(whole *ir.Tensor, box tile.Box, part *ir.Tensor, visit func(whole, part []byte)) {
	strides, size := ir.Strides(whole.Shape), whole.DType.Size()
	// The axes after this one are taken whole, so they are part of a run.
	inner := len(box) - 1
	for inner > 0 && box[inner].Hi-box[inner].Lo == whole.Shape[inner] {
		inner--
	}
	if inner < 0 {
		visit(whole.Data, part.Data)
		return
	}
	run, next := (box[inner].Hi-box[inner].Lo)*strides[inner]*size, 0
	var walk func(axis, at int)
	walk = func(axis, at int) {
		if axis == inner {
			visit(whole.Data[(at+box[axis].Lo*strides[axis])*size:][:run], part.Data[next:][:run])
			next += run
			return
		}
		for i := box[axis].Lo; i < box[axis].Hi; i++ {
			walk(axis+1, at+i*strides[axis])
		}
	}
	walk(0, 0)
}

// quantOf returns the encoding of a box of a tensor. No box cuts a block.
func quantOf(q *ir.Quant, box tile.Box) (_ *ir.Quant, err error) {
	if q == nil || q.Scale.Type.Rank() == 0 {
		return q, nil
	}
	blocksAlong := func(axis int) tile.Box {
		b := slices.Clone(box)
		b[axis].Hi = (b[axis].Hi + q.Block - 1) / q.Block
		return b
	}
	part, scales := *q, tile.Box{box[q.Axis]}
	if q.Steps != nil {
		if part.Steps, err = cutConstant(q.Steps, blocksAlong(1)); err != nil {
			return nil, err
		}
	} else if q.Block > 0 {
		scales = blocksAlong(q.Axis)
	}
	if part.Scale, err = cutConstant(q.Scale, scales); err == nil && q.Zero != nil {
		part.Zero, err = cutConstant(q.Zero, scales)
	}
	return &part, err
}

func cutConstant(c *ir.Constant, box tile.Box) (*ir.Constant, error) {
	t, err := c.Load()
	if err == nil {
		t, err = cut(t, box)
	}
	if err != nil {
		return nil, err
	}
	return ir.NewConstant(t), nil
}

package ir

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Quant maps stored integers to real numbers: real = (stored - zero) * scale.
//
//   - Per tensor: Scale has rank 0.
//   - Per channel: Scale has rank 1, and runs along Axis.
//   - Per block, as in ONNX: Block is set, and Scale has the value's shape with Axis
//     divided by Block, rounded up.
//   - LPBQ: per channel along axis 0 of a matrix, and each Block of a row is further
//     multiplied by its entry in Steps.
//
// A Quant is never changed once a type holds it.
type Quant struct {
	Scale *Constant // F32
	Zero  *Constant // I32, of Scale's shape; nil means 0
	Steps *Constant // U8 in 1..16, of shape [rows, columns/Block]
	Axis  int
	Block int
}

// PerTensor returns the encoding with one scale and one zero point.
func PerTensor(scale float32, zero int32) *Quant {
	return &Quant{Scale: NewConstant(Scalar(scale)), Zero: NewConstant(Scalar(zero))}
}

// Scalar returns the parameters of a per-tensor encoding; ok is false for any other.
func (q *Quant) Scalar() (scale float32, zero int32, ok bool) {
	if q == nil || q.Scale.Type.Rank() != 0 {
		return 0, 0, false
	}
	p, err := q.load()
	if err != nil {
		return 0, 0, false
	}
	if p.zeros != nil {
		zero = p.zeros[0]
	}
	return p.scales[0], zero, true
}

// Equal compares per-tensor encodings by value, and others by the identity of their
// constants, which it does not load. Either may be nil.
func (q *Quant) Equal(r *Quant) bool {
	if q == nil || r == nil {
		return q == r
	}
	if scale, zero, ok := q.Scalar(); ok {
		otherScale, otherZero, ok := r.Scalar()
		return ok && scale == otherScale && zero == otherZero
	}
	return *q == *r
}

func (q *Quant) String() string {
	if scale, zero, ok := q.Scalar(); ok {
		return fmt.Sprintf("{scale=%v zero=%d}", scale, zero)
	}
	if q.Block > 0 {
		return fmt.Sprintf("{axis=%d block=%d}", q.Axis, q.Block)
	}
	return fmt.Sprintf("{axis=%d}", q.Axis)
}

func (q *Quant) check(t Type) error {
	if !t.DType.IsInteger() || q.Scale == nil || q.Block < 0 {
		return errors.New("a quantized type needs integer elements and a scale")
	}
	var scaleShape Shape
	if q.Scale.Type.Rank() != 0 || q.Block > 0 {
		if q.Axis < 0 || !t.Dim(q.Axis).Known() {
			return fmt.Errorf("quantization axis %d is not a fixed axis of %v", q.Axis, t.Shape)
		}
		scaleShape = Shape{t.Shape[q.Axis]}
	}
	blocks := func(d Dim) Dim { return Fixed((d.Size + q.Block - 1) / q.Block) }
	switch {
	case q.Steps != nil:
		if t.Rank() != 2 || q.Axis != 0 || q.Block == 0 ||
			!q.Steps.Type.Equal(Type{DType: U8, Shape: Shape{t.Shape[0], blocks(t.Shape[1])}}) {
			return fmt.Errorf("block steps %v do not fit %v in blocks of %d", q.Steps.Type, t.Shape, q.Block)
		}
	case q.Block > 0:
		scaleShape = slices.Clone(t.Shape)
		scaleShape[q.Axis] = blocks(t.Shape[q.Axis])
	}
	if want := (Type{DType: F32, Shape: scaleShape}); !q.Scale.Type.Equal(want) {
		return fmt.Errorf("the scale of %v is %v, want %v", t.Shape, q.Scale.Type, want)
	}
	if want := (Type{DType: I32, Shape: scaleShape}); q.Zero != nil && !q.Zero.Type.Equal(want) {
		return fmt.Errorf("the zero point of %v is %v, want %v", t.Shape, q.Zero.Type, want)
	}
	return nil
}

// encoding is a Quant with its constants loaded.
type encoding struct {
	*Quant
	scales []float32
	zeros  []int32
	steps  []uint8
}

func (q *Quant) load() (e encoding, err error) {
	e.Quant = q
	if e.scales, err = loadAs[float32](q.Scale); err != nil {
		return e, err
	}
	if e.zeros, err = loadAs[int32](q.Zero); err != nil {
		return e, err
	}
	e.steps, err = loadAs[uint8](q.Steps)
	return e, err
}

func loadAs[T Element](c *Constant) ([]T, error) {
	if c == nil {
		return nil, nil
	}
	t, err := c.Load()
	if err != nil {
		return nil, err
	}
	return View[T](t), nil
}

// parameters returns the function from an element's flat index to its scale and zero point.
func (e encoding) parameters(shape []int) func(i int) (scale, zero float32) {
	index := func(int) int { return 0 }
	if e.Scale.Type.Rank() > 0 {
		block := e.Block
		if e.steps != nil {
			block = 0
		}
		index = ScaleIndex(shape, e.Axis, block)
	}
	step := ScaleIndex(shape, len(shape)-1, e.Block)
	return func(i int) (scale, zero float32) {
		at := index(i)
		scale = e.scales[at]
		if e.steps != nil {
			scale *= float32(e.steps[step(i)])
		}
		if e.zeros != nil {
			zero = float32(e.zeros[at])
		}
		return scale, zero
	}
}

// ScaleIndex returns the function from an element's flat index to that of its scale, for
// scales that run along axis: one a channel if block is 0, else one a block.
func ScaleIndex(shape []int, axis, block int) func(i int) int {
	if len(shape) == 0 {
		return func(int) int { return 0 }
	}
	length, inner := shape[axis], Count(shape[axis+1:])
	if block == 0 {
		return func(i int) int { return i / inner % length }
	}
	blocks := (length + block - 1) / block
	return func(i int) int {
		return (i/inner/length*blocks+i/inner%length/block)*inner + i%inner
	}
}

// Quantize returns t's numbers as integers of type d under q: rounded half to even, and
// saturated. NaN becomes the zero point.
func Quantize(t *Tensor, d DType, q *Quant) (*Tensor, error) {
	e, err := q.load()
	if err != nil {
		return nil, err
	}
	at := e.parameters(t.Shape)
	lo, hi := d.Range()
	numbers := t.Floats()
	for i, x := range numbers {
		scale, zero := at(i)
		steps := math.RoundToEven(float64(float32(x) / scale))
		if math.IsNaN(steps) {
			steps = 0
		}
		numbers[i] = min(max(steps+float64(zero), lo), hi)
	}
	out := FromFloats(d, numbers, t.Shape...)
	out.Quant = q
	return out, nil
}

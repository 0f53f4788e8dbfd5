package text

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

// standInScale is the scale of every channel or block, whose own the text does not carry.
const standInScale = 1.0 / 128

func (s *scanner) valueType() (t ir.Type) {
	s.fail(t.DType.UnmarshalText([]byte(s.next())))
	s.expect("[")
	if t.Sequence = s.accept("seq"); t.Sequence || s.accept("*") {
		t.Unranked = true
		s.expect("]")
	} else {
		s.list("]", func() { t.Shape = append(t.Shape, s.dim()) })
	}
	// Braces after an operand hold its node's attributes, but an operand ends in numbers.
	if s.accept("{") {
		t.Quant = s.quant(t)
	}
	if s.accept("@") {
		t.Layout = layout.Name(s.next())
	}
	s.fail(t.Check())
	return t
}

func (s *scanner) dim() ir.Dim {
	if s.accept("?") {
		return ir.Unknown
	}
	if n, err := strconv.Atoi(s.peek()); err == nil && n >= 0 {
		return ir.Fixed(s.integer())
	}
	d := ir.Named(s.name(), 0)
	if s.accept("<=") {
		d.Max = max(s.integer(), 0)
	}
	return d
}

func (s *scanner) quant(of ir.Type) *ir.Quant {
	fields := map[string]float64{}
	s.pairs(func(name, value string) {
		x, err := strconv.ParseFloat(value, 64)
		if fields[name] = x; !slices.Contains([]string{"scale", "zero", "axis", "block"}, name) {
			err = fmt.Errorf("a quantized type has no %q", name)
		}
		s.fail(err)
	})
	if scale, ok := fields["scale"]; ok {
		return ir.PerTensor(float32(scale), int32(fields["zero"]))
	}
	q := &ir.Quant{Axis: int(fields["axis"]), Block: int(fields["block"])}
	sizes := []int{of.Dim(q.Axis).Size}
	if q.Block > 0 && q.Axis >= 0 && q.Axis < of.Rank() {
		sizes, _ = of.Sizes()
		sizes[q.Axis] = (sizes[q.Axis] + q.Block - 1) / q.Block
	}
	q.Scale = ir.Derive(ir.TypeOf(ir.F32, sizes...), func([]*ir.Tensor) (*ir.Tensor, error) {
		return ir.FromSlice(slices.Repeat([]float32{standInScale}, ir.Count(sizes))), nil
	})
	return q
}

// literal reads a constant that is written in place.
func (s *scanner) literal() *ir.Value {
	t := s.valueType()
	s.expect("(")
	var floats []float64
	var ints []int64
	s.list(")", func() {
		if t.DType.IsFloat() {
			floats = append(floats, s.float())
		} else {
			ints = append(ints, int64(s.integer()))
		}
	})
	sizes, static := t.Sizes()
	if !static || t.Layout != "" || len(floats)+len(ints) != t.Elements() {
		s.fail(fmt.Errorf("%d numbers do not make a constant of type %v", len(floats)+len(ints), t))
	}
	if s.err != nil {
		return nil
	}
	tensor := ir.NewTensor(t.DType, sizes...)
	if tensor.Quant = t.Quant; t.DType.IsFloat() {
		tensor.SetFloats(floats)
	} else {
		tensor.SetInts(ints)
	}
	return ir.Const(tensor)
}

// standIn returns a constant of arbitrary numbers that depend on name: floats in (-1, 1), or
// small integers.
func standIn(name string, t ir.Type) *ir.Constant {
	return ir.LazyConstant(t, func() ([]byte, error) {
		seed := fnv.New64a()
		_, _ = seed.Write([]byte(name))
		random := rand.New(rand.NewPCG(seed.Sum64(), 0))
		lo, hi := -1.0, 1.0
		if !t.DType.IsFloat() {
			lo, hi = t.DType.Range()
			lo, hi = max(lo, -127), min(hi, 255)
		}
		sizes, _ := t.Sizes()
		numbers := make([]float64, t.Elements())
		for i := range numbers {
			numbers[i] = lo + random.Float64()*(hi-lo)
		}
		if t.Layout == "" {
			return ir.FromFloats(t.DType, numbers, sizes...).Data, nil
		}
		plain, columns := ir.View[float32](ir.FromFloats(ir.F32, numbers, sizes...)), ir.Count(sizes[1:])
		return layout.Pack(t.Layout, sizes[0], columns, func(r int, dst []float32) { copy(dst, plain[r*columns:][:columns]) })
	})
}

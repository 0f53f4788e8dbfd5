package cpu

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

func init() { lastResorts = append(lastResorts, bindWidened) }

// widening is what all widened nodes share.
type widening struct {
	constants map[*ir.Constant]*ir.Value
	rooms     [][]float32
}

// narrow reports whether v holds real numbers in fewer bits than F32. A weight in panels does not count,
// since the kernels on F32 read it as it is.
func narrow(v *ir.Value) bool {
	return v != nil && !v.Sequence && v.Layout == "" && (v.Quant != nil || v.DType == ir.F16 || v.DType == ir.BF16)
}

// bindWidened runs a node on quantized or 16-bit floats by the kernel of its twin on F32: it decodes
// the operands before, and encodes the results after.
func bindWidened(b *Backend, n *ir.Node) (Kernel, error) {
	values, shared := slices.Concat(n.Out, n.In), sharedState[widening](b)
	if !slices.ContainsFunc(values, narrow) || op.Has(n.Op, op.Converts) {
		return nil, nil
	}
	twins, w := slices.Clone(values), widened{backend: b, shared: shared, results: len(n.Out)}
	for i, v := range values {
		c, ok := codec{}, true
		switch {
		case !narrow(v):
		case v.IsConst():
			twins[i] = shared.constant(v)
		default:
			c, ok = codecOf(v.Type)
			twins[i] = &ir.Value{Type: v.WithDType(ir.F32), Name: v.Name}
		}
		if !ok {
			return nil, nil
		}
		w.codecs = append(w.codecs, c)
	}
	inner, err := b.Kernel(&ir.Node{Op: n.Op, Out: twins[:len(n.Out)], In: twins[len(n.Out):], Sources: n.Sources})
	if inner == nil || err != nil {
		return nil, err
	}
	return w.wrap(inner, values, twins)
}

func (w *widening) constant(v *ir.Value) *ir.Value {
	if w.constants == nil {
		w.constants = map[*ir.Constant]*ir.Value{}
	}
	if w.constants[v.Const] == nil {
		w.constants[v.Const] = ir.ConstValue(v.Name, ir.Derive(v.WithDType(ir.F32), func(in []*ir.Tensor) (*ir.Tensor, error) {
			return asFloats(in[0])
		}, v.Const))
	}
	return w.constants[v.Const]
}

// asFloats returns the real numbers of any tensor as F32.
func asFloats(t *ir.Tensor) (*ir.Tensor, error) {
	t, err := t.Plain()
	if err != nil || t.DType == ir.F32 {
		return t, err
	}
	return ir.FromFloats(ir.F32, t.Floats(), t.Shape...), nil
}

// widened is one such node. Its lists have the results, then the operands.
type widened struct {
	backend *Backend
	shared  *widening
	results int
	codecs  []codec
}

func (w widened) wrap(inner Kernel, values, twins []*ir.Value) (_ Kernel, err error) {
	c, stored, wide := w.backend.jobRunner(), make([]*ir.Tensor, len(values)), make([]*ir.Tensor, len(values))
	steps := make([]func(t *task, first, end int), len(values))
	for i, codec := range w.codecs {
		if codec.encoded {
			wide[i], steps[i] = &ir.Tensor{DType: ir.F32}, w.step(i, stored, wide)
		} else if twins[i] != values[i] {
			if wide[i], err = w.backend.Load(twins[i].Const); err != nil {
				return nil, err
			}
		}
	}
	w.shared.rooms = append(w.shared.rooms, make([][]float32, max(len(values)-len(w.shared.rooms), 0))...)
	convert := func(first, end int) {
		for i := first; i < end; i++ {
			if steps[i] != nil {
				w.backend.runJobs(c, []job{{wide[i].Len(), 1, steps[i]}}, nil, nil)
			}
		}
	}
	return func(out, in []*ir.Tensor) error {
		copy(stored[copy(stored, out):], in)
		for i, t := range stored {
			if steps[i] != nil {
				wide[i].Shape, wide[i].Data = t.Shape, vec.As[byte](vec.Scratch(&w.shared.rooms[i], t.Len()))
			} else if twins[i] == values[i] {
				wide[i] = t
			}
		}
		convert(w.results, len(values))
		if err := inner(wide[:w.results], wide[w.results:]); err != nil {
			return err
		}
		convert(0, w.results)
		return nil
	}, nil
}

// step returns the work that encodes result i or decodes operand i.
func (w widened) step(i int, stored, wide []*ir.Tensor) func(t *task, first, end int) {
	if i < w.results {
		return func(t *task, first, end int) { w.codecs[i].write(t, stored[i], first, floatsOf(wide[i])[first:end]) }
	}
	return func(t *task, first, end int) { recode(t, codec{}, w.codecs[i], wide[i], stored[i], first, end) }
}

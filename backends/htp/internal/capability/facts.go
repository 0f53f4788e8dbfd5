package capability

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
)

// fact is something that a rule can ask of a node. The empty list means no, or absent.
type fact func(s *subject) []string

func yes(holds bool) []string {
	if holds {
		return []string{"yes"}
	}
	return nil
}

func words[T int | float32 | float64](numbers ...T) []string {
	out := make([]string, len(numbers))
	for i, x := range numbers {
		out[i] = strconv.FormatFloat(float64(x), 'f', -1, 64)
	}
	return out
}

var nodeFacts = map[string]fact{
	"op":         func(s *subject) []string { return []string{s.Op} },
	"opset":      func(s *subject) []string { return words(s.Opset) },
	"type":       func(s *subject) []string { return []string{string(s.class)} },
	"quantized":  func(s *subject) []string { return yes(s.class.quantized()) },
	"rank":       func(s *subject) []string { return words(s.rank()) },
	"operands":   func(s *subject) []string { return words(present(s.In)) },
	"results":    func(s *subject) []string { return words(present(s.Out)) },
	"arch":       func(s *subject) []string { return words(int(s.target.Arch)) },
	"fp16":       func(s *subject) []string { return yes(s.target.FP16) },
	"gain":       gains,
	"as_written": func(s *subject) []string { return yes(s.source != nil) },
}

func present(values []*ir.Value) (count int) {
	for _, v := range values {
		if v != nil {
			count++
		}
	}
	return count
}

var valueFacts = map[string]func(s *subject, v *ir.Value) []string{
	"name":      func(_ *subject, v *ir.Value) []string { return []string{v.Label()} },
	"type":      func(_ *subject, v *ir.Value) []string { return []string{string(classOf(v))} },
	"dtype":     func(_ *subject, v *ir.Value) []string { return []string{v.DType.String()} },
	"rank":      func(_ *subject, v *ir.Value) []string { return words(v.Rank()) },
	"size":      func(_ *subject, v *ir.Value) []string { return words(v.Elements()) },
	"const":     func(_ *subject, v *ir.Value) []string { return yes(v.IsConst()) },
	"first_dim": func(_ *subject, v *ir.Value) []string { return words(v.Dim(0).Size) },
	"last_dim":  func(_ *subject, v *ir.Value) []string { return words(v.Dim(-1).Size) },
	"height":    func(_ *subject, v *ir.Value) []string { return words(v.Dim(-3).Size) },
	"width":     func(_ *subject, v *ir.Value) []string { return words(v.Dim(-2).Size) },
	"values":    constantValues,
	"encoding":  encodingKind,
	"symmetric": symmetric,
	"blocks":    blockLayout,
	"wide":      wide,
	"signed":    func(s *subject, v *ir.Value) []string { return yes(mayBeNegative(v, 8)) },
	"outer":     func(s *subject, v *ir.Value) []string { return yes(s.source == nil || s.source.isOuter(v)) },
	"cast_from": castFrom,
	"computed":  computed,
	"rounded":   roundedAsWritten,
	"dequantized": func(s *subject, v *ir.Value) []string {
		if s.source != nil {
			return yes(s.source.madeBy(v, "DequantizeLinear") != nil)
		}
		_, converted := ir.DefinedBy[op.Convert](v)
		_, explicit := ir.DefinedBy[op.DequantizeLinear](v)
		return yes(explicit || (converted && v.Quant == nil && v.Def.In[0].Quant != nil))
	},
	"axis":      whenQuantized(func(v *ir.Value) []string { return words(v.Quant.Axis) }),
	"low":       whenQuantized(func(v *ir.Value) []string { return encodedBound(v, 0) }),
	"high":      whenQuantized(func(v *ir.Value) []string { return encodedBound(v, 1) }),
	"span":      whenQuantized(encodedSpan),
	"made_by":   madeBy,
	"scaled_by": scaledBy,
	"clipped":   clipped,
}

var valueFactName = regexp.MustCompile(`^(in|out|any|ins)(\d?)(?:\.(\w+))?$`)

// factNamed resolves a fact's name: one of a node, "attr.NAME", or one of its values, as in
// "in1.rank", "out0.type", "ins.const" (any operand) or "any.size" (any operand or result).
func factNamed(name string) (fact, error) {
	if f := nodeFacts[name]; f != nil {
		return f, nil
	}
	if f := opFacts[name]; f != nil {
		return func(s *subject) []string { return yes(f(s)) }, nil
	}
	if attribute, is := strings.CutPrefix(name, "attr."); is {
		return func(s *subject) []string {
			a := s.Attrs[attribute]
			return slices.Concat(words(a.Ints...), words(a.Floats...), a.Strings)
		}, nil
	}
	match := valueFactName.FindStringSubmatch(name)
	if match == nil || valueFacts[cmp.Or(match[3], "name")] == nil {
		return nil, fmt.Errorf("unknown fact %q; the header of the built-in table lists the facts", name)
	}
	index, noIndex := strconv.Atoi(match[2])
	ask := valueFacts[cmp.Or(match[3], "name")]
	return func(s *subject) (all []string) {
		for side, list := range [][]*ir.Value{s.In, s.Out} {
			if match[1] != "any" && (match[1] == "out") != (side == 1) {
				continue
			}
			for i, v := range list {
				if v != nil && (noIndex != nil || i == index) {
					all = append(all, ask(s, v)...)
				}
			}
		}
		return all
	}, nil
}

// listedValues bounds the constants whose elements a rule can ask for.
const listedValues = 64

func constantValues(_ *subject, v *ir.Value) []string {
	if !v.IsConst() || v.Elements() > listedValues {
		return nil
	}
	values, _ := v.Floats()
	return words(values...)
}

func whenQuantized(ask func(v *ir.Value) []string) func(*subject, *ir.Value) []string {
	return func(_ *subject, v *ir.Value) []string {
		if v.Quant == nil {
			return nil
		}
		return ask(v)
	}
}

func encodingKind(_ *subject, v *ir.Value) []string {
	switch q := v.Quant; {
	case q == nil:
		return nil
	case q.Steps != nil:
		return []string{"lpbq"}
	case q.Block > 0:
		return []string{"block"}
	case q.Scale.Type.Elements() > 1:
		return []string{"channel"}
	}
	return []string{"tensor"}
}

// encodedBound gives the least (0) or the greatest (1) number of a per-tensor encoding.
func encodedBound(v *ir.Value, which int) []string {
	scale, zero, ok := v.Quant.Scalar()
	if !ok {
		return nil
	}
	least, most := v.DType.Range()
	return words(float32([]float64{least, most}[which]-float64(zero)) * scale)
}

func encodedSpan(v *ir.Value) []string {
	scale, _, ok := v.Quant.Scalar()
	if !ok {
		return nil
	}
	least, most := v.DType.Range()
	return words(float32(most-least) * scale)
}

func symmetric(_ *subject, v *ir.Value) []string {
	if v.Quant == nil {
		return nil
	}
	least, most := v.DType.Range()
	zeros := []int64{0}
	if v.Quant.Zero != nil {
		t, err := v.Quant.Zero.Load()
		if err != nil {
			return nil
		}
		zeros = t.Ints()
	}
	return yes(!slices.ContainsFunc(zeros, func(z int64) bool { return float64(z) != math.Ceil((least+most)/2) }))
}

func blockLayout(_ *subject, v *ir.Value) []string {
	if _, blocked := layout.FormatOf(v.Layout); blocked {
		return []string{string(v.Layout)}
	}
	return nil
}

// wide holds for an integer constant that does not fit the HTP's 32 bits.
func wide(_ *subject, v *ir.Value) []string {
	if v.DType != ir.I64 || !v.IsConst() {
		return nil
	}
	t, err := v.Const.Load()
	return yes(err == nil && slices.ContainsFunc(t.Ints(), func(x int64) bool { return x != int64(int32(x)) }))
}

// mayBeNegative looks back through at most depth nodes for proof that v holds no negative number.
func mayBeNegative(v *ir.Value, depth int) bool {
	if v.DType.IsUnsigned() || v.DType == ir.Bool {
		return v.Quant != nil
	}
	if v.IsConst() {
		if !v.DType.IsInteger() || v.Quant != nil {
			values, small := v.Floats()
			return !small || slices.ContainsFunc(values, func(x float64) bool { return x < 0 })
		}
		t, err := v.Const.Load()
		return err == nil && slices.ContainsFunc(t.Ints(), func(x int64) bool { return x < 0 })
	}
	if v.Def == nil || depth == 0 {
		return v.Name != model.InputLogitRows // which the runtime fills
	}
	operand := func(i int) bool { return mayBeNegative(v.Def.In[i], depth-1) }
	switch o := v.Def.Op.(type) {
	case op.ArgMax, op.NonZero:
		return false
	case op.TopK:
		return v == v.Def.Out[0]
	case op.Unary:
		low, _ := o.Varies()
		return o != op.Abs && (!op.Has(o, op.Clamps) || low < 0)
	case op.Binary:
		return (o != op.Add && o != op.Mul && o != op.Div) || operand(0) || operand(1)
	case op.Cast:
		return operand(0)
	}
	return !op.Has(v.Def.Op, op.Rearranges) || operand(0)
}

// computed holds for a core value that is neither a constant nor an input in another type or shape.
func computed(_ *subject, v *ir.Value) []string {
	for v.Def != nil {
		if _, cast := v.Def.Op.(op.Cast); !cast && !op.KeepsBytes(v.Def.Op) {
			return yes(true)
		}
		v = v.Def.In[0]
	}
	return nil
}

// castFrom gives the type of what a Cast made v from.
func castFrom(s *subject, v *ir.Value) []string {
	if s.source != nil {
		if maker := s.source.maker[v]; maker != nil && maker.Op == "Cast" {
			return []string{string(classOf(maker.In[0]))}
		}
		return nil
	}
	if _, cast := ir.DefinedBy[op.Cast](v); !cast {
		return nil
	}
	return []string{string(classOf(v.Def.In[0]))}
}

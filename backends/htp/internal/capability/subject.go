package capability

import (
	"cmp"
	"slices"
	"strings"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/target"
)

// class is a kind of data as the table names it: "float" for fp32 and fp16, which the HTP both
// computes in fp16; "q" and an element type for quantized data; else the element type.
type class string

const float class = "float"

func classOf(v *ir.Value) class {
	switch {
	case v.Quant != nil:
		return class("q" + v.DType.String())
	case v.DType == ir.F32 || v.DType == ir.F16:
		return float
	}
	return class(v.DType.String())
}

func (c class) quantized() bool { return strings.HasPrefix(string(c), "q") }

func (c class) describe() string {
	if c.quantized() {
		return "quantized " + string(c[1:])
	}
	return string(c)
}

// subject is a node that is being checked.
type subject struct {
	*ir.ONNXNode
	source  *sourceGraph // nil for the export of a core node
	core    *ir.Node     // the node that it exports, if any
	written *ir.ONNXNode // the file's node, if this is the QDQ unit around it
	target  *target.Target
	row     *row
	class   class // in which the HTP would compute it
}

func (s *subject) operand(i int) *ir.Value {
	if i >= len(s.In) {
		return nil
	}
	return s.In[i]
}

// values lists the operands and results that are present.
func (s *subject) values() []*ir.Value {
	return slices.DeleteFunc(slices.Concat(s.In, s.Out), func(v *ir.Value) bool { return v == nil })
}

func (s *subject) rank() int {
	highest := 0
	for _, v := range s.values() {
		highest = max(highest, v.Rank())
	}
	return highest
}

// data is the operand whose type is the node's.
func (s *subject) data() *ir.Value {
	if v := s.operand(s.row.TypeFrom); v != nil {
		return v
	}
	return s.values()[0]
}

// result is the first result that is used, or else the data.
func (s *subject) result() *ir.Value { return cmp.Or(cmp.Or(s.Out...), s.data()) }

func (s *subject) classify() {
	s.class = classOf(s.data())
	switch {
	case s.Op == export.Convert && !s.class.quantized():
		s.class = classOf(s.result())
	case s.Op != export.Convert && s.class.quantized() && !s.formsUnit():
		s.class = float
	}
}

// formsUnit reports whether the provider groups the node with the DequantizeLinear and
// QuantizeLinear nodes around it. If not, it offers the node in floating point.
func (s *subject) formsUnit() bool {
	if s.row.Unit == noUnit {
		return false
	}
	data := s.data()
	for i, v := range slices.Concat(s.In, s.Out) {
		result := i >= len(s.In)
		switch {
		case v == nil || !v.Plain().DType.IsFloat() || (!result && slices.Contains(s.row.Settings, i)):
		case v.Quant == nil:
			return false
		case !result && i > 0 && (s.row.Unit == weightedUnit || s.row.Unit == productUnit):
			if s.row.Unit == productUnit && i == 1 && data.DType == ir.I8 && v.DType != ir.I8 {
				return false
			}
		case v.DType != data.DType, s.row.Unit == sameEncodingUnit && !v.Quant.Equal(data.Quant):
			return false
		}
	}
	return true
}

// firstRule applies the first of the rules with the given effect whose conditions all hold.
func (s *subject) firstRule(rules []*rule, e effect) Verdict {
	for _, r := range rules {
		if r.effect() != e || slices.ContainsFunc(r.terms, func(t term) bool { return !t.holds(s) }) {
			continue
		}
		if r.Hazard != "" {
			return Verdict{Supported: true, Rule: r.ID, Hazard: s.fill(r.Hazard), Remedy: r.Remedy}
		}
		return Verdict{Rule: r.ID, Reason: s.fill(r.Refusal), Remedy: r.Remedy}
	}
	return accepted
}

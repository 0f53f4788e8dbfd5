package op

import (
	"errors"

	"github.com/seam/seam/ir"
)

func init() { register(WorkOther, 0, Unsupported{}) }

// Unsupported stands for a source node that cannot be executed, so that the rest of its
// model can still be checked and drawn.
type Unsupported struct {
	Op string // with its domain, if it has one
	// Reason is empty for a node whose only fault is that it follows another such node, and
	// needs types that the file does not give.
	Reason  string
	Results []Declared
}

// Declared is what a file says of a result. A negative size is unknown.
type Declared struct {
	DType    ir.DType
	Ranked   bool
	Sizes    []int
	Sequence bool
}

// Declare records a type, without the names of its dimensions.
func Declare(t ir.Type) Declared {
	sizes, _ := t.Sizes()
	return Declared{DType: t.DType, Ranked: !t.Unranked, Sizes: sizes, Sequence: t.Sequence}
}

func (d Declared) asType() ir.Type {
	if !d.Ranked {
		return ir.Type{DType: d.DType, Unranked: true, Sequence: d.Sequence}
	}
	return ir.TypeOf(d.DType, d.Sizes...)
}

// Name implements ir.Op.
func (Unsupported) Name() string { return "unsupported" }

// Opaque implements ir.Opaque.
func (Unsupported) Opaque() {}

// Infer implements ir.Op.
func (o Unsupported) Infer([]*ir.Value) ([]ir.Type, error) {
	types := make([]ir.Type, len(o.Results))
	for i, r := range o.Results {
		types[i] = r.asType()
	}
	return types, nil
}

// Eval implements ir.Op.
func (o Unsupported) Eval(_, _ []*ir.Tensor) error {
	return errors.New(o.Op + " cannot be executed: " + o.Reason)
}

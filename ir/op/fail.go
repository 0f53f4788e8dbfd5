package op

import (
	"errors"

	"github.com/seam/seam/ir"
)

func init() { register(WorkOther, 0, Fail{}) }

// Fail ends the run with an error. It stands for a branch that is invalid for the shapes that
// its model was given, and that does no harm unless it is taken.
type Fail struct {
	Reason string
	Result Declared
}

// Name implements ir.Op.
func (Fail) Name() string { return "fail" }

// Opaque implements ir.Opaque.
func (Fail) Opaque() {}

// Infer implements ir.Op.
func (o Fail) Infer([]*ir.Value) ([]ir.Type, error) { return one(o.Result.asType()), nil }

// Eval implements ir.Op.
func (o Fail) Eval(_, _ []*ir.Tensor) error { return errors.New(o.Reason) }

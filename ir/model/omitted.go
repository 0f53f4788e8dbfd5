package model

import (
	"errors"

	"github.com/seam/seam/ir"
)

// ErrDeviceOnly is the error of loading an omitted weight, and so of whatever needs one.
var ErrDeviceOnly = errors.New("the model was compiled with ‹device-only›, so only the NPU has its weights: " +
	"run it with ‹engine› qnn, or for anything else compile it without that option")

// Omitted returns a constant that has a type and no contents.
func Omitted(t ir.Type) *ir.Constant {
	return ir.LazyConstant(t, func() ([]byte, error) { return nil, ErrDeviceOnly })
}

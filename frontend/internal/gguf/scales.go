package gguf

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir/layout"
)

// foldScales multiplies the scale that a file keeps beside a weight of NVFP4 or FP8, for the whole or for
// each expert, into the weight's own scales.
func foldScales(c *checkpoint.Checkpoint) error {
	roundsInputs := false
	for _, name := range slices.Sorted(maps.Keys(c.Tensors)) {
		module, isWeight := strings.CutSuffix(name, ".weight")
		weight, scale := c.Tensors[name], c.Tensors[module+".scale"]
		if !isWeight || weight.Format.Layout != layout.NVFP4 && weight.Format.Layout != layout.FP8 {
			continue
		}
		roundsInputs = roundsInputs || c.Tensors[module+".input_scale"] != nil
		delete(c.Tensors, module+".input_scale")
		delete(c.Tensors, module+".scale")
		scales := []float32{1}
		if scale != nil {
			var err error
			if scales, err = scale.Floats(); err != nil {
				return err
			}
		}
		if len(scales) != 1 && len(scales) != weight.Shape[0] {
			return fmt.Errorf("tensor %s has %d scales, which do not fit a weight of shape %v: convert the model again",
				scale.Name, len(scales), weight.Shape)
		}
		if scale != nil || weight.Format.Layout == layout.FP8 { // of which FromCodes refuses a NaN
			c.Tensors[name] = scaled(weight, scales)
		}
	}
	if roundsInputs {
		c.Notes.UnroundedActivations("input_scale")
	}
	return nil
}

func scaled(weight *checkpoint.Tensor, scales []float32) *checkpoint.Tensor {
	to, cols, rowsPerScale := layout.FP8, weight.Cols(), max(weight.Rows()/len(scales), 1)
	if weight.Format.Layout == layout.NVFP4 {
		to = layout.NVFP4F32
	}
	return checkpoint.FromCodes(weight.Name, weight.Shape, to, func(r int, row *layout.Row) error {
		data, err := weight.Read()
		if err != nil {
			return err
		}
		layout.SplitRow(weight.Format.Layout, data, cols, r, row)
		for g := range row.Scales {
			row.Scales[g] *= scales[r/rowsPerScale]
		}
		return nil
	})
}

package main

import (
	"maps"

	"github.com/spf13/cobra"

	"github.com/seam/seam"
	"github.com/seam/seam/internal/tools/feed"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// compileFor compiles a MODEL for the sizes of the given tensors and pictures, where --dim leaves
// them open.
func compileFor(cmd *cobra.Command, source string, o seam.Options, given []feed.Given) (*model.Model, error) {
	imported, err := seam.Import(cmd.Context(), source, o)
	if err != nil {
		return nil, err
	}
	dims, err := dimsGiven(imported, o, given)
	if err == nil && len(dims) > 0 {
		_ = imported.Close()
		maps.Copy(o.Dims, dims)
		return compileToRun(cmd, source, o)
	}
	if err != nil {
		_ = imported.Close()
		return nil, err
	}
	return buildToRun(cmd, imported, o)
}

// dimsGiven gives none for inputs that do not match the model's, which fitInputs reports.
func dimsGiven(imported *model.Model, o seam.Options, given []feed.Given) (map[string][]int, error) {
	assigned, unmatched := feed.Assign(imported.Entries[0].Graph.Inputs, given)
	if unmatched != nil || imported.Language != nil {
		return nil, nil
	}
	if err := o.Quantization.Inputs.Apply(imported); err != nil {
		return nil, err
	}
	return feed.Dims(imported, assigned)
}

func fitInputs(cmd *cobra.Command, m *model.Model, given []feed.Given) (*model.Entry, []*ir.Tensor, error) {
	assigned, err := feed.Assign(m.Entries[0].Graph.Inputs, given)
	if err != nil {
		return nil, nil, err
	}
	tensors, notes, err := feed.Fit(m, assigned)
	if err != nil {
		return nil, nil, err
	}
	for _, note := range notes {
		say(cmd, "note: %s", note)
	}
	entry, err := feed.Choose(m.Entries, tensors)
	return entry, tensors, err
}

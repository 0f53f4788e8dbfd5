package dataset

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/internal/tensorfile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize"
)

func (s *Set) addArrays(ctx context.Context, files []string, m *model.Model) error {
	// The latest file is kept, since it may hold many samples.
	var latest string
	var held []quantize.Sample
	read := func(file string) (err error) {
		if file != latest {
			if held, err = readArrays(file, m); err == nil {
				latest = file
			}
		}
		return err
	}
	for _, file := range files {
		if err := errors.Join(ctx.Err(), read(file)); err != nil {
			return err
		}
		for i := range held {
			s.samples = append(s.samples, func() (quantize.Sample, error) {
				if err := read(file); err != nil {
					return quantize.Sample{}, err
				}
				if i >= len(held) {
					return quantize.Sample{}, fmt.Errorf("%s changed while it was in use", file)
				}
				return held[i], nil
			})
		}
	}
	return nil
}

// readArrays returns a file's sample, or its samples if they are stacked along the first axis.
func readArrays(file string, m *model.Model) ([]quantize.Sample, error) {
	arrays, err := tensorfile.Read(file)
	if err != nil {
		return nil, err
	}
	inputs := m.Entries[0].Graph.Inputs
	tensors := make([]*ir.Tensor, len(inputs))
	for i, v := range inputs {
		if tensors[i], err = arrayFor(v, arrays, len(inputs) == 1); err != nil {
			return nil, fmt.Errorf("%s: input %q: %w", file, v.Name, err)
		}
	}
	for _, stacked := range []bool{false, true} {
		for entry, e := range m.Entries {
			parts := [][]*ir.Tensor{tensors}
			if stacked {
				parts = unstack(tensors, e.Graph.Inputs)
			}
			if len(parts) > 0 && e.Graph.CheckInputs(parts[0]) == nil {
				return checkedSamples(file, entry, inputs, parts)
			}
		}
	}
	return nil, fmt.Errorf("%s: %w: save it in that shape, or bind the model's dimensions to this one with --dim",
		file, m.Entries[0].Graph.CheckInputs(tensors))
}

func arrayFor(input *ir.Value, arrays []tensorfile.Named, alone bool) (*ir.Tensor, error) {
	var names []string
	for _, a := range arrays {
		// numpy.save gives no name, and numpy.savez gives this one to an array without its own.
		if a.Name == input.Name || (alone && len(arrays) == 1 && (a.Name == "" || a.Name == "arr_0")) {
			t, _, err := tensorfile.Fit(a.Tensor, input.DType)
			return t, err
		}
		names = append(names, fmt.Sprintf("%q", a.Name))
	}
	return nil, fmt.Errorf("it is missing; the file has [%s]: save each input under its name, as numpy.savez(file, name=array) does",
		strings.Join(names, ", "))
}

// unstack cuts the tensors along their first axes into samples for the inputs, or returns nil.
func unstack(tensors []*ir.Tensor, inputs []*ir.Value) (samples [][]*ir.Tensor) {
	for i, t := range tensors {
		var shape []int
		switch batch := inputs[i].Dim(0).Size; {
		case t.Len() == 0 || len(t.Shape) == 0:
			return nil
		case len(t.Shape) == inputs[i].Rank()+1:
			shape = t.Shape[1:]
		case batch > 0 && t.Shape[0]%batch == 0:
			shape = slices.Concat([]int{batch}, t.Shape[1:])
		default:
			return nil
		}
		count := t.Len() / ir.Count(shape)
		if i == 0 {
			samples = make([][]*ir.Tensor, count)
		}
		if count != len(samples) {
			return nil
		}
		for s := range samples {
			size := len(t.Data) / count
			samples[s] = append(samples[s], &ir.Tensor{DType: t.DType, Shape: shape, Data: t.Data[s*size:][:size]})
		}
	}
	return samples
}

func checkedSamples(file string, entry int, inputs []*ir.Value, parts [][]*ir.Tensor) (samples []quantize.Sample, err error) {
	for s, tensors := range parts {
		name := file
		if len(parts) > 1 {
			name = fmt.Sprintf("%s, sample %d", file, s)
		}
		for i, t := range tensors {
			if err := checkNumbers(t); err != nil {
				return nil, fmt.Errorf("%s: input %q: %w", name, inputs[i].Name, err)
			}
		}
		samples = append(samples, quantize.Sample{Name: name, Entry: entry, Inputs: tensors, Padding: paddingOf(inputs, tensors)})
	}
	return samples, nil
}

// checkNumbers allows minus infinity, of which additive masks are made.
func checkNumbers(t *ir.Tensor) error {
	if t.Len() == 0 && len(t.Shape) > 0 && t.Shape[0] == 0 {
		return errors.New("it has no samples: its first axis is empty")
	}
	if !t.DType.IsFloat() {
		return nil
	}
	for i, x := range t.Floats() {
		if math.IsNaN(x) || math.IsInf(x, 1) {
			return fmt.Errorf("element %d is %v: repair the sample, or leave it out", i, x)
		}
	}
	return nil
}

// paddingOf returns the positions at which the attention mask, if there is one, is 0.
func paddingOf(inputs []*ir.Value, tensors []*ir.Tensor) *quantize.Padding {
	for i, t := range tensors {
		if purposeOf(inputs[i]) != attentionMask || len(t.Shape) != 2 {
			continue
		}
		p := &quantize.Padding{Batch: t.Shape[0], Length: t.Shape[1]}
		for _, x := range t.Floats() {
			if p.Padded = append(p.Padded, x == 0); x != 0 && x != 1 {
				return nil
			}
		}
		if slices.Contains(p.Padded, true) && slices.Contains(p.Padded, false) {
			return p
		}
	}
	return nil
}

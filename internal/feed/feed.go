// Package feed matches the tensors that a user gives to the inputs of a model's entries.
package feed

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"os"
	"slices"
	"strings"

	"github.com/seam/seam/internal/dataset"
	"github.com/seam/seam/internal/tensorfile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// Given is a tensor from the command line.
type Given struct {
	Name   string // the input that the user or an .npz file named; may be empty
	Hint   string // the name in a .pb file, which need not be an input's
	Path   string
	Tensor *ir.Tensor // nil for a picture
}

// Read reads arguments of the form NAME=FILE or FILE.
func Read(arguments []string) (given []Given, err error) {
	for _, argument := range arguments {
		name, path := splitArgument(argument)
		tensors, err := tensorfile.Read(path)
		switch {
		case errors.Is(err, tensorfile.ErrUnknownFormat) && isPicture(path):
			given = append(given, Given{Name: name, Path: path})
		case errors.Is(err, tensorfile.ErrUnknownFormat):
			return nil, fmt.Errorf("%s is neither a tensor nor a picture: give .npy, .npz, an ONNX .pb, JPEG or PNG", path)
		case err != nil:
			return nil, err
		case len(tensors) == 1:
			given = append(given, Given{Name: name, Hint: tensors[0].Name, Path: path, Tensor: tensors[0].Tensor})
		case name != "":
			return nil, fmt.Errorf("%s holds %d arrays, not one for input %q: give it without a name", path, len(tensors), name)
		default:
			for _, t := range tensors {
				given = append(given, Given{Name: t.Name, Path: path, Tensor: t.Tensor})
			}
		}
	}
	return given, nil
}

// isPicture knows the formats that package dataset registers. A damaged picture counts.
func isPicture(path string) bool {
	data, err := os.ReadFile(path)
	if err == nil {
		_, _, err = image.DecodeConfig(bytes.NewReader(data))
	}
	return !errors.Is(err, image.ErrFormat)
}

// splitArgument allows = in both names and paths, by looking for the file.
func splitArgument(argument string) (name, path string) {
	for at := -1; ; {
		if _, err := os.Stat(argument[at+1:]); err == nil {
			return argument[:max(at, 0)], argument[at+1:]
		}
		next := strings.IndexByte(argument[at+1:], '=')
		if next < 0 {
			break
		}
		at += 1 + next
	}
	if name, path, named := strings.Cut(argument, "="); named {
		return name, path
	}
	return "", argument
}

// Assign returns what was given for each input, in their order. Tensors without a name take
// the inputs that are left, in order.
func Assign(inputs []*ir.Value, given []Given) ([]Given, error) {
	assigned := make([]Given, len(inputs))
	indexOf := func(name string) int {
		return slices.IndexFunc(inputs, func(v *ir.Value) bool { return v.Name == name })
	}
	var unnamed []Given
	for _, g := range given {
		if g.Name == "" && indexOf(g.Hint) >= 0 {
			g.Name = g.Hint
		}
		switch i := indexOf(g.Name); {
		case g.Name == "" && (g.Hint == "" || len(given) == len(inputs)):
			unnamed = append(unnamed, g)
		case i < 0:
			return nil, fmt.Errorf("the model has no input %q (from %s); it takes %s", cmp.Or(g.Name, g.Hint), g.Path, describe(inputs))
		case assigned[i].Path != "":
			return nil, fmt.Errorf("input %q is given twice, by %s and by %s", g.Name, assigned[i].Path, g.Path)
		default:
			assigned[i] = g
		}
	}
	var missing []*ir.Value
	for i, v := range inputs {
		if assigned[i].Path != "" {
			continue
		}
		if len(unnamed) == 0 {
			missing = append(missing, v)
			continue
		}
		assigned[i], unnamed = unnamed[0], unnamed[1:]
	}
	switch {
	case len(missing) > 0:
		return nil, fmt.Errorf("no tensor was given for %s: add --input NAME=FILE.npy for each", describe(missing))
	case len(unnamed) > 0:
		return nil, fmt.Errorf("%s is one input too many; the model takes %s", unnamed[0].Path, describe(inputs))
	}
	return assigned, nil
}

func describe(inputs []*ir.Value) string {
	words := make([]string, len(inputs))
	for i, v := range inputs {
		words[i] = fmt.Sprintf("%q %v", v.Name, v.Type)
	}
	if len(words) == 0 {
		return "none"
	}
	return strings.Join(words, ", ")
}

// Fit makes a tensor of each input's element type from what is assigned to it. A picture is
// prepared for m's first entry. The notes say what was converted or assumed.
func Fit(m *model.Model, assigned []Given) (tensors []*ir.Tensor, notes []string, err error) {
	for i, input := range m.Entries[0].Graph.Inputs {
		t, note, err := fit(m, input, assigned[i])
		if err != nil {
			return nil, nil, err
		}
		if tensors = append(tensors, t); note != "" {
			notes = append(notes, fmt.Sprintf("input %q: %s", input.Name, note))
		}
	}
	return tensors, notes, nil
}

func fit(m *model.Model, input *ir.Value, g Given) (t *ir.Tensor, note string, err error) {
	switch {
	case input.Sequence:
		return nil, "", fmt.Errorf("input %q is a sequence, which a file cannot give: start the model with SplitToSequence", input.Name)
	case g.Tensor == nil:
		return dataset.Pictures(m, input, []string{g.Path})
	}
	if t, note, err = tensorfile.Fit(g.Tensor, input.DType); err != nil {
		err = fmt.Errorf("input %q (from %s): %w", input.Name, g.Path, err)
	}
	return t, note, err
}

// Choose returns the first entry whose inputs the tensors fit.
func Choose(entries []*model.Entry, tensors []*ir.Tensor) (*model.Entry, error) {
	var misfits []string
	for _, e := range entries {
		err := e.Graph.CheckInputs(tensors)
		if err == nil {
			return e, nil
		}
		if len(entries) == 1 {
			return nil, fmt.Errorf("%w: give a tensor of that shape, or compile for this one with --dim", err)
		}
		misfits = append(misfits, fmt.Sprintf("\n  %s: %v", e.Name, err))
	}
	return nil, fmt.Errorf("the inputs fit no entry; add their sizes to --dim, and compile again:%s", strings.Join(misfits, ""))
}

// Dims returns the lengths that the tensors give to the inputs' named dimensions, leaving out
// any name to which they give two.
func Dims(inputs []*ir.Value, assigned []Given) map[string][]int {
	lengths := map[string][]int{}
	for i, g := range assigned {
		if g.Tensor == nil || len(g.Tensor.Shape) != inputs[i].Rank() {
			continue
		}
		for axis, d := range inputs[i].Shape {
			if size := g.Tensor.Shape[axis]; d.Name != "" && !slices.Contains(lengths[d.Name], size) {
				lengths[d.Name] = append(lengths[d.Name], size)
			}
		}
	}
	for name, sizes := range lengths {
		if len(sizes) > 1 {
			delete(lengths, name)
		}
	}
	return lengths
}

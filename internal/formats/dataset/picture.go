package dataset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/runtime/media/picture"
)

const meanRemedy = "give ‹mean› and ‹std›, for pixels of 0..1: ‹mean› 0.485,0.456,0.406 ‹std› 0.229,0.224,0.225 " +
	"for most ImageNet classifiers, or ‹mean› 0 ‹std› 1 to leave them as they are"

// Pictures makes one of a model's inputs, and the pixel mask that goes with it, from picture files.
type Pictures struct {
	model  *model.Model
	recipe picture.Recipe
	input  int
	mask   int // or -1
}

// PicturesFor checks that m's input of that index takes pictures, and that it is known how they
// are prepared. path names one of them, for messages.
func PicturesFor(m *model.Model, input int, path string) (p Pictures, err error) {
	inputs := m.Entries[0].Graph.Inputs
	p = Pictures{model: m, input: input, mask: slices.IndexFunc(inputs, IsPixelMask)}
	for _, e := range m.Entries {
		if v := e.Graph.Inputs[input]; !acceptsPictures(v) {
			return p, fmt.Errorf("%s is a picture, but input %q is %v, which is no batch of pictures: give it an array", path, v.Name, v.Type)
		}
	}
	if p.recipe, _, err = recipeOf(m); err != nil {
		return p, err
	}
	if err := checkKnown(p.recipe, p.frame(0)); err != nil {
		return p, fmt.Errorf("%s is a picture, but %w", path, err)
	}
	return p, nil
}

// checkKnown stops where a guess would change the result.
func checkKnown(r picture.Recipe, f frame) error {
	differ := func(list []float64) bool { return slices.Min(list) != slices.Max(list) }
	switch unknown := r.Mean == nil || r.Std == nil; {
	case r.Refusal != "" && unknown:
		return option.Errorf("the model's %s. Give arrays that you have prepared, or give ‹mean› and ‹std› to have pictures stretched and normalized", r.Refusal)
	case f.Bytes:
		return nil
	case r.Mean == nil && r.Std == nil:
		return errors.New("nothing says how this model's pixels are normalized: put its preprocessor_config.json beside the model, or " + meanRemedy)
	case r.Std == nil:
		return option.Errorf("nothing says by what this model's pixels are divided: give ‹std› beside ‹mean›, or ‹std› 1 for no division")
	case r.Mean == nil:
		return option.Errorf("nothing says what is taken from this model's pixels: give ‹mean› beside ‹std›, or ‹mean› 0 for nothing")
	case f.Channels == 1 && (differ(r.Mean) || differ(r.Std)):
		return option.Errorf("input %q has one channel, and the mean and the standard deviation are for three: give one number each with ‹mean› and ‹std›", f.input.Name)
	}
	return nil
}

func (p Pictures) frame(entry int) frame {
	f, _ := frameOf(p.model.Entries[entry].Graph.Inputs[p.input])
	f.Masked = p.mask >= 0
	return f
}

func (p Pictures) open(path string) (*picture.File, error) {
	file, err := picture.Open(path)
	return file, p.blame(path, err)
}

func (p Pictures) blame(path string, err error) error {
	if err != nil {
		return fmt.Errorf("%s, for input %q: %w", path, p.frame(0).input.Name, err)
	}
	return nil
}

// Fitting is the place of a picture in one of the model's entries.
type Fitting struct {
	Entry int
	// Notes say what the user would not expect.
	Notes []string

	pictures Pictures
	frame    frame
	misshape int
}

// Fit returns the ways in which a picture fits the model's entries, the best first.
func (p Pictures) Fit(path string) (all []Fitting, err error) {
	file, err := p.open(path)
	if err != nil {
		return nil, err
	}
	natural := p.recipe.Size(file.Size)
	for entry := range p.model.Entries {
		f := Fitting{Entry: entry, pictures: p, frame: p.frame(entry).closedFor(natural)}
		if slices.Max(f.frame.Size[:]) > picture.MaxSide {
			return nil, p.blame(path, option.Errorf("it would be %v, and a side may have %d pixels: fix the input's size with ‹dim›", f.frame.Size, picture.MaxSide))
		}
		f.misshape, _ = f.frame.misfit(natural)
		f.Notes = p.notes(f.frame, file.Size)
		all = append(all, f)
	}
	slices.SortStableFunc(all, func(a, b Fitting) int { return compareMisfits(a.frame, b.frame, natural) })
	return all, nil
}

func (p Pictures) notes(f frame, size picture.Size) (notes []string) {
	if p.recipe.Refusal != "" {
		notes = append(notes, fmt.Sprintf("only the flags say how pictures are prepared, since the model's %s", p.recipe.Refusal))
	}
	if p.recipe.Distorts(f.Frame, size) {
		notes = append(notes, fmt.Sprintf("a picture of another shape is stretched to the input's %v; ‹crop› 1 keeps its shape, and cuts off the rest", f.Size))
	}
	return notes
}

// Shapes returns those of the picture's tensor and of the pixel mask's, if there is one.
func (f Fitting) Shapes() (pixels, mask []int) {
	if f.pictures.mask >= 0 {
		mask = f.frame.maskShape(f.maskInput())
	}
	return f.frame.shape(), mask
}

func (f Fitting) maskInput() *ir.Value {
	return f.pictures.model.Entries[f.Entry].Graph.Inputs[f.pictures.mask]
}

// Read prepares files as one batch. mask is nil if the model takes none.
func (f Fitting) Read(paths ...string) (pixels, mask *ir.Tensor, err error) {
	prepared := make([]picture.Pixels, len(paths))
	for i, path := range paths {
		file, err := f.pictures.open(path)
		if err != nil {
			return nil, nil, err
		}
		if prepared[i], err = f.pictures.recipe.Prepare(file, f.frame.Frame); err != nil {
			return nil, nil, f.pictures.blame(path, err)
		}
	}
	if f.pictures.mask >= 0 {
		mask = f.frame.mask(f.maskInput(), prepared)
	}
	return f.frame.tensor(prepared), mask, nil
}

func (s *Set) addPictures(ctx context.Context, files []string, m *model.Model) error {
	inputs := m.Entries[0].Graph.Inputs
	if others := slices.DeleteFunc(slices.Clone(inputs), IsPixelMask); len(others) != 1 {
		return fmt.Errorf("%s is a picture, but the model has %d inputs: give .npz files that hold them all", files[0], len(inputs))
	}
	p, err := PicturesFor(m, slices.IndexFunc(inputs, func(v *ir.Value) bool { return !IsPixelMask(v) }), files[0])
	if err != nil {
		return err
	}
	batches, err := s.batches(ctx, p, files)
	if err != nil {
		return err
	}
	var idle []string
	for entry, e := range m.Entries {
		if !slices.ContainsFunc(batches, func(b *pictureBatch) bool { return b.Entry == entry }) {
			idle = append(idle, e.Name)
		}
	}
	if idle != nil {
		s.note("data-entries", "no picture is run in these entries, since others suit them better: %s", Quoted(idle))
	}
	for _, b := range batches {
		s.samples = append(s.samples, b.sample)
	}
	_, err = s.samples[0]()
	return err
}

// batches gives each picture to an entry. Those that suit its shape equally well take turns.
func (s *Set) batches(ctx context.Context, p Pictures, files []string) (batches []*pictureBatch, _ error) {
	filling, turns := map[int]*pictureBatch{}, map[int]int{}
	for _, file := range files {
		fittings, err := p.Fit(file)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		best := fittings[0]
		fittings = slices.DeleteFunc(fittings, func(f Fitting) bool { return f.misshape > best.misshape })
		f := fittings[turns[best.Entry]%len(fittings)]
		if filling[f.Entry] == nil {
			filling[f.Entry] = &pictureBatch{Fitting: f}
			batches = append(batches, filling[f.Entry])
		}
		b := filling[f.Entry]
		if b.files = append(b.files, file); len(b.files) == f.frame.batch {
			delete(filling, f.Entry)
			turns[best.Entry]++
		}
		for _, text := range f.Notes {
			s.note("preprocessing", "%s", text)
		}
	}
	return batches, nil
}

type pictureBatch struct {
	Fitting
	files []string
}

func (b *pictureBatch) sample() (quantize.Sample, error) {
	pixels, mask, err := b.Read(b.files...)
	inputs := []*ir.Tensor{pixels}
	if mask != nil {
		inputs = slices.Insert(inputs, b.pictures.mask, mask)
	}
	return quantize.Sample{Name: b.files[0], Entry: b.Entry, Inputs: inputs}, err
}

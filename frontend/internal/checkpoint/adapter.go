package checkpoint

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/layout"
)

// Adapter is a LoRA adapter: changes to a checkpoint's tensors, by their names.
type Adapter struct {
	Updates      map[string]*Update
	Replacements map[string]*Tensor // tensors that were trained whole
}

// Update returns the update of a tensor, adding an empty one if there is none.
func (a *Adapter) Update(name string) *Update {
	if a.Updates[name] == nil {
		a.Updates[name] = &Update{}
	}
	return a.Updates[name]
}

// Update adds Scale times Up[rows, rank] times Down[rank, cols] to a weight. For stacked
// experts, both have a leading axis of experts.
type Update struct {
	Up, Down *Tensor
	Scale    float64
	// Magnitude, if present, is the length that each row is then scaled to (DoRA).
	Magnitude *Tensor
}

// Transposed returns a small matrix with its axes swapped, as float32.
func (t *Tensor) Transposed() *Tensor {
	rows, cols := t.Rows(), t.Cols()
	return &Tensor{Name: t.Name, Shape: []int{cols, rows}, Read: func() ([]byte, error) {
		values, err := t.Floats()
		swapped := make([]float32, len(values))
		for i, x := range values {
			swapped[i%cols*rows+i/cols] = x
		}
		return ir.FromSlice(swapped).Data, err
	}}
}

// Merge folds an adapter into the tensors, lazily.
func (c *Checkpoint) Merge(a *Adapter) error {
	if len(a.Updates) == 0 {
		return errors.New("it holds no LoRA matrices")
	}
	changes := func(name string) bool { return a.Updates[name] != nil || a.Replacements[name] != nil }
	if c.Tensors[Head] == nil && !c.Config.Encoder && (changes(Embedding) || changes(Head)) {
		c.Tensors[Head] = c.Tensors[Embedding] // the two no longer stay equal
	}
	maps.Copy(c.Tensors, a.Replacements)
	requantized := 0
	for _, name := range slices.Sorted(maps.Keys(a.Updates)) {
		base, update := c.Tensors[name], a.Updates[name]
		if err := update.fits(name, base); err != nil {
			return err
		}
		c.Tensors[name] = update.applyTo(base)
		if _, quantized := layout.FormatOf(base.Format.Layout); quantized {
			requantized++
		}
	}
	if requantized > 0 {
		c.Notes.Add("lora-requantized", "%d quantized weights that the adapter changes are stored at 8 bits, "+
			"so that rounding does not undo the change; ‹precision› w4 makes them smaller", requantized)
	}
	return nil
}

func (u *Update) fits(name string, base *Tensor) error {
	switch {
	case u.Up == nil || u.Down == nil:
		return fmt.Errorf("it has only one of the two LoRA matrices for %s", name)
	case base == nil:
		return fmt.Errorf("it changes %s, which the model does not have: give the model that it was trained on", name)
	}
	experts := max(u.Down.Rows()/u.Up.Cols(), 1)
	if u.Up.Rows() != base.Rows() || u.Down.Cols() != base.Cols() || u.Down.Rows() != experts*u.Up.Cols() ||
		base.Rows()%experts != 0 || (u.Magnitude != nil && ir.Count(u.Magnitude.Shape) != base.Rows()) {
		return fmt.Errorf("its matrices %v and %v do not fit %s, which is %v: give the model that it was trained on",
			u.Up.Shape, u.Down.Shape, base.Name, base.Shape)
	}
	return nil
}

// applyTo keeps float32 as it is, and stores all else as fp16 rows: bfloat16 would round much
// of an update away. A quantized weight goes on to 8-bit blocks.
func (u *Update) applyTo(base *Tensor) *Tensor {
	merged := &Tensor{Name: base.Name, Shape: base.Shape}
	if f, quantized := layout.FormatOf(base.Format.Layout); quantized {
		merged.Format = Format{Layout: f.Bytewise(), Repack: func(data []byte, rows, cols int) ([]byte, error) {
			return layout.Pack(f.Bytewise(), rows, cols, func(r int, dst []float32) {
				layout.UnpackRow(layout.F16, data, rows, cols, r, dst)
			})
		}}
	} else if base.Format.Layout != "" {
		merged.Format.Layout = layout.F16
	}
	merged.Read = func() ([]byte, error) {
		readRow, err := u.mergedRows(base)
		if err != nil {
			return nil, err
		}
		if merged.Format.Layout != "" {
			return layout.Pack(layout.F16, base.Rows(), base.Cols(), readRow)
		}
		values := make([]float32, base.Rows()*base.Cols())
		for r := range base.Rows() {
			readRow(r, values[r*base.Cols():][:base.Cols()])
		}
		return ir.FromSlice(values).Data, nil
	}
	return merged
}

func (u *Update) mergedRows(base *Tensor) (func(r int, dst []float32), error) {
	weight, err := base.Matrix().Load()
	if err != nil {
		return nil, err
	}
	readBase, err := weight.Rows()
	var up, down, magnitude []float32
	read := func(t *Tensor, dst *[]float32) {
		if t != nil && err == nil {
			*dst, err = t.Floats()
		}
	}
	read(u.Up, &up)
	read(u.Down, &down)
	read(u.Magnitude, &magnitude)
	rank, cols := u.Up.Cols(), base.Cols()
	rowsPerExpert := base.Rows() / (u.Down.Rows() / rank)
	return func(r int, dst []float32) {
		dst = dst[:cols]
		readBase(r, dst)
		for k, factor := range up[r*rank:][:rank] {
			factor *= float32(u.Scale)
			for i, x := range down[(r/rowsPerExpert*rank+k)*cols:][:cols] {
				dst[i] += float32(factor * x) // the conversion forbids fusing, which only some hosts do
			}
		}
		if magnitude != nil {
			scaleToLength(dst, magnitude[r])
		}
	}, err
}

func scaleToLength(row []float32, length float32) {
	squares := 0.0
	for _, x := range row {
		squares += float64(float64(x) * float64(x))
	}
	if squares == 0 {
		return
	}
	factor := length / float32(math.Sqrt(squares))
	for i := range row {
		row[i] *= factor
	}
}

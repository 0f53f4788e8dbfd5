package gguf

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf/internal/blocks"
	"github.com/seam/seam/internal/formats/gguffile"
)

// Magic starts every GGUF file.
const Magic = gguffile.Magic

// file is one GGUF file's table of contents. It points into the mapped file.
type file struct {
	*gguffile.File
	metadata *metadata
}

func parse(data []byte) (*file, error) {
	f, err := gguffile.Parse(data)
	if err != nil {
		return nil, err
	}
	return &file{f, newMetadata(f.Values)}, nil
}

// addTensors adds the file's tensors to all, once each is known to have bytes of its own.
func (f *file) addTensors(all map[string]*checkpoint.Tensor) error {
	end := uint64(0)
	byOffset := func(a, b gguffile.Entry) int { return cmp.Compare(a.Offset, b.Offset) }
	for _, e := range slices.SortedStableFunc(slices.Values(f.Entries), byOffset) {
		format, size, err := storage(e)
		switch {
		case err != nil:
			return fmt.Errorf("tensor %s: %w", e.Name, err)
		case all[e.Name] != nil || e.Offset < end:
			return fmt.Errorf("tensor %s repeats or overlaps another: the file is damaged", e.Name)
		case e.Offset > uint64(len(f.Data)) || size > uint64(len(f.Data))-e.Offset:
			return fmt.Errorf("it is cut short, and ends before tensor %s does: download it again", e.Name)
		}
		end = e.Offset + size
		all[e.Name] = &checkpoint.Tensor{Name: e.Name, Shape: e.Shape, Format: format, Read: checkpoint.Stored(f.Data[e.Offset:end])}
	}
	return nil
}

func storage(e gguffile.Entry) (checkpoint.Format, uint64, error) {
	t, err := blocks.Lookup(e.Type)
	if err != nil {
		return checkpoint.Format{}, 0, err
	}
	rows := 1
	for axis := 0; axis < len(e.Shape)-1 && rows <= gguffile.MaxLength; axis++ {
		rows *= e.Shape[axis]
	}
	if len(e.Shape) == 0 || slices.Contains(e.Shape, 0) || rows > gguffile.MaxLength {
		return checkpoint.Format{}, 0, fmt.Errorf("no weight has the shape %v: the file is damaged", e.Shape)
	}
	size, err := t.Size(rows, e.Shape[len(e.Shape)-1])
	return checkpoint.Format{Layout: t.Layout, Repack: t.Repack, InRows: true}, uint64(size), err
}

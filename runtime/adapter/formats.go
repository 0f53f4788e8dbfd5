package adapter

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/seam/seam/internal/formats/gguffile"
	"github.com/seam/seam/internal/formats/peft"
	"github.com/seam/seam/internal/formats/safetensors"
	"github.com/seam/seam/ir/layout"
	"github.com/seam/seam/ir/lora"
	"github.com/seam/seam/ir/option"
)

// matrix is a tensor as its file holds it. The empty layout is float32.
type matrix struct {
	rows, cols int
	layout     layout.Name
	data       []byte
}

func (m matrix) readRow(row int, dst []float32) {
	switch dst = dst[:m.cols]; m.layout {
	case "":
		for i, data := 0, m.data[4*row*m.cols:]; i < len(dst); i++ {
			dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
		}
	case layout.F16, layout.BF16: // rows are too short to repay UnpackRow
		number := layout.Float16
		if m.layout == layout.BF16 {
			number = layout.BFloat16
		}
		for i := range dst {
			dst[i] = number.Load(m.data[2*(row*m.cols+i):])
		}
	default:
		layout.UnpackRow(m.layout, m.data, m.rows, m.cols, row, dst)
	}
}

func trainedWhole(name string) error {
	return option.Errorf("it replaces %s, which cannot change at run time: %s", name, mergeIt)
}

func notAMatrix(name string, shape []int) error {
	return option.Errorf("%s has the shape %v, and only matrices can be added at run time: %s", name, shape, mergeIt)
}

func (r *reader) readFolder(dir string) error {
	path := filepath.Join(dir, peft.ConfigFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s has no %s: give a PEFT folder or a GGUF adapter", dir, peft.ConfigFile)
	}
	text, err := r.open(path)
	if err != nil {
		return err
	}
	config, err := peft.ParseConfig(text)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	path = filepath.Join(dir, peft.WeightsFile)
	data, err := r.open(path)
	if err != nil {
		return err
	}
	if err := cmp.Or(r.checkFormat("folder"), r.readPEFT(config, data)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (r *reader) readPEFT(config *peft.Config, data []byte) error {
	tensors, err := safetensors.Parse(data)
	if err != nil {
		return err
	}
	weights := map[string]*lora.Weight{}
	for i, w := range r.table.Weights {
		for _, module := range w.Modules {
			weights[module] = &r.table.Weights[i]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		module, role := peft.Split(name)
		w := weights[peft.Unwrap(module)]
		switch {
		case w == nil && peft.Unneeded(name):
			continue
		case role == "":
			return trainedWhole(module)
		case role == "lora_magnitude_vector":
			return option.Errorf("use_dora rescales the weights themselves, which cannot change at run time: %s", mergeIt)
		}
		p, err := r.pairFor(module, w)
		if err == nil {
			err = p.take(config, name, role, tensors[name])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pair) take(config *peft.Config, name, role string, t *safetensors.Tensor) error {
	format, err := t.Floats(name)
	switch {
	case err != nil:
	case len(t.Shape) != 2:
		err = notAMatrix(name, t.Shape)
	case role == "lora_A":
		p.down = matrix{t.Shape[0], t.Shape[1], format, t.Data}
	case role == "lora_B":
		p.up = matrix{t.Shape[0], t.Shape[1], format, t.Data}
		p.scale, err = config.Scale(p.name, p.up.cols)
	default:
		err = fmt.Errorf("it takes %s for an embedding: %s", p.name, wrongBase)
	}
	return err
}

func (r *reader) readGGUF(data []byte) error {
	f, err := gguffile.Parse(data)
	if err != nil {
		return err
	}
	architecture, alpha, err := f.Adapter()
	if err != nil {
		return err
	}
	paired, known := r.table.Architectures[architecture]
	if !known {
		return fmt.Errorf("it adapts a %q model, which this is not: %s", architecture, wrongBase)
	}
	if err := r.checkFormat("gguf"); err != nil {
		return err
	}
	weights := map[string]*lora.Weight{}
	for i, w := range r.table.Weights {
		weights[w.Name] = &r.table.Weights[i]
	}
	for _, e := range f.Entries {
		name, isDown := strings.CutSuffix(e.Name, ".lora_a")
		if !isDown {
			if name = strings.TrimSuffix(name, ".lora_b"); name == e.Name {
				return trainedWhole(name)
			}
		}
		p, err := r.pairFor(name, weights[name])
		if err != nil {
			return err
		}
		m, err := ggufMatrix(e, f.Data)
		if err != nil {
			return err
		}
		if isDown {
			p.down = m
			continue
		}
		p.up, p.scale = m, cmp.Or(alpha/float64(m.cols), 1)
		if order := weights[name].Pairs; paired && order != nil {
			p.order = &gguffile.Pairs{HeadDim: order[0], Rotated: order[1], End: order[2]}
		}
	}
	return nil
}

// ggufMatrix takes the types that llama.cpp's converter writes adapters in.
func ggufMatrix(e gguffile.Entry, data []byte) (m matrix, err error) {
	if len(e.Shape) != 2 || slices.Contains(e.Shape, 0) {
		return m, notAMatrix(e.Name, e.Shape)
	}
	q8, _ := layout.Q8.InRows()
	format, known := map[uint32]layout.Name{0: "", 1: layout.F16, 8: q8, 30: layout.BF16}[e.Type]
	if !known {
		return m, option.Errorf("tensor %s is none of F32, F16, BF16 and Q8_0: convert the adapter to one of those, or %s", e.Name, mergeIt)
	}
	m = matrix{rows: e.Shape[0], cols: e.Shape[1], layout: format}
	size := 4 * m.rows * m.cols
	if format != "" {
		if size, err = layout.Size(format, m.rows, m.cols); err != nil {
			return m, fmt.Errorf("tensor %s: %w", e.Name, err)
		}
	}
	if e.Offset > uint64(len(data)) || uint64(size) > uint64(len(data))-e.Offset {
		return m, gguffile.ErrCutShort
	}
	m.data = data[e.Offset:][:size]
	return m, nil
}

// Package blocks knows GGUF's tensor types, and moves their data into Seam's layouts without
// changing a value.
package blocks

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/ir/layout"
)

// Type is a tensor type that Seam reads.
type Type struct {
	Name     string
	Elements int // in a block
	Bytes    int // of a block
	// Layout holds the type's values exactly. It is empty for F32, which is plain data.
	Layout layout.Name
}

func quantized(name string, l layout.Name) Type {
	elements, bytes := l.Block()
	return Type{name, elements, bytes, l}
}

var types = map[uint32]Type{
	0:  {"F32", 1, 4, ""},
	1:  {"F16", 1, 2, layout.F16},
	2:  quantized("Q4_0", layout.Q4),
	3:  quantized("Q4_1", layout.Q4Min),
	6:  quantized("Q5_0", layout.Q5),
	7:  quantized("Q5_1", layout.Q5Min),
	8:  quantized("Q8_0", layout.Q8),
	10: quantized("Q2_K", layout.Q2K),
	11: quantized("Q3_K", layout.Q3K),
	12: quantized("Q4_K", layout.Q4K),
	13: quantized("Q5_K", layout.Q5K),
	14: quantized("Q6_K", layout.Q6K),
	16: quantized("IQ2_XXS", layout.IQ2XXS),
	17: quantized("IQ2_XS", layout.IQ2XS),
	18: quantized("IQ3_XXS", layout.IQ3XXS),
	19: quantized("IQ1_S", layout.IQ1S),
	20: quantized("IQ4_NL", layout.IQ4NL),
	21: quantized("IQ3_S", layout.IQ3S),
	22: quantized("IQ2_S", layout.IQ2S),
	23: quantized("IQ4_XS", layout.IQ4XS),
	29: quantized("IQ1_M", layout.IQ1M),
	30: {"BF16", 1, 2, layout.BF16},
	34: quantized("TQ1_0", layout.TQ1),
	35: quantized("TQ2_0", layout.TQ2),
	39: quantized("MXFP4", layout.MXFP4),
	40: quantized("NVFP4", layout.NVFP4),
	41: quantized("Q1_0", layout.Q1),
	42: quantized("Q2_0", layout.Q2),
	43: {"F8_E4M3", 1, 1, layout.FP8},
}

// refused names the other types, for messages.
var refused = map[uint32]string{
	9: "Q8_1", 15: "Q8_K", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64",
}

// Lookup returns the type that a GGUF file numbers id.
func Lookup(id uint32) (Type, error) {
	if t, ok := types[id]; ok {
		return t, nil
	}
	name, ok := refused[id]
	if !ok {
		name = fmt.Sprintf("number %d", id)
	}
	var known []string
	for _, id := range slices.Sorted(maps.Keys(types)) {
		known = append(known, types[id].Name)
	}
	return Type{}, fmt.Errorf("weight type %s is not supported: use a file quantized to %s", name, strings.Join(known, ", "))
}

// Size returns the bytes that a matrix takes in the file.
func (t Type) Size(rows, cols int) (int, error) {
	if rows < 0 || cols < 0 || float64(max(rows, 1))*float64(cols) > math.MaxInt/8 {
		return 0, fmt.Errorf("a tensor cannot have %d rows of %d", rows, cols)
	}
	if cols%t.Elements != 0 {
		return 0, fmt.Errorf("a row of %d is no whole number of %s blocks of %d", cols, t.Name, t.Elements)
	}
	return rows * (cols / t.Elements * t.Bytes), nil
}

// Repack returns a matrix of the file in t.Layout. For float types of 16 or 32 bits, that is src itself.
func (t Type) Repack(src []byte, rows, cols int) ([]byte, error) {
	size, err := t.Size(rows, cols)
	if err != nil {
		return nil, err
	}
	if size != len(src) {
		return nil, fmt.Errorf("%d rows of %d in %s take %d bytes, not %d", rows, cols, t.Name, size, len(src))
	}
	if t.Elements == 1 && t.Layout != layout.FP8 {
		return src, nil
	}
	return layout.FromRows(t.Layout, src, rows, cols)
}

// Decode returns the values of a matrix of the file, row by row.
func (t Type) Decode(src []byte, rows, cols int) ([]float32, error) {
	data, err := t.Repack(src, rows, cols)
	if err != nil {
		return nil, err
	}
	values := make([]float32, rows*cols)
	if t.Layout == "" {
		_, err := binary.Decode(data, binary.LittleEndian, values)
		return values, err
	}
	for r := 0; r*cols < len(values); r++ {
		layout.UnpackRow(t.Layout, data, rows, cols, r, values[r*cols:])
	}
	return values, nil
}

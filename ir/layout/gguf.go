package layout

import (
	"encoding/binary"
	"fmt"
	"strings"
	"sync"

	"github.com/x448/float16"
)

// A layout that holds a GGUF type has a row-major twin, which is that type byte for byte. No kernel
// multiplies by it. It is for tables of which few rows are ever read: those need no repacking, and
// a look-up touches one row's memory where a panel would spread it over that of 32.

const rowsSuffix = "-rows"

type ggufBlock struct {
	cols, bytes int
	split       splitter
}

var ggufBlocks = map[Name]ggufBlock{
	Q4:    {32, 18, splitQ4},
	Q4Min: {32, 20, splitQ4Min},
	Q5:    {32, 22, splitQ5},
	Q5Min: {32, 24, splitQ5Min},
	Q8:    {32, 34, splitQ8},
	Q2K:   {256, 84, splitQ2K},
	Q3K:   {256, 110, splitQ3K},
	Q4K:   {256, 144, splitQ4K},
	Q5K:   {256, 176, splitQ5K},
	Q6K:   {256, 210, splitQ6K},
	IQ4NL: {32, 18, splitQ4},
	IQ4XS: {256, 136, splitIQ4XS},
	MXFP4: {32, 17, splitMXFP4},

	IQ1S:   {256, 50, splitIQ1S},
	IQ1M:   {256, 56, splitIQ1M},
	IQ2XXS: {256, 66, splitIQ2XXS},
	IQ2XS:  {256, 74, splitIQ2XS},
	IQ2S:   {256, 82, splitIQ2S},
	IQ3XXS: {256, 98, splitIQ3XXS},
	IQ3S:   {256, 110, splitIQ3S},
	TQ1:    {256, 54, splitTQ1},
	TQ2:    {256, 66, splitTQ2},
	Q1:     {128, 18, splitQ1},
	Q2:     {64, 18, splitQ2},
	NVFP4:  {64, 36, splitNVFP4},
}

// Block returns the size of a block of the GGUF type that n holds, or zeros.
func (n Name) Block() (cols, bytes int) { return ggufBlocks[n].cols, ggufBlocks[n].bytes }

// InRows returns the row-major twin of n, if it has one.
func (n Name) InRows() (Name, bool) {
	_, ok := ggufBlocks[n]
	return n + rowsSuffix, ok
}

// FormatOfRows is FormatOf for a row-major twin: it describes the numbers, but not where they lie.
func FormatOfRows(n Name) (Format, bool) {
	panels, ok := strings.CutSuffix(string(n), rowsSuffix)
	if !ok || ggufBlocks[Name(panels)].split == nil {
		return Format{}, false
	}
	return FormatOf(Name(panels))
}

func (b ggufBlock) size(rows, cols int) (int, error) {
	if cols%b.cols != 0 {
		return 0, fmt.Errorf("a row of %d is no whole number of blocks of %d", cols, b.cols)
	}
	return rows * (cols / b.cols * b.bytes), nil
}

// FromRows returns in layout n the matrix that src holds in the twin of n.
func FromRows(n Name, src []byte, rows, cols int) ([]byte, error) {
	return PackCodes(n, rows, cols, func(r int, row *Row) { SplitRow(n, src, cols, r, row) })
}

// SplitRow takes apart row r of a matrix in the twin of n, or for FP8, of plain E4M3 numbers.
func SplitRow(n Name, src []byte, cols, r int, row *Row) {
	if n == FP8 {
		copy(row.Codes, src[r*cols:][:cols])
		for g := range row.Scales {
			row.Scales[g] = 1
		}
		return
	}
	b := ggufBlocks[n]
	for i, blocks := 0, cols/b.cols; i < blocks; i++ {
		b.split(src[(r*blocks+i)*b.bytes:][:b.bytes], row, i)
	}
}

// spans holds room for one block of any type.
var spans = sync.Pool{New: func() any {
	const groups = SuperCols / 16
	return &Row{make([]uint8, SuperCols), make([]float32, groups), make([]float32, 2), make([]int8, groups), make([]int8, groups)}
}}

func (f *Format) unpackBlocks(data []byte, r int, dst []float32) {
	b, span := ggufBlocks[f.Name], spans.Get().(*Row)
	defer spans.Put(span)
	for data = data[r*(len(dst)/b.cols*b.bytes):]; len(dst) > 0; data = data[b.bytes:] {
		b.split(data[:b.bytes], span, 0)
		dst = f.unpackGroups(span, b.cols, dst)
	}
}

// AppendBlock appends one block in the twin of Q4 or Q8, as n says, given its scale and its signed codes.
func AppendBlock(data []byte, n Name, scale float32, codes *[BlockCols]int8) []byte {
	data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(scale).Bits())
	if n == Q4 {
		for i, low := range codes[:BlockCols/2] {
			data = append(data, uint8(low+8)|uint8(codes[i+BlockCols/2]+8)<<4)
		}
		return data
	}
	for _, code := range codes {
		data = append(data, uint8(code))
	}
	return data
}

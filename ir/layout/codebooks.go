package layout

import (
	_ "embed"
	"encoding/binary"
)

// The IQ1 to IQ3 types store a run of weights as its index in a codebook, with its signs or its shift
// apart. Splitting looks the run up, so that each weight gets a code of its own, which the kernels turn
// into a level with one byte shuffle. The code's top bit is the sign, or the side of the shift.

// codebooks holds the grids that Iwan Kawrakow designed for ggml (MIT licence), which are part of those
// types' definition. scripts/codebooks.py writes it from the gguf package. An entry is a uint16 of 8 fields of
// 2 bits, or of 4 fields of 3 bits, lowest first; a field is the rank of a magnitude among the type's.
//
//go:embed codebooks.bin
var codebooks []byte

type codebook struct{ first, cols, bits int }

var (
	gridIQ2XXS = codebook{0, 8, 2}
	gridIQ2XS  = codebook{256, 8, 2}
	gridIQ2S   = codebook{768, 8, 2}
	gridIQ3XXS = codebook{1792, 4, 3}
	gridIQ3S   = codebook{2048, 4, 3}
	gridIQ1    = codebook{2560, 8, 2}
)

var (
	// Eight times -1, 0 and 1, shifted up or down by an eighth.
	iq1Levels    = [16]int8{-7, 1, 9, 0, -9, -1, 7}
	iq2Levels    = [16]int8{8, 25, 43, 0, -8, -25, -43}
	iq3XXSLevels = [16]int8{4, 12, 20, 28, 36, 44, 52, 62, -4, -12, -20, -28, -36, -44, -52, -62}
	iq3SLevels   = [16]int8{1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15}
)

// lookUp writes the codes of an entry. Bit j of tops is the top bit of code j.
func (c codebook) lookUp(codes []uint8, index int, tops uint8) {
	entry := binary.LittleEndian.Uint16(codebooks[2*(c.first+index):])
	for j := range codes[:c.cols] {
		codes[j] = uint8(entry)&(1<<c.bits-1) | tops&1<<c.bits
		entry, tops = entry>>c.bits, tops>>1
	}
}

// withParity completes the low seven signs with the eighth, which makes their number even.
func withParity(signs uint32) uint8 {
	signs &= 127
	odd := signs ^ signs>>4
	odd ^= odd >> 2
	return uint8(signs | (odd^odd>>1)<<7)
}

func oddScale[T uint8 | uint16 | uint32](field T) int8 { return int8(2*field + 1) }

// f16 scale; for each 32 columns, 4 indices, 4 times 7 signs and a 4-bit sub-scale.
func splitIQ2XXS(b []byte, row *Row, i int) {
	row.Scales[i] = half(b) / 8
	for g := range 8 {
		rest := binary.LittleEndian.Uint32(b[6+8*g:])
		row.SubScales[8*i+g] = oddScale(rest >> 28)
		for j, index := range b[2+8*g:][:4] {
			gridIQ2XXS.lookUp(row.Codes[256*i+32*g+8*j:], int(index), withParity(rest>>(7*j)))
		}
	}
}

// f16 scale, 32 times a 9-bit index and 7 signs, 16 four-bit sub-scales.
func splitIQ2XS(b []byte, row *Row, i int) {
	row.Scales[i] = half(b) / 8
	oddNibbles(row.SubScales[16*i:], b[66:74])
	for j := range 32 {
		run := binary.LittleEndian.Uint16(b[2+2*j:])
		gridIQ2XS.lookUp(row.Codes[256*i+8*j:], int(run&511), withParity(uint32(run>>9)))
	}
}

// f16 scale, the low bytes of 32 indices, 32 bytes of signs, the indices' top 2 bits, 16 four-bit sub-scales.
func splitIQ2S(b []byte, row *Row, i int) {
	row.Scales[i] = half(b) / 8
	oddNibbles(row.SubScales[16*i:], b[74:82])
	for j, low := range b[2:34] {
		gridIQ2S.lookUp(row.Codes[256*i+8*j:], int(low)|int(b[66+j/4]>>(j%4*2)&3)<<8, b[34+j])
	}
}

// f16 scale, 64 indices; for each 32 columns, 4 times 7 signs and a 4-bit sub-scale.
func splitIQ3XXS(b []byte, row *Row, i int) {
	row.Scales[i] = half(b) / 4
	for g := range 8 {
		rest := binary.LittleEndian.Uint32(b[66+4*g:])
		row.SubScales[8*i+g] = oddScale(rest >> 28)
		for j, index := range b[2+8*g:][:8] {
			gridIQ3XXS.lookUp(row.Codes[256*i+32*g+4*j:], int(index), withParity(rest>>(j/2*7))>>(j%2*4))
		}
	}
}

// f16 scale, the low bytes of 64 indices, their ninth bits, 32 bytes of signs, 8 four-bit sub-scales.
func splitIQ3S(b []byte, row *Row, i int) {
	row.Scales[i] = half(b)
	oddNibbles(row.SubScales[8*i:], b[106:110])
	for j, low := range b[2:66] {
		gridIQ3S.lookUp(row.Codes[256*i+4*j:], int(low)|int(b[66+j/8]>>(j%8)&1)<<8, b[74+j/2]>>(j%2*4))
	}
}

// f16 scale, the low bytes of 32 indices; for each 32 columns, their top 3 bits, a 3-bit sub-scale and the
// side of the shift.
func splitIQ1S(b []byte, row *Row, i int) {
	row.Scales[i] = half(b) / 8
	for g := range 8 {
		rest := binary.LittleEndian.Uint16(b[34+2*g:])
		row.SubScales[8*i+g] = oddScale(rest >> 12 & 7)
		for j, low := range b[2+4*g:][:4] {
			gridIQ1.lookUp(row.Codes[256*i+32*g+8*j:], int(low)|int(rest>>(3*j)&7)<<8, -uint8(rest>>15))
		}
	}
}

// The low bytes of 32 indices; for each, its top 3 bits and the side of its shift; 4 times 4 three-bit
// sub-scales and 4 bits of the f16 scale.
func splitIQ1M(b []byte, row *Row, i int) {
	var scale uint16
	for w := range 4 {
		word := binary.LittleEndian.Uint16(b[48+2*w:])
		scale |= word >> 12 << (4 * w)
		for g := range 4 {
			row.SubScales[16*i+4*w+g] = oddScale(word >> (3 * g) & 7)
		}
	}
	row.Scales[i] = half([]byte{byte(scale), byte(scale >> 8)}) / 8
	for j, low := range b[:32] {
		rest := b[32+j/2] >> (j % 2 * 4)
		gridIQ1.lookUp(row.Codes[256*i+8*j:], int(low)|int(rest&7)<<8, -(rest >> 3 & 1))
	}
}

func oddNibbles(scales []int8, src []byte) {
	for j, pair := range src {
		scales[2*j], scales[2*j+1] = oddScale(pair&15), oddScale(pair>>4)
	}
}

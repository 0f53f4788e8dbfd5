package layout

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

// A splitter takes a block of a GGUF file apart into the i-th block of that size in row.
type splitter func(block []byte, row *Row, i int)

// Each splitter's comment lists the fields of its block. Codes move eight at a time, in a uint64.

const eachByte = 0x0101010101010101

// f16 scale, 16 bytes of nibbles.
func splitQ4(b []byte, row *Row, i int) {
	row.Scales[i] = half(b)
	unpack(row.Codes[32*i:], b[2:18], 4)
}

// f16 scale, f16 minimum, 16 bytes of nibbles.
func splitQ4Min(b []byte, row *Row, i int) {
	row.Scales[i], row.Offsets[i] = half(b), half(b[2:])
	unpack(row.Codes[32*i:], b[4:20], 4)
}

// f16 scale, 32 fifth bits, 16 bytes of nibbles.
func splitQ5(b []byte, row *Row, i int) {
	row.Scales[i] = half(b)
	unpack5(row.Codes[32*i:], b[2:])
}

// f16 scale, f16 minimum, 32 fifth bits, 16 bytes of nibbles.
func splitQ5Min(b []byte, row *Row, i int) {
	row.Scales[i], row.Offsets[i] = half(b), half(b[2:])
	unpack5(row.Codes[32*i:], b[4:])
}

// f16 scale, 32 signed bytes.
func splitQ8(b []byte, row *Row, i int) {
	row.Scales[i] = half(b)
	for at := 0; at < 32; at += 8 {
		binary.LittleEndian.PutUint64(row.Codes[32*i+at:], binary.LittleEndian.Uint64(b[2+at:])^0x80*eachByte)
	}
}

// A biased exponent, 16 bytes of nibbles. The scale is halved because the levels are doubled.
func splitMXFP4(b []byte, row *Row, i int) {
	row.Scales[i] = float32(math.Ldexp(1, int(b[0])-128))
	unpack(row.Codes[32*i:], b[1:17], 4)
}

// 16 bytes that each hold a sub-scale and a sub-minimum, 64 of codes, f16 scale, f16 minimum.
func splitQ2K(b []byte, row *Row, i int) {
	row.Scales[i], row.Offsets[i] = half(b[80:]), -half(b[82:])
	for g, pair := range b[:16] {
		row.SubScales[16*i+g], row.SubOffsets[16*i+g] = int8(pair&15), int8(pair>>4)
	}
	unpack(row.Codes[256*i:], b[16:48], 2)
	unpack(row.Codes[256*i+128:], b[48:80], 2)
}

// 32 bytes of third bits, 64 of low bits, 16 six-bit sub-scales, f16 scale.
func splitQ3K(b []byte, row *Row, i int) {
	row.Scales[i] = half(b[108:])
	for g := range 16 {
		low, high := b[96+g%8]>>(g/8*4)&15, b[104+g%4]>>(g/4*2)&3
		row.SubScales[16*i+g] = int8(low|high<<4) - 32
	}
	codes := row.Codes[256*i:]
	unpack(codes, b[32:64], 2)
	unpack(codes[128:], b[64:96], 2)
	addHigh(codes, b[:32], 1, 2)
}

// f16 scale, f16 minimum, 8 six-bit sub-scales and sub-minima, 128 bytes of nibbles.
func splitQ4K(b []byte, row *Row, i int) {
	splitK(b, b[16:], row, i)
}

// As Q4_K, with 32 bytes of fifth bits before the nibbles.
func splitQ5K(b []byte, row *Row, i int) {
	splitK(b, b[48:], row, i)
	addHigh(row.Codes[256*i:], b[16:48], 1, 4)
}

func splitK(head, nibbles []byte, row *Row, i int) {
	row.Scales[i], row.Offsets[i] = half(head), -half(head[2:])
	scales, offsets := row.SubScales[8*i:], row.SubOffsets[8*i:]
	for g := range 4 {
		scale, minimum, rest := head[4+g], head[8+g], head[12+g]
		scales[g], offsets[g] = int8(scale&63), int8(minimum&63)
		scales[4+g], offsets[4+g] = int8(rest&15|scale>>6<<4), int8(rest>>4|minimum>>6<<4)
		unpack(row.Codes[256*i+64*g:], nibbles[32*g:][:32], 4)
	}
}

// 128 bytes of nibbles, 64 of top bits, 16 signed sub-scales, f16 scale.
func splitQ6K(b []byte, row *Row, i int) {
	row.Scales[i] = half(b[208:])
	for g, scale := range b[192:208] {
		row.SubScales[16*i+g] = int8(scale)
	}
	for h := range 2 {
		codes := row.Codes[256*i+128*h:]
		unpack(codes, b[64*h:][:64], 4)
		addHigh(codes, b[128+32*h:][:32], 2, 4)
	}
}

// f16 scale, the top 2 and then the low 4 bits of 8 sub-scales, 128 bytes of nibbles.
func splitIQ4XS(b []byte, row *Row, i int) {
	row.Scales[i] = half(b)
	for g := range 8 {
		low, high := b[4+g/2]>>(g%2*4)&15, b[2+g/4]>>(g%4*2)&3
		row.SubScales[8*i+g] = int8(low|high<<4) - 32
		unpack(row.Codes[256*i+32*g:], b[8+16*g:][:16], 4)
	}
}

func half(b []byte) float32 { return float16.Frombits(binary.LittleEndian.Uint16(b)).Float32() }

// unpack writes the lowest field of each byte of src, then the next field of each, and so on.
func unpack(codes, src []byte, bits uint) {
	mask := uint64(1<<bits-1) * eachByte
	for shift := uint(0); shift < 8; shift += bits {
		for at := 0; at < len(src); at += 8 {
			binary.LittleEndian.PutUint64(codes[at:], binary.LittleEndian.Uint64(src[at:])>>shift&mask)
		}
		codes = codes[len(src):]
	}
}

// addHigh reads fields in the order of unpack, and puts them above the codes' low bits.
func addHigh(codes, src []byte, bits, low uint) {
	mask := uint64(1<<bits-1) * eachByte
	for shift := uint(0); shift < 8; shift += bits {
		for at := 0; at < len(src); at += 8 {
			or64(codes[at:], binary.LittleEndian.Uint64(src[at:])>>shift&mask<<low)
		}
		codes = codes[len(src):]
	}
}

// unpack5 reads 32 fifth bits in column order, then 16 bytes of nibbles.
func unpack5(codes, src []byte) {
	unpack(codes, src[4:20], 4)
	for i, fifths := range src[:4] {
		own := uint64(fifths) * eachByte & 0x8040201008040201 // byte j keeps bit j
		or64(codes[8*i:], (own+0x7f*eachByte)>>7&eachByte<<4)
	}
}

func or64(b []byte, bits uint64) {
	binary.LittleEndian.PutUint64(b, binary.LittleEndian.Uint64(b)|bits)
}

// 48 bytes of 5 ternary digits, 4 bytes of 4, f16 scale. A byte is a fraction of 256, whose digits in base 3
// lie a whole part of the block apart.
func splitTQ1(b []byte, row *Row, i int) {
	setTernaryScale(row, i, b[52:])
	codes := row.Codes[256*i:][:0]
	for _, part := range [...]struct{ from, to, digits int }{{0, 32, 5}, {32, 48, 5}, {48, 52, 4}} {
		power := uint8(1)
		for range part.digits {
			for _, fraction := range b[part.from:part.to] {
				codes = append(codes, uint8(uint16(fraction*power)*3>>8))
			}
			power *= 3
		}
	}
}

// 64 bytes of codes, f16 scale.
func splitTQ2(b []byte, row *Row, i int) {
	setTernaryScale(row, i, b[64:])
	unpack(row.Codes[256*i:], b[:32], 2)
	unpack(row.Codes[256*i+128:], b[32:64], 2)
}

func setTernaryScale(row *Row, i int, scale []byte) {
	row.Scales[i] = half(scale)
	for g := range 8 {
		row.SubScales[8*i+g] = 1
	}
}

// f16 scale, 128 bits in column order.
func splitQ1(b []byte, row *Row, i int) { splitInOrder(b, row, i, 1) }

// f16 scale, 64 two-bit codes in column order.
func splitQ2(b []byte, row *Row, i int) { splitInOrder(b, row, i, 2) }

func splitInOrder(b []byte, row *Row, i, bits int) {
	cols := 128 / bits
	for g := range cols / BlockCols {
		row.Scales[i*cols/BlockCols+g] = half(b)
	}
	for c := range cols {
		row.Codes[i*cols+c] = b[2+c*bits/8] >> (c * bits % 8) & (1<<bits - 1)
	}
}

// 4 unsigned E4M3 scales, and 8 bytes of nibbles for each. They are halved because the levels are doubled.
func splitNVFP4(b []byte, row *Row, i int) {
	for g, scale := range b[:4] {
		if row.Scales[4*i+g] = 0; scale != e4m3NaN {
			row.Scales[4*i+g] = e4m3Magnitude(scale) / 2
		}
		unpack(row.Codes[64*i+16*g:], b[4+8*g:][:8], 4)
	}
}

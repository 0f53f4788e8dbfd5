package artifacts

import "github.com/seam/seam/ir"

// inNibbles reports whether a constant of type t is stored two elements to a byte.
func inNibbles(t ir.Type) bool { return t.DType.Bits() == 4 && t.Layout == "" }

func packNibbles(elements []byte) []byte {
	packed := make([]byte, (len(elements)+1)/2)
	for i, x := range elements {
		packed[i/2] |= x & 0xf << (i % 2 * 4)
	}
	return packed
}

func unpackNibbles(packed []byte, t ir.Type) []byte {
	elements := make([]byte, t.Elements())
	for i := range elements {
		if elements[i] = packed[i/2] >> (i % 2 * 4) & 0xf; t.DType == ir.I4 {
			elements[i] = byte(int8(elements[i]<<4) >> 4)
		}
	}
	return elements
}

// Package nibbles stores 4-bit elements two to a byte, the earlier one in the low half.
package nibbles

// Pack returns elements, which have a byte each, at half the size.
func Pack(elements []byte) []byte {
	packed := make([]byte, (len(elements)+1)/2)
	for i, x := range elements {
		packed[i/2] |= x & 0xf << (i % 2 * 4)
	}
	return packed
}

// Unpack returns the first count elements of packed, a byte each.
func Unpack(packed []byte, count int, signed bool) []byte {
	elements := make([]byte, count)
	for i := range elements {
		if elements[i] = packed[i/2] >> (i % 2 * 4) & 0xf; signed {
			elements[i] = byte(int8(elements[i]<<4) >> 4)
		}
	}
	return elements
}

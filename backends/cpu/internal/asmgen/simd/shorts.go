package simd

import "slices"

// These serve kernels that are written for AVX2 alone, and work on lanes of int16.

// SumPairs multiplies signed bytes by unsigned ones, and adds each two neighbours with saturation.
func (f *Func) SumPairs(signed, unsigned Vec) Vec {
	return x86{f}.newVec("VPMADDUBSW %v, %v, %v", signed, unsigned)
}

// GreaterSize returns for each byte the greater of size, which is unsigned, and the magnitude of v's.
func (f *Func) GreaterSize(size, v Vec) Vec {
	x := x86{f}
	return x.newVec("VPMAXUB %v, %v, %v", size, x.newVec("VPABSB %v, %v", v))
}

// AddShorts returns a + b, which wraps.
func (f *Func) AddShorts(a, b Vec) Vec { return x86{f}.newVec("VPADDW %v, %v, %v", a, b) }

// AddShortsSaturating returns a + b, limited to int16.
func (f *Func) AddShortsSaturating(a, b Vec) Vec { return x86{f}.newVec("VPADDSW %v, %v, %v", a, b) }

func (f *Func) shortOnes() string { return f.constant(slices.Repeat([]uint32{0x00010001}, f.Lanes)...) }

// JoinShorts returns the sum of the two int16 of each lane, as int32.
func (f *Func) JoinShorts(v Vec) Vec { return x86{f}.newVec("VPMADDWD "+f.shortOnes()+", %v, %v", v) }

// Joiner returns a JoinShorts that spends a register to save its loads.
func (f *Func) Joiner() func(v Vec) Vec {
	ones := f.loadConstant(f.shortOnes())
	return func(v Vec) Vec { return x86{f}.newVec("VPMADDWD %v, %v, %v", ones, v) }
}

// StoreAbove writes 32 bits, one for each byte of v, which are set where its int16 is greater than limit's.
func (f *Func) StoreAbove(m Mem, v, limit Vec) {
	x := x86{f}
	f.emit("MOVL %v, %v", x.newReg("VPMOVMSKB %v, %v", x.newVec("VPCMPGTW %v, %v, %v", limit, v)), m)
}

// Exchange swaps the lanes that are a distance apart.
func (f *Func) Exchange(v Vec, distance int) Vec { return f.exchange(v, distance) }

// StoreBytes writes the low bytes of the lanes of two vectors, which fit int16, each plus the int16 of offset.
func (f *Func) StoreBytes(m Mem, a, b, offset Vec) {
	x, high := x86{f}, f.vec()
	shorts := f.AddShorts(x.newVec("VPACKSSDW %v, %v, %v", b, a), offset)
	shorts = x.newVec("VPAND "+f.constant(slices.Repeat([]uint32{0x00ff00ff}, f.Lanes)...)+", %v, %v", shorts)
	f.emit("VEXTRACTI128 $1, %v, %v", shorts, low128(high))
	f.emit("VPACKUSWB %v, %v, %[2]v", low128(high), low128(shorts))
	f.emit("VPSHUFD $0xd8, %[1]v, %[1]v", low128(shorts))
	f.emit("VMOVDQU %v, %v", low128(shorts), m)
}

// Shorts narrows each lane of v, and of v again.
func (f *Func) Shorts(v Vec) Vec { return x86{f}.newVec("VPACKSSDW %v, %v, %v", v, v) }

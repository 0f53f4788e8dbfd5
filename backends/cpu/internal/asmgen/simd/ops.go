package simd

import "math"

// Kind is how a lane is stored. Loading widens it to 32 bits, and storing an integer drops its high bits.
type Kind int

// The kinds.
const (
	Word Kind = iota // float32 or int32
	F16              // loaded as a float32
	U16
	I16
	U8
	I8
)

// Bytes returns the stored size of a lane.
func (k Kind) Bytes() int { return [...]int{4, 2, 2, 2, 1, 1}[k] }

// opcode is one instruction as each architecture spells it.
type opcode struct {
	x86, neon string
	bits      uint32
}

// machine is what differs between architectures.
type machine interface {
	generalRegisters() []string
	leave()

	loadReg(place string, bases ...any) Reg
	storeReg(value Reg, place string, bases ...any)
	copyLane(k Kind, to, from Reg)
	frame() Reg
	branch(r Reg, c Condition, n int, label string)
	// Move copies one register into another.
	Move(to, from Reg)
	// Advance adds step to r.
	Advance(r, step Reg)
	// AdvanceBy adds n to r.
	AdvanceBy(r Reg, n int)
	// Scaled returns r times 2 to the power of shift.
	Scaled(r Reg, shift int) Reg
	// Prefetch asks for m in the second-level cache. It never faults.
	Prefetch(m Mem)

	broadcast(place string, bases ...any) Vec
	broadcastConstant(bits uint32) Vec
	broadcastReg(r Reg) Vec
	loadConstant(symbol string) Vec
	storeFirst(v Vec, place string)
	binary(op opcode, a, b Vec) Vec
	unary(op opcode, a Vec) Vec
	exchange(v Vec, distance int) Vec
	// Load reads a vector.
	Load(k Kind, m Mem) Vec
	// Store writes a vector.
	Store(k Kind, m Mem, v Vec)
	// LoadQuads reads four lanes at p, and four more at each further stride.
	LoadQuads(p, stride Reg) Vec
	// Scalar reads one lane, for AccumulateScalar and the dot products.
	Scalar(m Mem) Vec
	// Set overwrites a variable.
	Set(to, from Vec)
	// MulAdd returns a*b + c, rounded once.
	MulAdd(a, b, c Vec) Vec
	// Accumulate adds a*b to sum in place.
	Accumulate(sum, a, b Vec)
	// AccumulateScalar adds a*s to sum in place.
	AccumulateScalar(sum, a, s Vec)
	// Dot2 adds to each int32 of sum the products of the two int16 of a's lane with those of s.
	Dot2(sum, a, s Vec, fused bool)
	// Dot4 is Dot2 for four int8 of a, and four bytes of s: unsigned on amd64, signed on arm64.
	// AVX2 saturates the sum of each two products to int16.
	Dot4(sum, a, s Vec)
	// IfLess returns yes in the lanes where a < b, and no in the others.
	IfLess(a, b, yes, no Vec) Vec
	// ShiftLeft shifts each lane.
	ShiftLeft(v Vec, bits int) Vec
	// ShiftRight shifts each lane, and keeps its sign.
	ShiftRight(v Vec, bits int) Vec
}

// Add returns a + b.
func (f *Func) Add(a, b Vec) Vec { return f.binary(opcode{"VADDPS", "fadd", 0x4e20d400}, a, b) }

// AddTo adds v to sum in one line, so that interleaved strands may share the sum.
func (f *Func) AddTo(sum, v Vec) {
	if f.Target == NEON {
		f.WordInto(sum, "fadd", 0x4e20d400, sum, v)
	} else {
		f.emit("VADDPS %v, %v, %v", v, sum, sum)
	}
}

// Sub returns a - b.
func (f *Func) Sub(a, b Vec) Vec { return f.binary(opcode{"VSUBPS", "fsub", 0x4ea0d400}, a, b) }

// Mul returns a * b.
func (f *Func) Mul(a, b Vec) Vec { return f.binary(opcode{"VMULPS", "fmul", 0x6e20dc00}, a, b) }

// Div returns a / b.
func (f *Func) Div(a, b Vec) Vec { return f.binary(opcode{"VDIVPS", "fdiv", 0x6e20fc00}, a, b) }

// Max returns the greater. A NaN in b is kept; one in a may be lost.
func (f *Func) Max(a, b Vec) Vec { return f.binary(opcode{"VMAXPS", "fmax", 0x4e20f400}, a, b) }

// Min returns the lesser. A NaN in b is kept; one in a may be lost.
func (f *Func) Min(a, b Vec) Vec { return f.binary(opcode{"VMINPS", "fmin", 0x4ea0f400}, a, b) }

// And returns the bits set in both.
func (f *Func) And(a, b Vec) Vec { return f.binary(opcode{"VANDPS", "and", 0x4e201c00}, a, b) }

// Or returns the bits set in either.
func (f *Func) Or(a, b Vec) Vec { return f.binary(opcode{"VORPS", "orr", 0x4ea01c00}, a, b) }

// Xor returns the bits that differ.
func (f *Func) Xor(a, b Vec) Vec { return f.binary(opcode{"VXORPS", "eor", 0x6e201c00}, a, b) }

// AddInt returns a + b as integers.
func (f *Func) AddInt(a, b Vec) Vec { return f.binary(opcode{"VPADDD", "add", 0x4ea08400}, a, b) }

// SubInt returns a - b as integers.
func (f *Func) SubInt(a, b Vec) Vec { return f.binary(opcode{"VPSUBD", "sub", 0x6ea08400}, a, b) }

// MulInt returns the low 32 bits of a * b.
func (f *Func) MulInt(a, b Vec) Vec { return f.binary(opcode{"VPMULLD", "mul", 0x4ea09c00}, a, b) }

// ZipLow returns a0 b0 a1 b1 within each group of four lanes.
func (f *Func) ZipLow(a, b Vec) Vec { return f.binary(opcode{"VUNPCKLPS", "zip1", 0x4e803800}, a, b) }

// ZipHigh returns a2 b2 a3 b3 within each group of four lanes.
func (f *Func) ZipHigh(a, b Vec) Vec { return f.binary(opcode{"VUNPCKHPS", "zip2", 0x4e807800}, a, b) }

// Sqrt returns the square root.
func (f *Func) Sqrt(a Vec) Vec { return f.unary(opcode{"VSQRTPS", "fsqrt", 0x6ea1f800}, a) }

// ToInt rounds to the nearest int32, ties to even.
func (f *Func) ToInt(a Vec) Vec { return f.unary(opcode{"VCVTPS2DQ", "fcvtns", 0x4e21a800}, a) }

// ToFloat converts from int32.
func (f *Func) ToFloat(a Vec) Vec { return f.unary(opcode{"VCVTDQ2PS", "scvtf", 0x4e21d800}, a) }

// Clamp limits x, and keeps a NaN.
func (f *Func) Clamp(x, low, high Vec) Vec { return f.Min(high, f.Max(low, x)) }

// Abs clears the sign.
func (f *Func) Abs(x Vec) Vec { return f.And(x, f.Bits(1<<31-1)) }

// WithSignOf gives x, which is not negative, the sign of other.
func (f *Func) WithSignOf(x, other Vec) Vec { return f.Or(x, f.And(other, f.Bits(1<<31))) }

// Const returns x in every lane. The result must not be changed.
func (f *Func) Const(x float32) Vec { return f.Bits(math.Float32bits(x)) }

// Bits is Const for a pattern of bits.
func (f *Func) Bits(bits uint32) Vec {
	if v, ok := f.constants[bits]; ok {
		return v
	}
	const workingRegisters = 24
	if len(f.constants) >= f.Registers-workingRegisters {
		return f.shared(func() Vec { return f.broadcastConstant(bits) })
	}
	f.prologue = append(f.prologue, f.record(func() { f.constants[bits] = f.broadcastConstant(bits) })...)
	return f.constants[bits]
}

// Variable returns a copy of v that may be changed.
func (f *Func) Variable(v Vec) Vec {
	c := f.vec()
	f.Set(c, v)
	return c
}

// Polynomial returns the sum of coefficients[i] times x to the power of i.
func (f *Func) Polynomial(x Vec, coefficients ...float32) Vec {
	if len(coefficients) == 1 {
		return f.Const(coefficients[0])
	}
	higher := f.Polynomial(x, coefficients[1:]...)
	if f.Target != NEON {
		return f.MulAdd(higher, x, f.Const(coefficients[0]))
	}
	sum := f.Fresh(math.Float32bits(coefficients[0])) // FMLA overwrites its addend
	f.Accumulate(sum, higher, x)
	return sum
}

// Across returns the combination of all lanes of v, in every lane.
func (f *Func) Across(v Vec, combine func(a, b Vec) Vec) Vec {
	for distance := f.Lanes / 2; distance > 0; distance /= 2 {
		v = combine(v, f.exchange(v, distance))
	}
	return v
}

// Return makes the first lane of v the kernel's float32 result.
func (f *Func) Return(v Vec) { f.storeFirst(v, f.argument("ret", "", 0)) }

// Int returns an integer or pointer argument.
func (f *Func) Int(name string) Reg { return f.loadReg(f.argument(name, "", 0)) }

// Base returns the address of a slice argument's elements.
func (f *Func) Base(name string) Reg { return f.loadReg(f.argument(name, "_base", 0)) }

// Len returns the length of a slice argument.
func (f *Func) Len(name string) Reg { return f.loadReg(f.argument(name, "_len", 8)) }

// LoadInt returns the machine word at m.
func (f *Func) LoadInt(m Mem) Reg { return f.loadReg("%v", m) }

// Float returns a float32 argument in every lane.
func (f *Func) Float(name string) Vec { return f.broadcast(f.argument(name, "", 0)) }

// Struct is a pointer to a struct of the package.
type Struct struct {
	f       *Func
	pointer Reg
	prefix  string
}

// Struct returns the argument that points to a struct of the named type.
func (f *Func) Struct(name, typeName string) Struct { return Struct{f, f.Int(name), typeName + "_"} }

// Int returns a field of one machine word, or the address of a slice's elements.
func (s Struct) Int(field string) Reg { return s.f.loadReg(s.prefix+field+"(%v)", s.pointer) }

// Float returns a float32 field in every lane.
func (s Struct) Float(field string) Vec { return s.f.broadcast(s.prefix+field+"(%v)", s.pointer) }

// Set writes a field of one machine word.
func (s Struct) Set(field string, r Reg) { s.f.storeReg(r, s.prefix+field+"(%v)", s.pointer) }

// Copy returns a copy of r that may be changed.
func (f *Func) Copy(r Reg) Reg {
	c := f.reg()
	f.Move(c, r)
	return c
}

// Sum returns a + b.
func (f *Func) Sum(a, b Reg) Reg {
	c := f.Copy(a)
	f.Advance(c, b)
	return c
}

// Broadcast returns the lane at m in every lane.
func (f *Func) Broadcast(m Mem) Vec { return f.broadcast("%v", m) }

// Zero returns a new register that holds 0.
func (f *Func) Zero() Reg { return f.loadReg("$0") }

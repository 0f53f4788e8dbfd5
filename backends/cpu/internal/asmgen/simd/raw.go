package simd

import "fmt"

// These serve kernels that are written for NEON alone.

// Word returns the result of an instruction given by its bits. The sources are Rn, then Rm.
func (f *Func) Word(name string, bits uint32, sources ...Vec) Vec {
	return neon{f}.word(name, bits, sources...)
}

// WordInto is Word for an instruction that accumulates.
func (f *Func) WordInto(sum Vec, name string, bits uint32, sources ...Vec) {
	neon{f}.into(sum, name, bits, sources...)
}

// LoadHalf reads the first two lanes.
func (f *Func) LoadHalf(m Mem) Vec { return neon{f}.read(8, "%v", m) }

// StoreLane writes the first lane of v.
func (f *Func) StoreLane(m Mem, v Vec) { f.emit("FMOVS %v, %v", asFloat(v), m) }

// Spread returns the low half of r in every lane.
func (f *Func) Spread(r Reg) Vec { return f.broadcastReg(r) }

// Lanes4 returns a vector of the given lanes.
func (f *Func) Lanes4(lanes [4]uint32) Vec { return f.loadConstant(f.constant(lanes[:]...)) }

// Stack returns the address of the kernel's one area of scratch memory.
func (f *Func) Stack(bytes int) Reg {
	f.frameBytes = bytes
	return f.loadReg(fmt.Sprintf("$scratch-%d(SP)", bytes))
}

// Source returns the assembly, and the Go declarations of its functions.
func (file *File) Source() (assembly, declarations string) {
	for _, f := range file.funcs {
		declarations += fmt.Sprintf("func %s%s\n", f.name, f.signature)
	}
	return file.assembly(), declarations
}

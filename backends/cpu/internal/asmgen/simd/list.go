package simd

// StructAt returns the struct of the named type at an address.
func (f *Func) StructAt(pointer Reg, typeName string) Struct {
	return Struct{f, pointer, typeName + "_"}
}

// AdvanceBySize moves an address to the next struct of the named type.
func (f *Func) AdvanceBySize(r Reg, typeName string) { f.Advance(r, f.loadReg("$"+typeName+"__size")) }

// Cleared returns a new variable of zeros. Unlike a constant, it holds no register while it is unused.
func (f *Func) Cleared() Vec { return f.broadcastConstant(f.constant(0)) }

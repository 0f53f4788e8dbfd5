package memory

import (
	"os"
	"syscall"
	"unsafe"
)

// PreferHugePages asks for huge pages under memory that is about to be used with long strides, where
// each access would otherwise need an address translation of its own. The system may refuse.
func PreferHugePages(memory []byte) {
	const hugePage = 2 << 20
	if len(memory) >= 2*hugePage {
		skip := -uintptr(unsafe.Pointer(&memory[0])) % uintptr(os.Getpagesize())
		_ = syscall.Madvise(memory[skip:], syscall.MADV_HUGEPAGE)
	}
}

//go:build !noqnn && (darwin || (linux && (!android || cgo))) && (amd64 || arm64)

package ort

import (
	"unsafe"

	"github.com/ebitengine/purego"
)

func symbol(library, name string) (uintptr, error) {
	h, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return 0, err
	}
	return purego.Dlsym(h, name)
}

// setLibraryEnv sets a variable in the C library's environment, which is not Go's.
func setLibraryEnv(name, value string) error {
	setenv, err := purego.Dlsym(purego.RTLD_DEFAULT, "setenv")
	if err == nil {
		invoke(setenv, uintptr(cString(name)), uintptr(cString(value)), 1)
	}
	return err
}

func cPath(path string) unsafe.Pointer { return cString(path) }

//go:build !noqnn && (darwin || (linux && (!android || cgo))) && (amd64 || arm64)

package ort

import (
	"unsafe"

	"github.com/ebitengine/purego"
)

func openLibrary(path string, global bool) (handle, error) {
	if global {
		return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	}
	return purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

func symbol(library handle, name string) (uintptr, error) { return purego.Dlsym(library, name) }

func closeLibrary(library handle) { _ = purego.Dlclose(library) }

// setLibraryEnv sets a variable in the C library's environment, which is not Go's.
func setLibraryEnv(name, value string) error {
	setenv, err := purego.Dlsym(purego.RTLD_DEFAULT, "setenv")
	if err == nil {
		invoke(setenv, uintptr(cString(name)), uintptr(cString(value)), 1)
	}
	return err
}

// Env returns a variable as the libraries see it. In an Android app, Go's own environment is empty.
func Env(name string) string {
	getenv, err := purego.Dlsym(purego.RTLD_DEFAULT, "getenv")
	if err != nil {
		return ""
	}
	return goString(invoke(getenv, uintptr(cString(name))))
}

func cPath(path string) unsafe.Pointer { return cString(path) }

//go:build !noqnn && (amd64 || arm64)

package ort

import (
	"fmt"
	"os"
	"unicode/utf16"
	"unsafe"

	"golang.org/x/sys/windows"
)

func openLibrary(path string, _ bool) (handle, error) {
	h, err := windows.LoadLibraryEx(path, 0, windows.LOAD_WITH_ALTERED_SEARCH_PATH)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return handle(h), nil
}

func symbol(library handle, name string) (uintptr, error) {
	return windows.GetProcAddress(windows.Handle(library), name)
}

func closeLibrary(library handle) { _ = windows.FreeLibrary(windows.Handle(library)) }

// setLibraryEnv has nothing to do: on Windows, Go and the libraries share one environment.
func setLibraryEnv(_, _ string) error { return nil }

// Env returns a variable as the libraries see it.
func Env(name string) string { return os.Getenv(name) }

func cPath(path string) unsafe.Pointer {
	return unsafe.Pointer(&append(utf16.Encode([]rune(path)), 0)[0])
}

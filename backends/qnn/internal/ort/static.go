//go:build noqnn || !(windows || darwin || (linux && (!android || cgo))) || !(amd64 || arm64)

package ort

import (
	"errors"
	"unsafe"
)

// Built reports whether this build can load libraries at all.
const Built = false

// With no library to be had, Load fails before it calls any of the rest.
func openLibrary(string, bool) (handle, error) { return 0, errors.ErrUnsupported }

// Env returns nothing, since there are no libraries to see an environment.
func Env(string) string { return "" }

func symbol(handle, string) (uintptr, error) { return 0, nil }
func closeLibrary(handle)                    {}
func invoke(uintptr, ...uintptr) uintptr     { return 0 }
func logCallback() uintptr                   { return 0 }
func setLibraryEnv(_, _ string) error        { return nil }
func cPath(string) unsafe.Pointer            { return nil }

//go:build !noqnn && (windows || darwin || (linux && (!android || cgo))) && (amd64 || arm64)

package ort

import "github.com/ebitengine/purego"

// Built reports whether this build can load libraries at all.
const Built = true

//go:uintptrescapes
func invoke(function uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, args...)
	return result
}

func logCallback() uintptr { return purego.NewCallback(record) }

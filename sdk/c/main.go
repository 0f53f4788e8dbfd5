//go:build sdk

// This is libseam, the C library that seam.h documents: a thin layer over runtime/app. Build it with
// sdk/build. The sdk tag keeps it, and so the need for a C compiler, out of `go build ./...`.
package main

// #include "exports.h"
import "C"

import (
	"runtime/debug"
	"slices"
	"unsafe"

	"github.com/seam/seam/internal/system/environment"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/runtime/app"
)

// version is set by the linker.
var version = "devel"

func init() {
	environment.Ignore()
	C.version_text = C.CString(version)
}

func main() {}

//export seam_version
func seam_version() *C.const_char { return C.version_text }

//export seam_free
func seam_free(memory unsafe.Pointer) { C.free(memory) }

var codes = map[app.Kind]C.seam_code{
	app.Failed: C.SEAM_ERROR_FAILED, app.BadArgument: C.SEAM_ERROR_ARGUMENT, app.BadFile: C.SEAM_ERROR_FILE,
	app.BadArtifact: C.SEAM_ERROR_ARTIFACT, app.NoEngine: C.SEAM_ERROR_ENGINE, app.TooLong: C.SEAM_ERROR_TOO_LONG,
	app.Busy: C.SEAM_ERROR_BUSY, app.Closed: C.SEAM_ERROR_CLOSED,
}

// guard does the work of an exported function, so that no panic or bad address in it reaches C.
func guard(work func() error) (failure *C.seam_error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			failure = newError(C.SEAM_ERROR_INTERNAL, app.Errorf(app.Failed, "internal error in Seam: %v; please report it", fault))
		}
	}()
	if err := work(); err != nil {
		return newError(codes[app.KindOf(err)], err)
	}
	return nil
}

// quietly is guard for a function that returns nothing.
func quietly(work func() error) { C.free(unsafe.Pointer(guard(work))) }

// newError returns one block of C's memory, with the message after the struct.
func newError(code C.seam_code, err error) *C.seam_error {
	block := C.CBytes(slices.Concat(make([]byte, C.sizeof_seam_error), []byte(option.Flags(err.Error())), []byte{0}))
	failure := (*C.seam_error)(block)
	failure.code, failure.message = code, (*C.char)(unsafe.Add(block, C.sizeof_seam_error))
	return failure
}

func badArgument(format string, args ...any) error {
	return app.Errorf(app.BadArgument, format, args...)
}

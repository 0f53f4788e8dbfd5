package ort

import (
	"errors"
	"unsafe"
)

// HasLibrary reports whether the system's loader finds a library.
func HasLibrary(name string) bool {
	library, err := openLibrary(name, false)
	if err == nil {
		closeLibrary(library)
	}
	return err == nil
}

// qnnInterface is the start of QNN's QnnInterface_t, which every version has.
type qnnInterface struct {
	_ uint32     // backendId
	_ uintptr    // providerName
	_ [6]uint32  // apiVersion
	_ [4]uintptr // the functions before backendGetBuildId

	getBuildID uintptr
}

// BuildID asks a QNN backend for its version, such as "v2.51.0.260101".
func BuildID(backendPath string) (string, error) {
	library, err := openLibrary(backendPath, false)
	if err != nil {
		return "", err
	}
	defer closeLibrary(library)
	getProviders, err := symbol(library, "QnnInterface_getProviders")
	if err != nil {
		return "", err
	}
	var list **qnnInterface
	var count uint32
	var id uintptr
	if invoke(getProviders, uintptr(unsafe.Pointer(&list)), uintptr(unsafe.Pointer(&count))) != 0 || count == 0 ||
		(*list).getBuildID == 0 || invoke((*list).getBuildID, uintptr(unsafe.Pointer(&id))) != 0 {
		return "", errors.New(backendPath + " does not state its version")
	}
	return goString(id), nil
}

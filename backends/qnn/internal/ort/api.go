// Package ort calls the few functions of ONNX Runtime's C API that Seam needs, without cgo.
package ort

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"
)

// apiVersion is the oldest that has every function below.
const apiVersion = 24

// function is a position in struct OrtApi, which only ever grows.
type function int

const (
	getErrorMessage           function = 2
	createEnv                 function = 3
	createEnvWithCustomLogger function = 4
	disableTelemetryEvents    function = 6
	createSession             function = 7
	createSessionFromArray    function = 8
	run                       function = 9
	createSessionOptions      function = 10
	setIntraOpNumThreads      function = 24
	createTensorWithData      function = 49
	createCPUMemoryInfo       function = 69
	allocatorAlloc            function = 75
	allocatorFree             function = 76
	releaseStatus             function = 93
	releaseSession            function = 95
	releaseValue              function = 96
	releaseSessionOptions     function = 100
	overrideFreeDimension     function = 124
	addSessionConfigEntry     function = 130
	createAllocator           function = 131
	releaseAllocator          function = 132
	setDynamicOptions         function = 284
	registerProviderLibrary   function = 301
	getDevices                function = 303
	appendProvider            function = 304
	deviceProviderName        function = 312
	createMemoryInfo          function = 320
	getAssignment             function = 407
	assignedProviderName      function = 408
	assignedNodes             function = 409
	assignedNodeName          function = 410
	assignedNodeOp            function = 412

	functionCount = 413
)

// handle points to one of the library's objects.
type handle = uintptr

// ProviderName is what ONNX Runtime calls Qualcomm's provider.
const ProviderName = "QNNExecutionProvider"

// Runtime is ONNX Runtime with the QNN provider registered. A process loads at most one, and
// never unloads it.
type Runtime struct {
	Version string

	functions *[functionCount]uintptr
	env       handle
	// The kinds of memory that a tensor can lie in.
	ordinary, shared handle
	devices          []handle
}

// Load loads the two libraries. Their log goes to TakeLog, or if toStderr is set to standard error.
func Load(runtimePath, providerPath string, toStderr bool) (*Runtime, error) {
	if err := SetEnv("ORT_DISABLE_TELEMETRY", "1"); err != nil {
		return nil, err
	}
	library, err := openLibrary(runtimePath, true)
	if err != nil {
		return nil, err
	}
	getBase, err := symbol(library, "OrtGetApiBase")
	if err != nil {
		return nil, err
	}
	base := pointerAt[struct{ getAPI, getVersion uintptr }](invoke(getBase))
	r := &Runtime{Version: goString(invoke(base.getVersion))}
	var major, minor int
	if _, err := fmt.Sscanf(r.Version, "%d.%d", &major, &minor); err == nil && major == 1 && minor >= apiVersion {
		r.functions = pointerAt[[functionCount]uintptr](invoke(base.getAPI, apiVersion))
	}
	if r.functions == nil {
		return nil, fmt.Errorf("%s is ONNX Runtime %s, but 1.%d or later is needed", runtimePath, r.Version, apiVersion)
	}
	return r, r.start(providerPath, toStderr)
}

// SetEnv sets a variable for the libraries, and for child processes.
func SetEnv(name, value string) error {
	if err := os.Setenv(name, value); err != nil {
		return err
	}
	return setLibraryEnv(name, value)
}

func (r *Runtime) start(providerPath string, toStderr bool) (err error) {
	const deviceAllocator, defaultMemory = 0, 0
	const onCPU, qualcomm, hostAccessible = 0, 0x5143, 5
	var list *handle
	var count uintptr
	if toStderr {
		err = r.call(createEnv, severityWarning, uintptr(cString("seam")), uintptr(unsafe.Pointer(&r.env)))
	} else {
		err = r.call(createEnvWithCustomLogger, logCallback(), 0, severityWarning, uintptr(cString("seam")), uintptr(unsafe.Pointer(&r.env)))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(
		r.call(disableTelemetryEvents, r.env),
		r.call(createCPUMemoryInfo, deviceAllocator, defaultMemory, uintptr(unsafe.Pointer(&r.ordinary))),
		r.call(createMemoryInfo, uintptr(cString("QnnHtpShared")), onCPU, qualcomm, 0, hostAccessible, 0, deviceAllocator, uintptr(unsafe.Pointer(&r.shared))),
		r.call(registerProviderLibrary, r.env, uintptr(cString(ProviderName)), uintptr(cPath(providerPath))),
		r.call(getDevices, r.env, uintptr(unsafe.Pointer(&list)), uintptr(unsafe.Pointer(&count))),
	); err != nil {
		return err
	}
	for _, device := range unsafe.Slice(list, count) {
		if goString(invoke(r.functions[deviceProviderName], device)) == ProviderName {
			r.devices = append(r.devices, device)
		}
	}
	if len(r.devices) == 0 {
		return fmt.Errorf("%s loads, but offers no device on %s/%s", providerPath, runtime.GOOS, runtime.GOARCH)
	}
	return nil
}

// call calls a function that returns a status.
//
//go:uintptrescapes
func (r *Runtime) call(f function, args ...uintptr) error {
	return r.check(invoke(r.functions[f], args...))
}

func (r *Runtime) check(status handle) error {
	if status == 0 {
		return nil
	}
	defer r.release(releaseStatus, status)
	return errors.New(goString(invoke(r.functions[getErrorMessage], status)))
}

func (r *Runtime) release(f function, h handle) {
	if h != 0 {
		invoke(r.functions[f], h)
	}
}

// pointerAt views memory that the library owns.
func pointerAt[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

func goString(address uintptr) string {
	start, length := pointerAt[byte](address), 0
	for start != nil && *(*byte)(unsafe.Add(unsafe.Pointer(start), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(start, length))
}

func cString(s string) unsafe.Pointer { return unsafe.Pointer(&append([]byte(s), 0)[0]) }

// cStrings returns an array of strings, which stays valid until pins is unpinned.
func cStrings(pins *runtime.Pinner, list []string) unsafe.Pointer {
	array := make([]unsafe.Pointer, len(list)+1)
	for i, s := range list {
		array[i] = cString(s)
		pins.Pin(array[i])
	}
	pins.Pin(&array[0])
	return unsafe.Pointer(&array[0])
}

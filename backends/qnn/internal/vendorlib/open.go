package vendorlib

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/ir/target"
)

// Emulated says that this machine has no HTP, so that Qualcomm's runtime emulates one.
const Emulated = runtime.GOARCH != "arm64"

// Loaded is the runtime, in this process.
type Loaded struct {
	*Libraries
	Runtime *ort.Runtime

	// noFastRPC says that sessions do not open with memory that is shared with the DSP.
	noFastRPC atomic.Bool
}

// process holds the outcome of the one load that a process can make.
var process struct {
	sync.Mutex
	loaded *Loaded
	err    error
}

// Load loads the libraries that Find finds in dirs. Once it has tried to, later calls have the same
// outcome, whatever their dirs.
func Load(dirs ...string) (*Loaded, error) {
	return loadOnce(func() *Libraries { return Find(dirs...) }, false)
}

// Load is the function Load for libraries that have been found. toStderr sends their log to standard
// error, so that they never call back into Go.
func (l *Libraries) Load(toStderr bool) (*Loaded, error) {
	return loadOnce(func() *Libraries { return l }, toStderr)
}

func loadOnce(find func() *Libraries, toStderr bool) (*Loaded, error) {
	process.Lock()
	defer process.Unlock()
	if process.loaded == nil && process.err == nil {
		l := find()
		if err := l.Check(); err != nil {
			return nil, err
		}
		process.loaded, process.err = l.load(toStderr)
	}
	return process.loaded, process.err
}

func (l *Libraries) load(toStderr bool) (*Loaded, error) {
	if !Emulated && runtime.GOOS != "windows" {
		if err := ort.SetEnv(dspVariable, dspPath(filepath.Dir(l.Backend), ort.Env(dspVariable))); err != nil {
			return nil, err
		}
	}
	r, err := ort.Load(l.Runtime, l.Provider, toStderr)
	if err == nil && l.SDKVersion == "" {
		l.SDKVersion, err = ort.BuildID(l.Backend)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w; %s", ErrMissing, err, install())
	}
	loaded := &Loaded{Libraries: l, Runtime: r}
	// On Windows, only the provider knows where the library is.
	loaded.noFastRPC.Store((Emulated || runtime.GOOS != "windows") && !ort.HasLibrary("libcdsprpc.so"))
	return loaded, nil
}

const (
	// dspVariable lists, between semicolons, the folders from which the DSP loads its half of the backend.
	dspVariable = "ADSP_LIBRARY_PATH"
	// systemDSPFolders are those of Android and of Linux, which setting the variable may hide.
	systemDSPFolders = "/vendor/lib/rfsa/adsp;/vendor/dsp/cdsp;/system/lib/rfsa/adsp;/usr/lib/rfsa/adsp;/usr/lib/dsp/cdsp;/dsp"
)

// dspPath puts dir before the present folders, since a device's own copy of the backend is of another version.
func dspPath(dir, present string) string {
	others := slices.DeleteFunc(strings.Split(cmp.Or(present, systemDSPFolders), ";"), func(other string) bool { return other == dir })
	return strings.Join(append([]string{dir}, others...), ";")
}

// Open opens a model for an SoC, with memory that is shared with the DSP if there is any. Unless c
// says otherwise, a node that the HTP does not take is an error, never a silent move to the CPU.
func (l *Loaded) Open(c ort.Config, soc *target.Target) (*ort.Session, error) {
	session := map[string]string{"session.disable_cpu_ep_fallback": "1"}
	provider := l.providerOptions(soc)
	maps.Copy(session, c.Session)
	maps.Copy(provider, c.Provider)
	_, chosen := c.Provider[ort.SharedMemoryOption]
	c.Session, c.Provider = session, provider
	tries := !chosen && !l.noFastRPC.Load()
	if tries {
		provider[ort.SharedMemoryOption] = "1"
	}
	ort.TakeLog()
	s, err := l.Runtime.Open(c)
	if err != nil && tries {
		delete(provider, ort.SharedMemoryOption)
		ort.TakeLog()
		if s, err = l.Runtime.Open(c); err == nil {
			l.noFastRPC.Store(true)
		}
	}
	if err != nil {
		return nil, Explain(err)
	}
	return s, nil
}

package vendorlib

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/ir/target"
)

// Emulated says that this machine has no HTP, so that Qualcomm's runtime emulates one.
const Emulated = runtime.GOARCH != "arm64"

// Loaded is the runtime, in this process.
type Loaded struct {
	*Libraries
	Runtime *ort.Runtime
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
	process.Lock()
	defer process.Unlock()
	if process.loaded == nil && process.err == nil {
		l := Find(dirs...)
		if err := l.Check(); err != nil {
			return nil, err
		}
		process.loaded, process.err = l.load()
	}
	return process.loaded, process.err
}

func (l *Libraries) load() (*Loaded, error) {
	if !Emulated && runtime.GOOS != "windows" {
		if err := ort.SetEnv(dspVariable, dspPath(filepath.Dir(l.Backend), ort.Env(dspVariable))); err != nil {
			return nil, err
		}
	}
	r, err := ort.Load(l.Runtime, l.Provider)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; %s", ErrMissing, err, install())
	}
	return &Loaded{l, r}, nil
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

// Open opens a model for an SoC. Unless c says otherwise, a node that the HTP does not take is
// an error, never a silent move to the CPU.
func (l *Loaded) Open(c ort.Config, soc *target.Target) (*ort.Session, error) {
	session := map[string]string{"session.disable_cpu_ep_fallback": "1"}
	provider := map[string]string{
		"backend_path":                  l.Backend,
		"soc_model":                     strconv.Itoa(soc.SoCModel),
		"enable_htp_fp16_precision":     "1",
		"offload_graph_io_quantization": "0",
	}
	if mib := soc.VTCMBytes >> 20; mib > 0 && !slices.Contains(soc.Assumed, "vtcm_mib") {
		provider["vtcm_mb"] = strconv.FormatInt(mib, 10)
	}
	maps.Copy(session, c.Session)
	maps.Copy(provider, c.Provider)
	c.Session, c.Provider = session, provider
	ort.TakeLog()
	s, err := l.Runtime.Open(c)
	if err != nil {
		return nil, Explain(err)
	}
	return s, nil
}

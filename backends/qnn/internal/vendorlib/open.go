package vendorlib

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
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

// Load finds and loads the libraries, once.
var Load = sync.OnceValues(func() (*Loaded, error) {
	l := Find()
	if err := l.Check(); err != nil {
		return nil, err
	}
	r, err := ort.Load(l.Runtime, l.Provider)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; run `%s`", ErrMissing, err, InstallCommand)
	}
	return &Loaded{l, r}, nil
})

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

// Package provider runs HTP regions on Qualcomm's own runtime: ONNX Runtime's QNN provider,
// loaded at run time. On x86 that runtime emulates the HTP.
//
// Importing this package is how a program opts in. On Linux it makes the program link the C
// library dynamically, unless it is built with -tags noqnn, which leaves the loader out.
package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
	"github.com/seam/seam/backends/qnn/speed"
	"github.com/seam/seam/internal/system/atomicfile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/target"
)

// Emulated says that Qualcomm's runtime emulates the HTP on this machine, so that its speed says
// nothing of a device's.
const Emulated = vendorlib.Emulated

// ErrMissing is wrapped by the errors that say that the libraries are not to be had.
var ErrMissing = vendorlib.ErrMissing

// Options configure an Offloader. The zero value runs a model on the SoC that it was compiled for.
type Options struct {
	// Device is the SoC to run on, or to emulate. A region that was prepared for another is
	// prepared again.
	Device *target.Target
	// Compiler, if set, prepares the regions that need it, so that a crash of Qualcomm's
	// compiler is an error and not the end of this process.
	Compiler *Compiler
	// Notice, if set, is told why a prepared region is prepared again.
	Notice func(message string)
	// PreparedOnly makes a region an error if it has no context that serves here, so that
	// Qualcomm's compiler never runs.
	PreparedOnly bool
	// LibraryDirs, if set, are the only folders searched for Qualcomm's libraries, and the search reads
	// no environment. A process loads the libraries once, from wherever it first finds them.
	LibraryDirs []string
	// CacheDir is where a context's files are put while it loads. The default is the system's
	// temporary folder, in which an Android app may not write.
	CacheDir string
}

// ErrUnprepared is wrapped by the errors of Options.PreparedOnly.
var ErrUnprepared = errors.New("the model is not prepared for this NPU")

// Offloader runs a model's HTP regions for an engine (see engine.Options).
type Offloader struct {
	model       *model.Model
	options     Options
	libraries   *vendorlib.Loaded
	bindings    []*ort.Binding
	performance atomic.Pointer[string]
}

// New loads Qualcomm's runtime for m.
func New(m *model.Model, o Options) (*Offloader, error) {
	if !m.Target.HasHTP() {
		return nil, option.Errorf("the model is compiled for the CPU alone, so the qnn engine has nothing to run: compile it with ‹target› and an SoC")
	}
	if o.Device = cmp.Or(o.Device, m.Target); o.Notice == nil {
		o.Notice = func(string) {}
	}
	if o.PreparedOnly {
		if err := checkPrepared(m, o.Device); err != nil {
			return nil, err
		}
	}
	libraries, err := vendorlib.Load(o.LibraryDirs...)
	if err != nil {
		return nil, err
	}
	offloader := &Offloader{model: m, options: o, libraries: libraries}
	offloader.SetPerformanceMode("")
	return offloader, nil
}

// checkPrepared finds what it can without the libraries, which are large and never unloaded.
func checkPrepared(m *model.Model, device *target.Target) error {
	for _, e := range m.Entries {
		for _, region := range htpRegions(e) {
			if why := unfit(contexts.Find(m, e, region), device, ""); why != "" {
				return unprepared(e, region, why)
			}
		}
	}
	return nil
}

// unfit says why c, which may be nil, does not serve on a device. It is empty if c does.
func unfit(c *contexts.Context, device *target.Target, sdkVersion string) string {
	if c == nil {
		return "has no context binary"
	}
	if misfit := c.Misfit(device, sdkVersion); misfit != "" {
		return "was prepared for another " + misfit
	}
	if c.Shared && Emulated {
		return "shares its weights, which the emulator cannot load"
	}
	return ""
}

func unprepared(e *model.Entry, region int, why string) error {
	return fmt.Errorf("%w: region %d of entry %q %s", ErrUnprepared, region, e.Name, why)
}

// Name implements device.Executor.
func (*Offloader) Name() string { return "qnn" }

// SetPerformanceMode sets the HTP's clock for later runs, by one of the provider's names, such as
// "burst", "sustained_high_performance" or "power_saver". It is safe to call during a run.
func (o *Offloader) SetPerformanceMode(mode string) { o.performance.Store(&mode) }

// Prepare implements device.Executor.
func (o *Offloader) Prepare(e *model.Entry, region int, g *ir.Graph) (func(context.Context, []*ir.Tensor, []*ir.Tensor) error, error) {
	session, err := o.openPrepared(e, region)
	if err != nil {
		return nil, err
	}
	if session == nil {
		g = speed.Region(g.Clone(), e.Plan.Regions[region])
	}
	return o.bind(session, g)
}

// bind makes g runnable on session, or if that is nil on a new one.
func (o *Offloader) bind(session *ort.Session, g *ir.Graph) (func(context.Context, []*ir.Tensor, []*ir.Tensor) error, error) {
	export, err := qnn.NewExport(g, "region")
	if err != nil {
		return nil, err
	}
	if session == nil {
		if session, err = o.openGraph(export, g); err != nil {
			return nil, err
		}
	}
	binding := session.Bind(names(export.Inputs), names(export.Outputs))
	o.bindings = append(o.bindings, binding)
	return func(_ context.Context, out, in []*ir.Tensor) error {
		if err := binding.Run(out, in, *o.performance.Load()); err != nil {
			return vendorlib.Explain(err)
		}
		return nil
	}, nil
}

func names(ports []ir.Output) []string {
	list := make([]string, len(ports))
	for i, p := range ports {
		list[i] = p.Name
	}
	return list
}

// openPrepared returns nil if the region has no context that serves here.
func (o *Offloader) openPrepared(e *model.Entry, region int) (*ort.Session, error) {
	c := contexts.Find(o.model, e, region)
	why := unfit(c, o.options.Device, o.libraries.SDKVersion)
	if why == "" {
		session, err := o.openContext(c)
		if err == nil {
			return session, nil
		}
		why = "does not load: " + err.Error()
	}
	if o.options.PreparedOnly {
		return nil, unprepared(e, region, why)
	}
	if c != nil {
		o.options.Notice(fmt.Sprintf("region %d of entry %q %s; preparing it again from its graph", region, e.Name, why))
	}
	return nil, nil
}

func (o *Offloader) openContext(c *contexts.Context) (session *ort.Session, err error) {
	if c.BinaryName == "" {
		return o.libraries.Open(ort.Config{Bytes: c.Model}, o.options.Device)
	}
	err = atomicfile.InScratchUnder(o.options.CacheDir, func(dir string) error {
		config, err := writeContext(c, dir)
		if err == nil {
			session, err = o.libraries.Open(config, o.options.Device)
		}
		return err
	})
	return session, err
}

// writeContext puts a context's files in dir, and returns how to open them.
func writeContext(c *contexts.Context, dir string) (ort.Config, error) {
	config := ort.Config{Path: filepath.Join(dir, "region.onnx")}
	if c.Shared {
		config.Session = map[string]string{shareContexts: "1"}
	}
	err := os.WriteFile(config.Path, c.Model, 0o600)
	if err == nil && c.BinaryName != "" {
		err = os.WriteFile(filepath.Join(dir, c.BinaryName), c.Binary, 0o600)
	}
	return config, err
}

func (o *Offloader) openGraph(export *qnn.Export, g *ir.Graph) (*ort.Session, error) {
	if device := o.options.Device; o.model.Target.FP16 && !device.FP16 && computesInFloat(g) {
		return nil, option.Errorf("it computes in fp16, which %v has and %v lacks: compile for that SoC, with ‹precision› w8a16", o.model.Target, device)
	}
	if o.options.Compiler != nil {
		compiled, err := o.options.Compiler.compile(context.Background(), o.options.Device, g)
		if err != nil {
			return nil, err
		}
		return o.openContext(compiled[0])
	}
	data, err := export.Bytes()
	if err != nil {
		return nil, option.Errorf("%w: compile with ‹prepare›", err)
	}
	return o.libraries.Open(ort.Config{Bytes: data}, o.options.Device)
}

func computesInFloat(g *ir.Graph) bool {
	for _, n := range g.Nodes {
		if len(n.In) > 0 && n.In[0] != nil && n.In[0].DType.IsFloat() && n.Out[0].DType.IsFloat() && !op.KeepsBytes(n.Op) {
			return true
		}
	}
	return false
}

// Close implements device.Executor.
func (o *Offloader) Close() error {
	for _, b := range o.bindings {
		b.Close()
	}
	o.bindings = nil
	return nil
}

func inScratch(work func(dir string) error) error { return atomicfile.InScratch(work) }

package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/backends/qnn/internal/child"
	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/internal/system/atomicfile"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/target"
)

const shareContexts = "ep.share_ep_contexts"

// embeddedBytes is how large a region's ONNX file may be for its context to be embedded in
// another, which protobuf limits to 2 GB. Weights can grow as they are compiled.
var embeddedBytes int64 = 768 << 20

// Compiler runs Qualcomm's compiler and emulator in child processes, which are copies of this program
// that never reach its main function. Its zero value is ready, and it must not be copied.
type Compiler struct {
	// Command, if set, starts another program that links this version of the package, such as seam.
	// Without one, a C library has to run the compiler inside its host's process.
	Command []string
	// SeparateWeights makes Prepare give each variant a copy of the weights, so that the emulator can
	// load the result. By default they share one.
	SeparateWeights bool
	// ProviderOptions are passed to ONNX Runtime's QNN provider, over those that Seam sets.
	ProviderOptions map[string]string
	// Progress, if set, is told how many regions are done.
	Progress func(task string, done, total int64)
	// Emulation is the time, by estimate, that Prepare and Confirm may spend on one run of each
	// region, to check its values. Zero means DefaultEmulation, and a negative one runs none.
	Emulation time.Duration
	// Samples, if set, gives up to count samples of an entry's inputs for those runs. Random
	// ones are used otherwise.
	Samples func(ctx context.Context, m *model.Model, e *model.Entry, count int) ([][]*ir.Tensor, error)

	worker child.Worker
}

// Keep makes c use one child process for many models, until release is called.
func (c *Compiler) Keep() (release func()) { return c.worker.Keep() }

func (c *Compiler) report(task string, done, total int) {
	if c.Progress != nil {
		c.Progress(task, int64(done), int64(total))
	}
}

// job is where, with what and for which SoC the compiler runs.
type job struct {
	worker    *child.Worker
	command   []string
	libraries *vendorlib.Libraries
	options   map[string]string
	soc       *target.Target
	scratch   string // empty for the system's temporary folder
}

func (c *Compiler) job(soc *target.Target) job {
	return job{worker: &c.worker, command: c.Command, libraries: vendorlib.Find(), options: c.ProviderOptions, soc: soc}
}

func (j job) ask(ctx context.Context, dir string, r child.Request) (child.Reply, error) {
	options := map[string]string{}
	maps.Copy(options, j.options)
	maps.Copy(options, r.Session.Provider)
	r.Libraries, r.SoC, r.Session.Provider = j.libraries, j.soc, options
	return j.worker.Ask(ctx, j.command, dir, r)
}

// compile compiles one graph, or several over shared weights.
func (j job) compile(ctx context.Context, graphs ...*ir.Graph) (compiled []*contexts.Context, err error) {
	if len(graphs) > 1 {
		j.worker = &child.Worker{} // the sessions find each other through their process
		defer j.worker.Keep()()
	}
	err = atomicfile.InScratchUnder(j.scratch, func(dir string) error {
		for i, g := range graphs {
			one, err := j.compileIn(ctx, dir, g, i, len(graphs))
			if err != nil {
				return err
			}
			compiled = append(compiled, one)
		}
		// Only the last session writes the binary.
		var binary []byte
		if name := compiled[0].BinaryName; name != "" {
			binary, err = os.ReadFile(filepath.Join(dir, name))
		}
		for _, one := range compiled {
			one.Binary = binary
		}
		return err
	})
	return compiled, err
}

// compileIn compiles one of count graphs that go together. Its export is gone before the next is written.
func (j job) compileIn(ctx context.Context, dir string, g *ir.Graph, index, count int) (c *contexts.Context, _ error) {
	export, err := qnn.NewExport(g, "region")
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint("region", index)
	result := filepath.Join(dir, name+"_context.onnx")
	err = atomicfile.InScratchUnder(dir, func(own string) error {
		files, err := export.Save(filepath.Join(own, name+".onnx"))
		if err != nil {
			return err
		}
		session := map[string]string{"ep.context_enable": "1", "ep.context_file_path": result}
		switch info, err := os.Stat(files[len(files)-1]); {
		case count > 1 && index == count-1:
			session["ep.stop_share_ep_contexts"] = "1"
			fallthrough
		case count > 1:
			session[shareContexts], session["ep.context_node_name_prefix"] = "1", name
		case err == nil && info.Size() <= embeddedBytes:
			session["ep.context_embed_mode"] = "1"
		}
		_, err = j.ask(ctx, own, child.Request{Session: ort.Config{Path: files[0], Session: session}})
		return err
	})
	if err == nil {
		c, err = readContext(result)
	}
	if err != nil {
		return nil, err
	}
	c.SoC, c.SoCModel, c.Arch, c.VTCMBytes = j.soc.ID, j.soc.SoCModel, j.soc.Arch, j.soc.VTCMBytes
	c.Shared, c.Inputs, c.Outputs = count > 1, names(export.Inputs), names(export.Outputs)
	return c, nil
}

func names(ports []ir.Output) []string {
	list := make([]string, len(ports))
	for i, p := range ports {
		list[i] = p.Name
	}
	return list
}

// readContext reads the documented attributes of an EPContext node.
func readContext(path string) (_ *contexts.Context, err error) {
	c := &contexts.Context{}
	if c.Model, err = os.ReadFile(path); err != nil {
		return nil, fmt.Errorf("the QNN provider wrote no context: %w", err)
	}
	wrapper, err := onnxwire.Decode(c.Model)
	if err != nil {
		return nil, fmt.Errorf("the context that the QNN provider wrote: %w", err)
	}
	at := slices.IndexFunc(wrapper.Graph.Nodes, func(n *onnxwire.Node) bool { return n.Attribute("ep_cache_context") != nil })
	if at < 0 {
		return nil, errors.New("the QNN provider wrote a model without a context")
	}
	node := wrapper.Graph.Nodes[at]
	if version := node.Attribute("ep_sdk_version"); version != nil {
		c.SDKVersion = version.String
	}
	if embedded := node.Attribute("embed_mode"); embedded != nil && embedded.Int == 0 {
		c.BinaryName = filepath.Base(node.Attribute("ep_cache_context").String)
	}
	return c, nil
}

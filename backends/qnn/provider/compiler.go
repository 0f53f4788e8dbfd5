package provider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/backends/qnn/internal/child"
	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/internal/formats/onnxwire"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/target"
)

const (
	shareContexts = "ep.share_ep_contexts"
	// embeddedBytes is how large a region's ONNX file may be for its context to be embedded in
	// another, which protobuf limits to 2 GB. Weights can grow as they are compiled.
	embeddedBytes = 768 << 20
)

// Compiler runs Qualcomm's compiler and emulator in child processes. It must not be copied.
type Compiler struct {
	// Command starts a program that passes its last argument, which is added, to ServeCompiler.
	Command []string
	// ShareWeights makes Prepare compile the entries' regions over one copy of their weights.
	// The emulator cannot load the result.
	ShareWeights bool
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

// ServeCompiler is the whole work of a Compiler's child process.
func ServeCompiler(argument string) error { return child.Serve(argument) }

func (c *Compiler) report(task string, done, total int) {
	if c.Progress != nil {
		c.Progress(task, int64(done), int64(total))
	}
}

// compile compiles one graph, or several over shared weights.
func (c *Compiler) compile(ctx context.Context, soc *target.Target, graphs ...*ir.Graph) (compiled []*contexts.Context, err error) {
	err = inScratch(func(dir string) error {
		request := child.Request{SoC: soc}
		for i, g := range graphs {
			config, err := writeRegion(g, filepath.Join(dir, fmt.Sprint("region", i)), i, len(graphs))
			if err != nil {
				return err
			}
			request.Sessions = append(request.Sessions, config)
		}
		if _, err := c.worker.Ask(ctx, c.Command, dir, request); err != nil {
			return err
		}
		for _, config := range request.Sessions {
			one, err := readContext(config.Session["ep.context_file_path"])
			if err != nil {
				return err
			}
			one.SoC, one.SoCModel, one.Arch, one.VTCMBytes, one.Shared = soc.ID, soc.SoCModel, soc.Arch, soc.VTCMBytes, len(graphs) > 1
			compiled = append(compiled, one)
		}
		return nil
	})
	return compiled, err
}

// writeRegion exports one of count graphs that are compiled together.
func writeRegion(g *ir.Graph, stem string, index, count int) (ort.Config, error) {
	config := ort.Config{Path: stem + ".onnx", Session: map[string]string{"ep.context_enable": "1", "ep.context_file_path": stem + "_context.onnx"}}
	export, err := qnn.NewExport(g, "region")
	if err != nil {
		return config, err
	}
	files, err := export.Save(config.Path)
	if err != nil {
		return config, err
	}
	info, err := os.Stat(files[len(files)-1])
	switch {
	case count > 1 && index == count-1:
		config.Session["ep.stop_share_ep_contexts"] = "1"
		fallthrough
	case count > 1:
		config.Session[shareContexts] = "1"
	case err == nil && info.Size() <= embeddedBytes:
		config.Session["ep.context_embed_mode"] = "1"
	}
	return config, err
}

// readContext reads the documented attributes of an EPContext node, and the file that it names.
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
		c.Binary, err = os.ReadFile(filepath.Join(filepath.Dir(path), c.BinaryName))
	}
	return c, err
}

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/reference"
)

const maxThreads = 1024

// offloaders start what runs the HTP regions for the engines that are not wholly on Seam's
// kernels. Their files add them.
var offloaders = map[string]func(*cobra.Command, *model.Model) (model.Offloader, error){}

// engineFlags are the flags of every command that executes a model.
type engineFlags struct {
	name    string
	options engine.Options
	// offloader is that of the engine last started, if it has one.
	offloader model.Offloader
}

func engineNames() []string {
	return append([]string{"native", "reference"}, slices.Sorted(maps.Keys(offloaders))...)
}

func addEngineFlags(cmd *cobra.Command) *engineFlags {
	f := &engineFlags{}
	cmd.Flags().StringVar(&f.name, "engine", "native", "what executes the model: "+strings.Join(engineNames(), ", "))
	cmd.Flags().IntVar(&f.options.Threads, "threads", 0, "the number of workers (default: every CPU that the process may use)")
	addDeviceFlag(cmd)
	completeWith(cmd, "engine", engineNames()...)
	return f
}

// check refuses bad flags before any long work.
func (f *engineFlags) check() error {
	if !slices.Contains(engineNames(), f.name) {
		return fmt.Errorf("--engine %s is unknown: choose among %s", f.name, strings.Join(engineNames(), ", "))
	}
	if f.options.Threads < 0 || f.options.Threads > maxThreads {
		return fmt.Errorf("--threads must be between 1 and %d", maxThreads)
	}
	return nil
}

// start returns the engine that the flags name, for m. The caller closes it.
func (f *engineFlags) start(cmd *cobra.Command, m *model.Model) (_ model.Engine, err error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	if f.name == "reference" {
		return &reference.Engine{}, nil
	}
	o := f.options
	if offload := offloaders[f.name]; offload != nil {
		if o.Offloader, err = offload(cmd, m); err != nil {
			return nil, err
		}
		f.offloader = o.Offloader
	}
	e, err := engine.New(o)
	if err != nil && o.Offloader != nil {
		err = errors.Join(err, o.Offloader.Close())
	}
	if err != nil {
		return nil, err
	}
	return e, nil
}

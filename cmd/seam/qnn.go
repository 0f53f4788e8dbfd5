package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/seam/seam"
	"github.com/seam/seam/backends/qnn/provider"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/internal/system/chatter"
	"github.com/seam/seam/internal/system/machine"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/partition/soc"
)

const compilerCommandName = "qnn-compiler"

func init() {
	offloaders["qnn"] = startQNN
	register(func() *cobra.Command {
		return &cobra.Command{
			Use: compilerCommandName, Short: "The child process in which Seam runs Qualcomm's compiler", Hidden: true, Args: cobra.ExactArgs(1),
			RunE: func(_ *cobra.Command, args []string) error { return provider.ServeCompiler(args[0]) },
		}
	})
}

// vendorCompiler runs Qualcomm's compiler in copies of this program.
func vendorCompiler() *provider.Compiler {
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0]
	}
	return &provider.Compiler{Command: []string{self, compilerCommandName}, Progress: display.Report}
}

// keepOutChatter protects the standard output of a command that loads Qualcomm's libraries.
func keepOutChatter(cmd *cobra.Command, _ []string) error {
	if engine, _ := cmd.Flags().GetString("engine"); engine != "qnn" && cmd.Name() != "doctor" {
		return nil
	}
	stdout, err := chatter.Divert()
	if err == nil {
		cmd.Root().SetOut(stdout)
	}
	return err
}

func addDeviceFlag(cmd *cobra.Command) {
	cmd.Flags().String("soc", "", "with --engine qnn, the `SoC` to run on or emulate (default: this machine's, else the model's target)")
	_ = cmd.RegisterFlagCompletionFunc("soc", completeTargets)
}

func startQNN(cmd *cobra.Command, m *model.Model) (_ device.Executor, err error) {
	options := provider.Options{
		Device: machine.This().SoC(soc.All()), Compiler: vendorCompiler(),
		Notice: func(message string) { say(cmd, "note: %s", message) },
	}
	if name, _ := cmd.Flags().GetString("soc"); name != "" {
		if options.Device, err = soc.Lookup(name); err != nil {
			return nil, err
		}
	}
	offloader, err := provider.New(m, options)
	if err != nil {
		return nil, err
	}
	if provider.Emulated {
		say(cmd, "note: HTP regions run on Qualcomm's emulator, which is slow: its speed says nothing of a device's")
	}
	return offloader, nil
}

// addPrepareFlags adds compile's --prepare. The result applies it to the options.
func addPrepareFlags(cmd *cobra.Command) func(*seam.Options) error {
	compiler := vendorCompiler()
	prepare := cmd.Flags().Bool("prepare", false, "compile each HTP region ahead of time with Qualcomm's compiler, and check its values on their emulator (see seam doctor)")
	cmd.Flags().BoolVar(&compiler.ShareWeights, "share-weights", false,
		"with --prepare, store the entries' weights once; the x86 emulator cannot load such contexts")
	emulation := addEmulationFlag(cmd, "--prepare")
	return func(o *seam.Options) error {
		if !*prepare {
			if compiler.ShareWeights {
				return errors.New("--share-weights applies only with --prepare")
			}
			return emulation.refuse()
		}
		o.Prepare = emulation.configure(compiler, o.Quantization.Calibration).Prepare
		return compiler.Ready(o.Target)
	}
}

// emulationFlag is --emulate-for, which goes with the flag named by beside.
type emulationFlag struct {
	cmd    *cobra.Command
	beside string
	limit  *time.Duration
}

func addEmulationFlag(cmd *cobra.Command, beside string) emulationFlag {
	return emulationFlag{cmd, beside, cmd.Flags().Duration("emulate-for", provider.DefaultEmulation,
		"with "+beside+", the estimated `time` that running the regions on the emulator may take; 0 runs none")}
}

// refuse is for when the flag that it goes with is absent.
func (f emulationFlag) refuse() error {
	if f.cmd.Flags().Changed("emulate-for") {
		return fmt.Errorf("--emulate-for applies only with %s", f.beside)
	}
	return nil
}

// configure makes c run regions within the limit, on the calibration data if there is any.
func (f emulationFlag) configure(c *provider.Compiler, calibration string) *provider.Compiler {
	if c.Emulation = *f.limit; c.Emulation == 0 {
		c.Emulation = -1
	}
	c.Samples = func(ctx context.Context, m *model.Model, e *model.Entry, count int) (samples [][]*ir.Tensor, _ error) {
		if calibration == "" || m.Task() == model.Logits {
			return nil, nil
		}
		set, err := dataset.Open(ctx, calibration, m, dataset.Options{Limit: count * len(m.Entries)})
		if err != nil {
			return nil, err
		}
		for i := 0; i < set.Len() && len(samples) < count; i++ {
			sample, err := set.Sample(ctx, i)
			if err != nil {
				return nil, err
			}
			if m.Entries[sample.Entry] == e {
				samples = append(samples, sample.Inputs)
			}
		}
		return samples, nil
	}
	return c
}

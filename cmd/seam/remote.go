package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/seam/seam"
	"github.com/seam/seam/backends/qnn/provider"
	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/internal/system/atomicfile"
	"github.com/seam/seam/internal/tools/remote"
)

func init() {
	register(func() *cobra.Command {
		return &cobra.Command{
			Use: remote.AgentCommand, Short: "The device's side of --remote", Hidden: true, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return remote.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), seam.Version())
			},
		}
	})
}

// statusError is the exit status of a command that ran on a device, and has said there what was wrong.
type statusError int

func (s statusError) Error() string { return fmt.Sprint("exit status ", int(s)) }

type remoteFlags struct {
	set       *pflag.FlagSet
	address   string
	libraries []string
	job       remote.Job
	// compile is nil for a command that takes no MODEL.
	compile *compileFlags
}

// allowRemote lets a command, whose RunE is set, run on a device.
func allowRemote(cmd *cobra.Command, compile *compileFlags) {
	f := &remoteFlags{set: pflag.NewFlagSet("remote", pflag.ContinueOnError), compile: compile}
	f.set.StringVar(&f.address, "remote", "", "run on this `device`: adb, adb:SERIAL or ssh:HOST")
	f.set.StringVar(&f.job.Program, "remote-seam", "", "with --remote, the `file` of the device's build of seam (default: seam-OS-ARCH beside this one)")
	f.set.StringArrayVar(&f.libraries, "remote-libs", nil,
		"with --remote, a `folder` of Qualcomm's libraries to copy, or device:PATH for one that is there; repeatable")
	f.set.StringVar(&f.job.Dir, "remote-dir", "", "with --remote, the device's `folder` to work under (default: its temporary one)")
	f.set.DurationVar(&f.job.Patience, "remote-timeout", remote.DefaultPatience, "with --remote, give up on a device that is out of reach for this `time`")
	cmd.Flags().AddFlagSet(f.set)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if list, ok := flag.Value.(pflag.SliceValue); ok && flag.Value.Type() == "float64Slice" {
			flag.Value = &typedList{Value: flag.Value, SliceValue: list}
		}
	})
	here := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.set.Changed("remote") {
			return atomicfile.InScratch(func(scratch string) error { return f.run(cmd, args, scratch) })
		} else if unused := changedFlags(f.set); unused != nil {
			return fmt.Errorf("%s applies only with --remote", unused[0])
		}
		return here(cmd, args)
	}
}

func (f *remoteFlags) check() (err error) {
	if f.job.Patience < remote.LeastPatience {
		return fmt.Errorf("--remote-timeout must be at least %v", remote.LeastPatience)
	}
	if info, err := os.Stat(f.job.Program); f.job.Program != "" && (err != nil || !info.Mode().IsRegular()) {
		return fmt.Errorf("--remote-seam %s is no file: name the device's build of seam", f.job.Program)
	}
	f.job.Address, err = remote.ParseAddress(f.address)
	return err
}

func (f *remoteFlags) run(cmd *cobra.Command, args []string, scratch string) (err error) {
	if err := f.check(); err != nil {
		return err
	}
	job := &f.job
	if job.Files, err = remote.NewFiles(scratch); err != nil {
		return err
	}
	for _, dir := range f.libraries {
		if err := job.Files.AddLibraries(dir); err != nil {
			return err
		}
	}
	line := &remoteLine{cmd: cmd, flags: f, files: job.Files, scratch: scratch}
	if job.Args, err = line.translate(args); err != nil {
		return err
	}
	paths := strings.NewReplacer(line.renamed...)
	place := strings.NewReplacer("on this machine", "on "+f.address, "measured here", "measured on "+f.address)
	var lastRemark string
	remarks := &lineWriter{use: func(text string) {
		lastRemark = text
		say(cmd, "%s", place.Replace(paths.Replace(job.Unmirror(text))))
	}}
	// An answer is shown as it comes. Any other result waits until the files that it names are here.
	var held bytes.Buffer
	answer := &answerWriter{w: cmd.OutOrStdout()}
	if job.Stdout, job.Stderr = &held, remarks; line.prompted && !wantsJSON(cmd) {
		job.Stdout = streamedAnswer{answer}
	}
	job.Version, job.Progress, job.Notice = seam.Version(), display.Report, func(text string) { say(cmd, "warning: %s", text) }
	result, err := job.Run(cmd.Context())
	answer.endLine()
	if remarks.flush(); err != nil {
		return err
	}
	if result.Status == exitDone || result.Status == exitGate {
		if err := keepReturned(cmd, result.Files); err != nil {
			return err
		}
	}
	clearProgress()
	text := job.Unmirror(held.String())
	if !wantsJSON(cmd) {
		text = usertext.Lines(place.Replace(paths.Replace(text)))
	}
	if _, err := io.WriteString(cmd.OutOrStdout(), text); err != nil || result.Status == exitDone {
		return err
	}
	if f.libraries == nil && strings.Contains(text+lastRemark, provider.ErrMissing.Error()) {
		say(cmd, "note: that is on the device, to which --remote-libs copies Qualcomm's libraries")
	}
	return statusError(min(result.Status, exitBadInput))
}

// keepReturned moves the files that a device wrote into place, as the command would have written them here.
func keepReturned(cmd *cobra.Command, files map[string]string) error {
	var stale []string
	if dir, _ := cmd.Flags().GetString(outputDirFlag); dir != "" && len(files) > 0 {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return fmt.Errorf("%w: give --output-dir a folder that can be written", err)
		}
		stale = slices.DeleteFunc(savedOutputs(dir), func(path string) bool { return files[path] != "" })
	}
	cache, _ := cmd.Flags().GetString("cache-file")
	for _, path := range slices.Sorted(maps.Keys(files)) {
		write := atomicfile.Write
		if path == filepath.Clean(cache) {
			write = atomicfile.WritePrivate
		}
		if err := write(path, func(w io.Writer) error {
			arrived, err := os.Open(files[path])
			if err == nil {
				_, err = io.Copy(w, arrived)
				err = errors.Join(err, arrived.Close())
			}
			return err
		}); err != nil {
			return err
		}
	}
	return removeStaleOutputs(stale)
}

type streamedAnswer struct{ *answerWriter }

func (s streamedAnswer) Write(p []byte) (int, error) {
	clearProgress()
	return len(p), s.write(string(p))
}

// lineWriter passes on whole lines.
type lineWriter struct {
	use  func(line string)
	rest string
}

func (w *lineWriter) Write(p []byte) (int, error) {
	lines := strings.Split(w.rest+string(p), "\n")
	for _, line := range lines[:len(lines)-1] {
		w.use(line)
	}
	w.rest = lines[len(lines)-1]
	return len(p), nil
}

func (w *lineWriter) flush() {
	if w.rest != "" {
		w.use(w.rest)
	}
}

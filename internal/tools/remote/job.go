package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/seam/seam/ir/option"
)

const (
	// DefaultPatience is the Patience of a Job that sets none.
	DefaultPatience = 30 * time.Second
	// LeastPatience is longer than a device in good health is silent.
	LeastPatience = beat + time.Second
)

// Job is one run of the command on a device.
type Job struct {
	Address Address
	// Program is the device's build. If empty, it is looked for beside this one, whose Version it should have.
	Program, Version string
	// Dir is where on the device the scratch folder is made. If empty, the device chooses.
	Dir string
	// Patience is how long the device may be silent before it counts as lost.
	Patience time.Duration

	// Args follow the program's name. They name files as Files.Name does.
	Args  []string
	Files *Files

	// Stdout and Stderr get the command's output as it comes.
	Stdout, Stderr io.Writer
	Progress       func(task string, done, total int64)
	Notice         func(message string)

	link     *link
	requests sender
	folder   string // on the device
}

// Result is what a command left.
type Result struct {
	Status int
	// Files gives, by the local path that it is meant for, each returned file in the scratch folder.
	Files map[string]string
}

// Unmirror spells the device's paths in text as this machine does. It serves once output has begun.
func (j *Job) Unmirror(text string) string {
	root := path.Join(j.folder, filesFolder)
	if os.PathSeparator != '/' {
		root += "/" // a drive follows
	}
	return strings.ReplaceAll(text, root, "")
}

// Run copies the files, runs the command and brings back its files. An error means that the command did
// not run to its end. Run writes only in the scratch folder of Files.
func (j *Job) Run(ctx context.Context) (result Result, err error) {
	if strings.ContainsAny(j.Dir, "\r\n") {
		return result, option.Errorf("‹remote-dir› cannot hold a line break")
	}
	if j.link, err = connect(j.Address); err != nil {
		return result, err
	}
	j.requests.w = j.link
	working, stop := context.WithCancel(ctx)
	stage, platform := connecting, ""
	if platform, err = j.greet(working); err == nil {
		stage, j.link.patience = copyingProgram, cmp.Or(j.Patience, DefaultPatience)
		err = j.copyProgram(working, platform)
	}
	if err == nil {
		stage, err = starting, j.startAgent(working)
	}
	if err == nil {
		stage = running
		result, err = j.execute(working)
	}
	stop()
	_, silent := errors.AsType[silenceError](err)
	if silent || stage == connecting || ctx.Err() != nil {
		j.link.close(hurriedTime)
	} else {
		j.link.close(tidyTime)
	}
	switch {
	case ctx.Err() != nil: // Ctrl-C reaches ssh and adb too
		return Result{}, ctx.Err()
	case silent || errors.Is(err, errEnded):
		return Result{}, j.explainLoss(stage, err)
	case err != nil:
		return Result{}, fmt.Errorf("%v: %w", j.Address, err)
	}
	return result, nil
}

type stage int

const (
	connecting stage = iota
	copyingProgram
	starting
	running
)

func (j *Job) explainLoss(at stage, err error) error {
	if said := j.link.said(); said != "" {
		err = fmt.Errorf("%w (%s)", err, said)
	}
	switch at {
	case connecting:
		return option.Errorf("cannot work on %v: %w; %s, and that it has a POSIX shell and a folder to write in (‹remote-dir›)", j.Address, err, j.Address.advice())
	case starting:
		return option.Errorf("%s does not start on %v: %w; name this version's build for that device with ‹remote-seam›, "+
			"or a folder that may hold programs with ‹remote-dir›", j.Program, j.Address, err)
	}
	return fmt.Errorf("lost %v before the command had ended: %w; no file was written here: %s, and try again", j.Address, err, j.Address.advice())
}

func (j *Job) writeLine(line any) func() error {
	return func() error {
		_, err := fmt.Fprintln(j.link, line)
		return err
	}
}

// greet passes over whatever the login prints.
func (j *Job) greet(ctx context.Context) (platform string, _ error) {
	err := j.link.await(ctx, j.writeLine(j.Dir), func(line string) (bool, error) {
		words := strings.SplitN(line, " ", 4)
		if strings.HasPrefix(line, greeting) && len(words) == 4 {
			platform, j.folder = platformOf(words[1], words[2]), words[3]
		}
		return platform != "", nil
	})
	return platform, err
}

func (j *Job) copyProgram(ctx context.Context, platform string) (err error) {
	if j.Program == "" {
		if j.Program, err = findProgram(platform); err != nil {
			return err
		}
	}
	return j.link.await(ctx, func() error {
		if j.Address.program == "adb" {
			if err := j.push(ctx, j.Program, programFile); err != nil {
				return err
			}
			return j.writeLine(0)()
		}
		program, err := os.ReadFile(j.Program)
		if err == nil {
			_, err = fmt.Fprintf(j.link, "%d\n%s", len(program), program)
		}
		return err
	}, func(line string) (bool, error) { return line == received, nil })
}

func (j *Job) startAgent(ctx context.Context) error {
	return j.link.await(ctx, j.writeLine("go"), func(line string) (bool, error) {
		var r reply
		switch {
		case json.Unmarshal([]byte(line), &r) != nil || r.Kind != hello:
			return false, nil
		case r.Number != protocol:
			return true, option.Errorf("%s is Seam %s, which does not work with %s: name another build with ‹remote-seam›", j.Program, r.Text, j.Version)
		case r.Text != j.Version:
			j.Notice(fmt.Sprintf("the device runs Seam %s, and this is %s", r.Text, j.Version))
		}
		return true, nil
	})
}

func (j *Job) execute(ctx context.Context) (Result, error) {
	result, moved := Result{Files: map[string]string{}}, make(chan struct{}, 1)
	var arriving *os.File
	defer func() { _ = arriving.Close() }()
	go j.beat(ctx)
	err := j.link.await(ctx, func() error { return j.request(ctx, moved) }, func(line string) (_ bool, err error) {
		var r reply
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			j.link.remark("a reply was damaged or cut short")
			return true, errEnded
		}
		switch r.Kind {
		case stored:
			select {
			case moved <- struct{}{}:
			default:
			}
		case stdout:
			_, err = j.Stdout.Write(r.Data)
		case stderr:
			_, err = j.Stderr.Write(r.Data)
		case file:
			_ = arriving.Close()
			arriving, err = j.receive(r, result.Files)
		case piece:
			_, err = arriving.Write(r.Data)
		case failure:
			err = errors.New(r.Text)
		case exit:
			result.Status = r.Number
		}
		return r.Kind == exit, err
	})
	return result, err
}

func (j *Job) receive(r reply, files map[string]string) (*os.File, error) {
	destination, err := j.Files.destination(r.Number, r.Text)
	if err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(j.Files.scratch, "output")
	if err == nil {
		files[destination] = f.Name()
	}
	return f, err
}

func (j *Job) beat(ctx context.Context) {
	for tick := time.Tick(beat); ; {
		select {
		case <-tick:
			j.requests.mu.Lock()
			_, _ = io.WriteString(j.link, "\n") // the watch on the replies notices a lost device
			j.requests.mu.Unlock()
		case <-ctx.Done():
			return
		}
	}
}

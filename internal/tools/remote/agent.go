package remote

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

const (
	// forgottenAfter is the silence after which an agent takes the other side to be gone.
	forgottenAfter = 2 * time.Minute
	// staleAfter is the age at which a scratch folder has no agent: each touches its own while it lives.
	staleAfter = 15 * time.Minute
)

var folderName = regexp.MustCompile(`^` + regexp.QuoteMeta(folderPrefix) + `\w{6}$`)

// Serve is the device's side of a job. It runs in the scratch folder, and starts this program again.
func Serve(ctx context.Context, in io.Reader, out io.Writer, version string) error {
	home, err := os.Getwd()
	if err != nil || !folderName.MatchString(filepath.Base(home)) {
		return errors.Join(err, errors.New("the agent is started by Seam itself, in a folder of its own"))
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // which would end the agent before its child
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &agent{home: home, out: sender{w: out}}
	removeStale(home)
	if err := a.reply(reply{Kind: hello, Number: protocol, Text: version}); err != nil {
		return err
	}
	started := make(chan *start, 1)
	go func() {
		defer cancel()
		heard := &heardReader{Reader: in, home: home, silence: time.AfterFunc(forgottenAfter, cancel)}
		a.fail(a.listen(bufio.NewReaderSize(heard, chunkBytes), started))
	}()
	select {
	case s := <-started:
		a.fail(a.run(ctx, s))
	case <-ctx.Done():
	}
	return nil
}

type agent struct {
	home string
	out  sender
}

func (a *agent) reply(r reply) error { return a.out.send(r, nil) }

func (a *agent) stream(kind replyKind) io.Writer {
	return writerFunc(func(p []byte) error { return a.reply(reply{Kind: kind, Data: p}) })
}

func (a *agent) fail(err error) {
	if err != nil {
		_ = a.reply(reply{Kind: failure, Text: err.Error()}) // there may be no one to tell
	}
}

// heardReader notes that the other side is alive.
type heardReader struct {
	io.Reader
	home    string
	silence *time.Timer
	touched time.Time
}

func (h *heardReader) Read(p []byte) (int, error) {
	h.silence.Reset(forgottenAfter)
	if now := time.Now(); now.Sub(h.touched) > time.Minute {
		h.touched = now
		_ = os.Chtimes(h.home, now, now)
	}
	return h.Reader.Read(p)
}

func removeStale(home string) {
	entries, _ := os.ReadDir(filepath.Dir(home))
	for _, entry := range entries {
		if !entry.IsDir() || !folderName.MatchString(entry.Name()) || entry.Name() == filepath.Base(home) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > staleAfter {
			_ = os.RemoveAll(filepath.Join(filepath.Dir(home), entry.Name())) // it may be another user's
		}
	}
}

// listen stores files until the input ends.
func (a *agent) listen(in *bufio.Reader, started chan<- *start) error {
	for {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return nil
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var r request
		if err := json.Unmarshal(line, &r); err != nil {
			return fmt.Errorf("the connection damages what is sent: %w", err)
		}
		if r.Start != nil {
			started <- r.Start
		} else if err := a.store(r, in); err != nil {
			return err
		}
	}
}

func (a *agent) store(r request, in io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(r.Path), 0o700); err != nil {
		return err
	}
	if r.Pushed {
		if err := os.Rename(pushedFile, r.Path); err != nil {
			return err
		}
		return a.reply(reply{Kind: stored})
	}
	f, err := os.OpenFile(r.Path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o700)
	if err != nil {
		return err
	}
	_, err = io.CopyN(f, io.MultiReader(bytes.NewReader(r.Data), in), int64(len(r.Data))+r.Size)
	return errors.Join(err, f.Close())
}

func (a *agent) run(ctx context.Context, s *start) error {
	for _, dir := range append(s.Folders, s.Dir, scratchFolder) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	child := exec.CommandContext(ctx, filepath.Join(a.home, programFile), s.Args...)
	child.Dir, child.Stdout, child.Stderr, child.WaitDelay = filepath.Join(a.home, s.Dir), a.stream(stdout), a.stream(stderr), beat
	scratch := filepath.Join(a.home, scratchFolder)
	child.Env = append(child.Environ(), "TMPDIR="+scratch, "XDG_CACHE_HOME="+scratch)
	if dirs := strings.Join(s.LibraryDirs, ":"); dirs != "" {
		// The HTP backend opens its stub by name.
		loader := strings.TrimSuffix(dirs+":"+os.Getenv("LD_LIBRARY_PATH"), ":")
		child.Env = append(child.Env, "SEAM_QNN_PATH="+dirs, "LD_LIBRARY_PATH="+loader)
	}
	endWithItsChildren(child)
	if err := child.Run(); ctx.Err() != nil {
		return errors.New("the command was stopped there")
	} else if child.ProcessState == nil {
		return err
	} else if !child.ProcessState.Exited() {
		return fmt.Errorf("the command was ended by a %w; the device may be short of memory", err)
	}
	for i, w := range s.Returns {
		if err := a.sendBack(i, w); err != nil {
			return err
		}
	}
	return a.reply(reply{Kind: exit, Number: child.ProcessState.ExitCode()})
}

func (a *agent) sendBack(index int, w wanted) error {
	entries, _ := os.ReadDir(w.Dir) // a command that fails may not make it
	for _, entry := range entries {
		if matches, _ := regexp.MatchString(w.Pattern, entry.Name()); !matches || !entry.Type().IsRegular() {
			continue
		}
		f, err := os.Open(filepath.Join(w.Dir, entry.Name()))
		if err != nil {
			return err
		}
		if err = a.reply(reply{Kind: file, Number: index, Text: entry.Name()}); err == nil {
			_, err = io.Copy(a.stream(piece), f)
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

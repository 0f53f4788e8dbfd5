package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/seam/seam/ir/option"
)

const (
	// loginTime leaves room to type a password, or to allow debugging on a phone.
	loginTime = 2 * time.Minute
	// tidyTime is for the device to remove its folder, and hurriedTime is that after an interrupt.
	tidyTime    = 20 * time.Second
	hurriedTime = 1500 * time.Millisecond

	longestLine = 1 << 20
	keptRemarks = 4
)

// errEnded says that the connection has closed.
var errEnded = errors.New("the connection closed")

// link is the running ssh or adb.
type link struct {
	cmd   *exec.Cmd
	in    io.WriteCloser
	lines chan string // of its standard output
	alive chan struct{}
	ended chan struct{}
	// patience is how long the device may be silent.
	patience time.Duration

	mu      sync.Mutex
	remarks []string // the last lines of its standard error
}

func connect(a Address) (_ *link, err error) {
	l := &link{cmd: a.shell(script), lines: make(chan string), alive: make(chan struct{}, 1), ended: make(chan struct{}), patience: loginTime}
	out, outWriter := io.Pipe()
	remarks, remarkWriter := io.Pipe()
	// The delay is for a server that ssh or adb has started, which keeps their output open.
	l.cmd.Stdout, l.cmd.Stderr, l.cmd.WaitDelay = outWriter, remarkWriter, time.Second
	if l.in, err = l.cmd.StdinPipe(); err == nil {
		err = l.cmd.Start()
	}
	if errors.Is(err, exec.ErrNotFound) {
		from := map[string]string{"adb": "Android's platform tools", "ssh": "OpenSSH's client"}[a.program]
		return nil, option.Errorf("‹remote› %v needs the program %s on the PATH: install %s", a, a.program, from)
	} else if err != nil {
		return nil, err
	}
	var readers sync.WaitGroup
	readers.Go(func() { l.read(remarks, l.remark) })
	go func() {
		defer close(l.lines)
		l.read(out, func(line string) { l.lines <- line })
	}()
	go func() {
		_ = l.cmd.Wait() // the agent's last reply tells success
		_, _ = outWriter.Close(), remarkWriter.Close()
		readers.Wait()
		close(l.ended)
	}()
	return l, nil
}

func (l *link) read(from *io.PipeReader, use func(line string)) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, longestLine)
	for lines.Scan() {
		select {
		case l.alive <- struct{}{}:
		default:
		}
		if line := strings.TrimRight(lines.Text(), "\r"); line != "" {
			use(line)
		}
	}
	_ = from.Close()
}

func (l *link) remark(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remarks = append(l.remarks[max(len(l.remarks)-keptRemarks+1, 0):], line)
}

// said returns what ssh, adb or the device's shell last said.
func (l *link) said() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.remarks, "; ")
}

// await gives each line to use until that is done, or work fails. work runs meanwhile, so that no write
// can block the watch for a device that has fallen silent.
func (l *link) await(ctx context.Context, work func() error, use func(line string) (done bool, _ error)) error {
	worked := make(chan error, 1)
	go func() { worked <- work() }()
	for {
		select {
		case err := <-worked:
			if _, ofLink := errors.AsType[writeError](err); err != nil && !ofLink { // else its last words are to come
				return err
			}
		case line, open := <-l.lines:
			if !open {
				return errEnded
			}
			if done, err := use(line); done || err != nil {
				return err
			}
		case <-l.alive:
		case <-time.After(l.patience):
			return silenceError(l.patience)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

type silenceError time.Duration

func (e silenceError) Error() string { return fmt.Sprintf("no answer for %v", time.Duration(e)) }

type writeError struct{ error }

func (l *link) Write(p []byte) (int, error) {
	n, err := l.in.Write(p)
	if err != nil {
		return n, writeError{err}
	}
	return n, nil
}

// close ends the agent's input, and gives the device some time to tidy up.
func (l *link) close(wait time.Duration) {
	go func() {
		for range l.lines {
		}
	}()
	go func() { _ = l.in.Close() }() // on Windows, this waits for a write that is blocked
	select {
	case <-l.ended:
	case <-time.After(wait):
		_ = l.cmd.Process.Kill()
		<-l.ended
	}
}

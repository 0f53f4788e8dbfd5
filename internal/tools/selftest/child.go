package selftest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"
)

// child is the process that answers requests. It is started again after any failure, which may have left
// Qualcomm's runtime in a bad state.
type child struct {
	command []string
	scratch string
	timeout time.Duration

	cmd      *exec.Cmd
	requests io.WriteCloser
	answers  *bufio.Reader
	said     lastWords
}

// lastWords keeps the start of what a process says about one request, which is where a crash gives its cause.
type lastWords struct {
	mu   sync.Mutex
	text []byte
}

func (w *lastWords) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text = append(w.text, p[:min(len(p), max(1<<16-len(w.text), 0))]...)
	return len(p), nil
}

var crash = regexp.MustCompile(`(?m)^(SIG[A-Z]+|panic|fatal error|seam): .{0,200}`)

// take returns the cause of a crash, if the text has one, and forgets the text.
func (w *lastWords) take() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	cause := string(crash.Find(w.text))
	w.text = nil
	return strings.TrimSpace(cause)
}

func (c *child) start() error {
	cmd := exec.Command(c.command[0], c.command[1:]...)
	cmd.Stderr, cmd.WaitDelay = &c.said, time.Second
	// What a killed child leaves then goes with the scratch folder, and no cached context stands in for a new one.
	cmd.Env = append(cmd.Environ(), "TMPDIR="+c.scratch, "TMP="+c.scratch, "XDG_CACHE_HOME="+c.scratch, "LocalAppData="+c.scratch)
	requests, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	answers, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		c.cmd, c.requests, c.answers = cmd, requests, bufio.NewReader(answers)
	}
	return err
}

// stop returns how the process ended.
func (c *child) stop() (err error) {
	if c.cmd != nil {
		_ = c.cmd.Process.Kill()
		err, c.cmd = c.cmd.Wait(), nil
	}
	return err
}

// ask gives a crash or a hang as the answer's Failure.
func (c *child) ask(ctx context.Context, r request) (a answer, _ error) {
	if c.cmd == nil {
		if err := c.start(); err != nil {
			return a, err
		}
	}
	c.said.take()
	r.Scratch = c.scratch
	answered := make(chan []byte, 1)
	go func(requests io.Writer, answers *bufio.Reader) {
		_ = json.NewEncoder(requests).Encode(r) // the read then fails too
		line, _ := answers.ReadBytes('\n')
		answered <- line
	}(c.requests, c.answers)
	select {
	case line := <-answered:
		if json.Unmarshal(line, &a) != nil {
			ended := c.stop()
			a.Failure = "the process crashed: " + cmp.Or(c.said.take(), fmt.Sprint(ended))
		}
	case <-time.After(c.timeout):
		a.Failure = fmt.Sprintf("it did not finish in %v", c.timeout)
	case <-ctx.Done():
	}
	if a.Failure != "" {
		_ = c.stop()
	}
	return a, ctx.Err()
}

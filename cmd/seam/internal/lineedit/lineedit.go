// Package lineedit reads a user's messages: with editing and history at a terminal, and a line at
// a time from anything else.
package lineedit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/seam/seam/internal/formats/usertext"
)

// ErrInterrupted reports Ctrl-C, which discards what was being typed.
var ErrInterrupted = errors.New("interrupted")

const (
	ctrlC        = 3
	maxLineBytes = 16 << 20
	continuation = "… "
)

// A Reader reads messages. A line that ends in a backslash goes on in the next, as do pasted lines.
type Reader struct {
	plain   func() *bufio.Scanner // nil at a terminal
	console *console
	editor  *term.Terminal
}

// console notices Ctrl-C, which the editor reports as it does the end of input.
type console struct {
	in, out     *os.File
	interrupted bool
}

func (c *console) Write(p []byte) (int, error) { return c.out.Write(p) }

func (c *console) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	c.interrupted = c.interrupted || bytes.IndexByte(p[:n], ctrlC) >= 0
	return copy(p, keys.Replace(string(p[:n]))), err
}

// keys respells Home, End and the arrows of tmux, PuTTY and others as the editor knows them. No
// replacement is longer than its key.
var keys = strings.NewReplacer(
	"\x1b[1~", "\x1b[H", "\x1b[7~", "\x1b[H", "\x1b[4~", "\x1b[F", "\x1b[8~", "\x1b[F",
	"\x1bOH", "\x1b[H", "\x1bOF", "\x1b[F", "\x1bOA", "\x1b[A", "\x1bOB", "\x1b[B", "\x1bOC", "\x1b[C", "\x1bOD", "\x1b[D")

// New returns a reader of in, which echoes to out if both are terminals.
func New(in io.Reader, out io.Writer) *Reader {
	keyboard, inIsFile := in.(*os.File)
	screen, outIsFile := out.(*os.File)
	if inIsFile && outIsFile && term.IsTerminal(int(keyboard.Fd())) && term.IsTerminal(int(screen.Fd())) {
		c := &console{in: keyboard, out: screen}
		return &Reader{console: c, editor: term.NewTerminal(c, "")}
	}
	return &Reader{plain: sync.OnceValue(func() *bufio.Scanner { return scanLines(in) })}
}

// scanLines waits for the first input, which tells its encoding.
func scanLines(in io.Reader) *bufio.Scanner {
	const encodingBytes = 4 // a shorter first message must not wait for more
	buffered := bufio.NewReader(in)
	in = buffered
	if _, err := buffered.Peek(1); err == nil && buffered.Buffered() >= encodingBytes {
		in = usertext.NewReader(buffered)
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxLineBytes)
	return lines
}

// Interactive reports whether a user is at a terminal.
func (r *Reader) Interactive() bool { return r.plain == nil }

// Read returns the next message, or io.EOF. Once ctx is done the reader must not be used again.
func (r *Reader) Read(ctx context.Context, prompt string) (string, error) {
	if r.Interactive() {
		restore, err := r.enterRawMode()
		if err != nil {
			return "", err
		}
		defer restore()
	}
	type result struct {
		message string
		err     error
	}
	read := make(chan result, 1)
	go func() {
		message, err := r.readMessage(prompt)
		read <- result{message, err}
	}()
	select {
	case got := <-read:
		return got.message, got.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// enterRawMode lasts for one message, so that Ctrl-C is a signal again while the answer comes.
func (r *Reader) enterRawMode() (restore func(), _ error) {
	fd := int(r.console.in.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, err
	}
	editor := r.editor
	editor.SetBracketedPasteMode(true)
	if width, height, err := term.GetSize(int(r.console.out.Fd())); err == nil && width > 0 {
		_ = editor.SetSize(width, height) // only fails as the next write will
	}
	return func() {
		editor.SetBracketedPasteMode(false)
		_ = term.Restore(fd, before)
	}, nil
}

func (r *Reader) readMessage(prompt string) (string, error) {
	var lines []string
	for ; ; prompt = continuation {
		line, err := r.readLine(prompt)
		if errors.Is(err, term.ErrPasteIndicator) {
			lines = append(lines, line)
			continue
		}
		if err != nil && (len(lines) == 0 || !errors.Is(err, io.EOF)) {
			return "", err
		}
		line, more := strings.CutSuffix(line, `\`)
		if lines = append(lines, line); !more {
			return strings.TrimRight(strings.Join(lines, "\n"), "\n"), nil
		}
	}
}

func (r *Reader) readLine(prompt string) (string, error) {
	if !r.Interactive() {
		lines := r.plain()
		if lines.Scan() {
			return lines.Text(), nil
		}
		if errors.Is(lines.Err(), bufio.ErrTooLong) {
			return "", fmt.Errorf("a line of the input is over the limit of %d MiB; shorten it", maxLineBytes>>20)
		}
		return "", cmp.Or(lines.Err(), io.EOF)
	}
	r.editor.SetPrompt(prompt)
	line, err := r.editor.ReadLine()
	if !errors.Is(err, io.EOF) {
		return line, err
	}
	_, _ = io.WriteString(r.console, "\r\n")
	// The editor keeps the key and the unfinished line, so only a new one starts clean.
	history := r.editor.History
	r.editor = term.NewTerminal(r.console, "")
	r.editor.History = history
	if r.console.interrupted {
		r.console.interrupted, err = false, ErrInterrupted
	}
	return "", err
}

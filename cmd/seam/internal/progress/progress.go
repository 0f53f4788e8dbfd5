// Package progress shows how far long work has come.
package progress

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/seam/seam/internal/formats/usertext"
)

// Work that ends within quietTime shows nothing. Off a terminal, a line is written at most
// every lineInterval.
const (
	quietTime    = 500 * time.Millisecond
	lineInterval = 5 * time.Second
)

// Display shows one task at a time: as a bar on a terminal, else as a line now and then.
// It is safe for concurrent use.
type Display struct {
	out      io.Writer
	terminal bool

	mu   sync.Mutex
	task string
	next time.Time // nothing is shown before it
	bar  *progressbar.ProgressBar
}

// New returns a display that writes to out.
func New(out io.Writer) *Display {
	f, isFile := out.(*os.File)
	return &Display{out: out, terminal: isFile && term.IsTerminal(int(f.Fd()))}
}

// Report says that done of total units of a task are done; total is 0 or less if unknown.
// Stages take this method as a plain function, and so need not import the package.
func (d *Display) Report(task string, done, total int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	finished := total > 0 && done >= total
	if task != d.task || finished {
		d.clear()
		d.task, d.next = task, time.Now().Add(quietTime)
		if !d.terminal {
			d.next = time.Now().Add(lineInterval)
		}
	}
	switch {
	case finished || time.Now().Before(d.next):
	case d.terminal:
		d.draw(done, total)
	case total > 0:
		d.line(fmt.Sprintf("%d%%", 100*done/total))
	default:
		d.line(fmt.Sprintf("%d so far", done))
	}
}

// Clear removes the bar, so that something else can be printed.
func (d *Display) Clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clear()
}

func (d *Display) clear() {
	if d.bar != nil {
		_ = d.bar.Clear()
		d.bar = nil
	}
}

func (d *Display) line(state string) {
	_, _ = fmt.Fprintf(d.out, "%s: %s\n", usertext.Line(d.task), state)
	d.next = time.Now().Add(lineInterval)
}

func (d *Display) draw(done, total int64) {
	if d.bar == nil {
		if total <= 0 {
			total = -1
		}
		d.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(d.out),
			progressbar.OptionSetDescription(usertext.Line(d.task)),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionThrottle(100*time.Millisecond))
	}
	_ = d.bar.Set64(done)
}

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/seam/seam/cmd/seam/internal/progress"
	"github.com/seam/seam/internal/system/memory"
)

// adviceVariable makes a copy of this program a watcher, and holds what it is to advise.
const adviceVariable = "SEAM_MEMORY_WATCHER"

// runtimeStderr is file descriptor 2, which would be closed if it were collected.
var runtimeStderr = os.Stderr

// watchMemoryLimit is for the allocations that no check foresees. When one fails, Go's runtime writes
// pages of stacks to descriptor 2 and exits with status 2, and no code of ours can run. So under a
// limit that descriptor leads to a second process, which prints one line in their place.
func watchMemoryLimit() {
	if advice := os.Getenv(adviceVariable); advice != "" {
		signal.Ignore(os.Interrupt, syscall.SIGHUP) // it ends when the watched process does
		relayAllButExhaustion(os.Stderr, os.Stdin, advice)
		os.Exit(exitDone)
	}
	if limit, limited := memory.Limited(); limited && os.Getenv("SEAM_TRACEBACK") == "" {
		_ = startWatcher(limit) // the command can do without
	}
}

func startWatcher(limit memory.Limit) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = errors.Join(r.Close(), w.Close()) }()
	watcher := exec.Command(self)
	watcher.Stdin, watcher.Stderr, watcher.Env = r, runtimeStderr, append(os.Environ(), adviceVariable+"="+limit.Advice(), "GOMAXPROCS=1")
	if err := watcher.Start(); err != nil {
		return err
	}
	kept, err := unix.FcntlInt(uintptr(unix.Stderr), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	os.Stderr = os.NewFile(uintptr(kept), runtimeStderr.Name())
	display = progress.New(os.Stderr)
	return unix.Dup3(int(w.Fd()), unix.Stderr, 0)
}

var exhaustion = regexp.MustCompile(`^(runtime|fatal error).*(out of memory|cannot allocate|pthread_create failed|failed to create new OS thread)`)

func relayAllButExhaustion(out io.Writer, in io.Reader, advice string) {
	for lines := bufio.NewReader(in); ; {
		line, err := lines.ReadString('\n')
		if exhaustion.MatchString(line) {
			fmt.Fprintln(out, "seam: out of memory:", advice)
			_, _ = io.Copy(io.Discard, lines)
			return
		}
		if fmt.Fprint(out, line); err != nil {
			return
		}
	}
}

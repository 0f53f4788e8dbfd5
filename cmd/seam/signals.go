package main

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/seam/seam/internal/system/atomicfile"
)

// gracePeriod is how long a command has to notice that its context was cancelled.
const gracePeriod = 2 * time.Second

var interruptHandler atomic.Pointer[func(os.Signal)]

// handleInterrupts sends Ctrl-C and SIGTERM to handle, in place of ending the command, until
// restore is called.
func handleInterrupts(handle func(os.Signal)) (restore func()) {
	previous := interruptHandler.Swap(&handle)
	return func() { interruptHandler.Store(previous) }
}

// watchSignals returns a context that Ctrl-C and SIGTERM cancel. SIGHUP counts as SIGTERM, unless
// nohup has turned it off. If the command does not then end by itself, the process exits, and
// leaves no temporary file.
func watchSignals() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		defer cancel()
		for s := range signals {
			if s == syscall.SIGHUP {
				s = syscall.SIGTERM
			}
			if handle := interruptHandler.Load(); handle != nil {
				(*handle)(s)
				continue
			}
			cancel()
			select {
			case <-signals:
			case <-time.After(gracePeriod):
			}
			atomicfile.Abandon()
			os.Exit(exitInterrupted)
		}
	}()
	return ctx
}

package provider

import (
	"cmp"
	"sync"
	"time"
)

const (
	idleMode = "low_power_saver"
	// idleAfter is longer than the host's work between two steps, so that a text is made at one clock.
	idleAfter = 500 * time.Millisecond
)

// clock keeps the HTP in a performance mode while runs follow each other, and lets it rest after them.
// It votes through a session: the provider's option for one run does not reach a shared context's graphs.
type clock struct {
	usual  string
	notice func(string)

	mu            sync.Mutex
	voter         session // nil while there is none that works
	chosen, voted string
	running       bool
	idle          *time.Timer
}

func (c *clock) start(voter session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.voter, c.voted = voter, idleMode
	c.idle = time.AfterFunc(idleAfter, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.running {
			_ = c.vote(idleMode) // there is no one to tell
		}
	})
}

func (c *clock) choose(mode string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.chosen = mode
}

func (c *clock) beginRun() {
	c.mu.Lock()
	c.running = true
	err := c.vote(cmp.Or(c.chosen, c.usual))
	c.mu.Unlock()
	if err != nil {
		c.notice("the NPU stays at its default clock, since the provider refuses a performance mode: " + err.Error())
	}
}

func (c *clock) endRun() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = false
	c.idle.Reset(idleAfter)
}

// vote gives up for good at its first error.
func (c *clock) vote(mode string) error {
	if c.voter == nil || mode == c.voted {
		return nil
	}
	err := c.voter.SetPerformanceMode(mode)
	if c.voted = mode; err != nil {
		c.voter = nil
	}
	return err
}

// stop comes before the voter is closed, which withdraws its vote.
func (c *clock) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.voter = nil; c.idle != nil {
		c.idle.Stop()
	}
}

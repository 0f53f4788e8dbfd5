package pages

import (
	"container/list"
	"slices"

	"github.com/seam/seam/ir/kv"
)

// A recurrent state cannot be cut back to a prefix, so a model that has one goes on only from a page that ends
// with a checkpoint of it. A sequence leaves up to three: near the end of its prompt, at the last full page of
// its answer, and where its prompt left a known one. The pool keeps the most recently used.

const (
	// leastCheckpoints is how many the pool keeps even if they take more memory than all its pages.
	leastCheckpoints = 4
	// promptSlack is how many of a prompt's last tokens may differ in the next. Templates end with the
	// opening of an answer, and may write it in another way once it is history.
	promptSlack = 8
)

// checkpoints holds the recurrent states that no table does.
type checkpoints struct {
	kept   list.List // of blocks, least recently used first
	most   int
	spare  *kv.Checkpoint
	states []*kv.State // spare
}

func (p *Pool) recurrent() bool { return p.spec.States != nil }

func (p *Pool) limitCheckpoints(conversations int) {
	if p.recurrent() {
		affordable := p.capacity * p.spec.PageBytes(p.format(1)) / max(p.spec.CheckpointBytes(), 1)
		p.checkpoints.most = max(min(affordable, 3*conversations), leastCheckpoints)
	}
}

func (p *Pool) newCheckpoint(position int) *kv.Checkpoint {
	c := p.checkpoints.spare
	if p.checkpoints.spare = nil; c == nil {
		c = p.spec.NewCheckpoint()
	}
	c.Position = position
	return c
}

// forget takes a block's checkpoint away, if it has one.
func (c *checkpoints) forget(b *block) {
	if b.checkpoint != nil {
		c.kept.Remove(b.checkpointPlace)
		c.spare, b.checkpoint, b.checkpointPlace = b.checkpoint, nil, nil
	}
}

// keep gives a shared block the checkpoint of its end.
func (c *checkpoints) keep(b *block, checkpoint *kv.Checkpoint) {
	c.forget(b)
	if b.checkpoint, b.checkpointPlace = checkpoint, c.kept.PushBack(b); c.kept.Len() > c.most {
		c.forget(c.kept.Front().Value.(*block))
	}
}

// State returns the sequence's recurrent state, or nil if the model has none.
func (t *Table) State() *kv.State {
	if spare := &t.pool.checkpoints.states; t.state == nil && t.pool.recurrent() {
		if t.state = (&kv.State{}); len(*spare) > 0 {
			t.state, *spare = (*spare)[len(*spare)-1], (*spare)[:len(*spare)-1]
		}
	}
	return t.state
}

// Reaches reports whether the sequence can go on from a position that it has computed.
func (t *Table) Reaches(position int) bool { return t.state == nil || t.state.Reaches(position) }

// resume takes the state from the last sealed page.
func (t *Table) resume() {
	b := t.blocks[t.sealed-1]
	t.State().Restore(b.checkpoint)
	t.state.Marks = nil
	t.pool.checkpoints.kept.MoveToBack(b.checkpointPlace)
}

// mark asks for the checkpoints that a step up to end may pass.
func (t *Table) mark(end int) {
	state := t.State()
	if state == nil {
		return
	}
	for pages := state.Folded()/kv.PageSize + 1; pages*kv.PageSize <= end; pages++ {
		position := pages * kv.PageSize
		wanted := pages == t.fork || pages == (t.adopted-promptSlack)/kv.PageSize || position > t.adopted+1
		if wanted && !slices.ContainsFunc(state.Marks, func(c *kv.Checkpoint) bool { return c.Position == position }) {
			state.Marks = append(state.Marks, t.pool.newCheckpoint(position))
		}
	}
}

// shareCheckpoints hands the pool those that are complete. One in an answer replaces the one before.
func (t *Table) shareCheckpoints() {
	if t.state == nil {
		return
	}
	t.state.Marks = slices.DeleteFunc(t.state.Marks, func(c *kv.Checkpoint) bool {
		if c.Position > min(t.state.Folded(), t.Sealed()) {
			return false
		}
		b := t.blocks[c.Position/kv.PageSize-1]
		if c.Position > t.adopted+1 {
			if t.answered != nil {
				t.pool.checkpoints.forget(t.answered)
			}
			if t.answered = nil; b.checkpoint == nil {
				t.answered = b
			}
		}
		t.pool.checkpoints.keep(b, c)
		return true
	})
}

func (t *Table) releaseState() {
	if t.state != nil {
		t.state.Reset()
		t.state.Marks = nil
		t.pool.checkpoints.states = append(t.pool.checkpoints.states, t.state)
	}
}

package schema

import (
	"encoding/binary"
	"errors"
	"slices"
)

const (
	// maxReadings bounds the ways in which one text may be under way in an ambiguous schema.
	maxReadings = 1 << 15
	// maxStates and maxFrames bound what a matcher remembers between tokens.
	maxStates = 1 << 12
	maxFrames = 1 << 18
	// A matcher may do tokenWork for each token, and run ahead of that by maxStepWork. Testing a
	// reading costs 1.
	tokenWork, maxStepWork = 1 << 19, 1 << 24
	frameWork, stateWork   = 16, 256
)

var errAmbiguous = errors.New("the JSON schema is too ambiguous to follow; " +
	"make the alternatives of each anyOf differ early, as with a leading const property")

// A frame is a rule in progress, with what remains after it. Frames are interned, so that equal
// continuations are one pointer; nil is the end of the text.
type frame struct {
	rule *rule
	done int // parts or repetitions finished
	then *frame
}

// A state is every reading of the text so far. Its transitions are worked out when first taken,
// which makes the states a lazily built automaton.
type state struct {
	readings []*frame // each waits for one byte
	complete bool
	next     [256]*state
}

// A Matcher follows one text through a grammar.
type Matcher struct {
	frames map[frame]*frame
	order  map[*frame]uint32
	states map[string]*state
	dead   *state
	at     *state
	marked *state // where Mark last filled its slice
	work   int    // done ahead of what the tokens so far allow
	err    error
}

// NewMatcher returns a matcher at the start of a text.
func (g *Grammar) NewMatcher() *Matcher {
	m := &Matcher{dead: &state{}}
	m.forget()
	m.at = m.expand([]*frame{m.push(g.root, 0, nil)})
	return m
}

func (m *Matcher) forget() {
	m.frames, m.order, m.states = map[frame]*frame{}, map[*frame]uint32{}, map[string]*state{}
}

// Complete reports whether the text so far is a whole value.
func (m *Matcher) Complete() bool { return m.at.complete }

// Finished reports whether nothing can follow the text so far.
func (m *Matcher) Finished() bool { return len(m.at.readings) == 0 }

// Mark sets allowed[id] to whether pieces[id] can come next. An empty piece cannot. Every call
// must pass the same slices, since one that finds the matcher where it was leaves them alone.
func (m *Matcher) Mark(pieces []string, allowed []bool) error {
	if m.marked == m.at {
		return m.err
	}
	m.marked = m.at
	for id, piece := range pieces {
		allowed[id] = len(piece) > 0 && m.walk(piece) != m.dead
	}
	return m.err
}

// Advance appends piece to the text, if it can come next.
func (m *Matcher) Advance(piece string) bool {
	m.work = max(m.work-tokenWork, 0)
	to := m.walk(piece)
	if to == m.dead {
		return false
	}
	if len(m.states) > maxStates || len(m.frames) > maxFrames {
		m.forget()
		to = &state{readings: to.readings, complete: to.complete}
	}
	m.at = to
	return true
}

func (m *Matcher) walk(piece string) *state {
	s := m.at
	for _, b := range []byte(piece) {
		if s.next[b] == nil {
			s.next[b] = m.take(s, b)
		}
		if s = s.next[b]; s == m.dead {
			break
		}
	}
	return s
}

func (m *Matcher) take(s *state, b byte) *state {
	if m.work += len(s.readings); m.work > maxStepWork {
		m.err = errAmbiguous
	}
	if m.err != nil {
		return m.dead
	}
	var rest []*frame
	for _, f := range s.readings {
		if f.rule.low <= b && b <= f.rule.high {
			rest = append(rest, f.then)
		}
	}
	if len(rest) == 0 {
		return m.dead
	}
	return m.expand(rest)
}

// expand opens rules until each reading waits for a byte or has ended.
func (m *Matcher) expand(work []*frame) *state {
	m.work += frameWork * len(work)
	key := m.key(work)
	if s := m.states[key]; s != nil {
		return s
	}
	s, seen := &state{}, map[*frame]bool{}
	for len(work) > 0 {
		f := work[len(work)-1]
		work = work[:len(work)-1]
		m.work++
		switch {
		case seen[f]:
		case f == nil:
			s.complete = true
		case !f.rule.possible:
		case f.rule.kind == kindByte:
			s.readings = append(s.readings, f)
		default:
			work = m.open(work, f)
		}
		if seen[f] = true; len(seen) > maxReadings {
			m.err = errAmbiguous
			return m.dead
		}
	}
	m.work += stateWork + frameWork*len(seen)
	m.states[key] = s
	return s
}

// open appends what may come next in f.
func (m *Matcher) open(work []*frame, f *frame) []*frame {
	r := f.rule
	switch {
	case r.kind == kindChoice:
		for _, part := range r.parts {
			work = append(work, m.push(part, 0, f.then))
		}
	case r.kind == kindState:
		return m.move(work, f)
	case r.kind == kindRepeat:
		if f.done >= r.min {
			work = append(work, f.then)
		}
		if r.max == unbounded {
			work = append(work, m.push(r.parts[0], 0, m.push(r, min(f.done+1, r.min), f.then)))
		} else if f.done < r.max {
			work = append(work, m.push(r.parts[0], 0, m.push(r, f.done+1, f.then)))
		}
	case len(r.parts) == 0:
		work = append(work, f.then)
	case f.done == len(r.parts)-1:
		work = append(work, m.push(r.parts[f.done], 0, f.then))
	default:
		work = append(work, m.push(r.parts[f.done], 0, m.push(r, f.done+1, f.then)))
	}
	return work
}

// move appends the characters after which the string can still end within its length.
func (m *Matcher) move(work []*frame, f *frame) []*frame {
	r, length := f.rule, 0
	if r.state.distance == 0 {
		work = append(work, f.then)
	}
	if r.max != unbounded {
		length = f.done + 1
	}
	for i, to := range r.state.to {
		if r.max == unbounded || length+to.state.distance <= r.max {
			work = append(work, m.push(r.parts[i], 0, m.push(to, length, f.then)))
		}
	}
	return work
}

func (m *Matcher) push(r *rule, done int, then *frame) *frame {
	wanted := frame{r, done, then}
	f := m.frames[wanted]
	if f == nil {
		f = &frame{r, done, then}
		m.frames[wanted] = f
	}
	return f
}

// key names a set of frames.
func (m *Matcher) key(frames []*frame) string {
	numbers := make([]uint32, len(frames))
	for i, f := range frames {
		if _, ok := m.order[f]; !ok {
			m.order[f] = uint32(len(m.order))
		}
		numbers[i] = m.order[f]
	}
	slices.Sort(numbers)
	var key []byte
	for _, n := range slices.Compact(numbers) {
		key = binary.LittleEndian.AppendUint32(key, n)
	}
	return string(key)
}

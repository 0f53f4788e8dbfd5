package tokenizer

import (
	"math"
	"math/bits"
	"unicode/utf8"

	"github.com/seam/seam/ir/model"
)

// A symbol is a stretch of a word, linked to its neighbours by index.
type symbol struct {
	id         int32 // model.NoToken for a character that has no token
	start, end int32 // equal once the symbol is merged into the one before it
	prev, next int32 // -1 at the ends of the word
	joined     int32 // the token that it would make with the next
}

// encodeByMerging is BPE.
func (e *encoder) encodeByMerging(word string) {
	if e.data.WholeWords {
		if id := e.vocabulary.find(word); id != model.NoToken {
			e.ids = append(e.ids, id)
			return
		}
	}
	e.mergeInWindows(word)
}

// merge leaves the spelling of text in e.symbols. It starts from bytes or characters, and joins
// the best pair of neighbours until none can be joined.
func (e *encoder) merge(text string) {
	if text == e.merged { // as the windows of a long run of one character are
		return
	}
	e.merged = text
	e.splitIntoSymbols(text)
	e.pairs.fill(len(e.symbols), e.pairAt)
	for best := e.pairs.best(); best != noPair; best = e.pairs.best() {
		e.join(int32(uint32(best)))
	}
}

// emitSymbols appends the tokens of the first count symbols.
func (e *encoder) emitSymbols(count int) {
	for _, s := range e.symbols[:count] {
		switch {
		case s.start == s.end:
		case s.id == model.NoToken:
			e.ids = e.appendFallback(e.ids, e.merged[s.start:s.end], false)
		default:
			e.ids = append(e.ids, s.id)
		}
	}
}

func (e *encoder) splitIntoSymbols(word string) {
	e.symbols = e.symbols[:0]
	add := func(id int32, start, end int) {
		n := int32(len(e.symbols))
		e.symbols = append(e.symbols, symbol{id: id, start: int32(start), end: int32(end), prev: n - 1, next: n + 1})
	}
	for at, size := 0, 1; at < len(word); at += size {
		id := e.byteTokens[word[at]]
		if !e.data.ByteLevel {
			_, size = utf8.DecodeRuneInString(word[at:])
			id = e.vocabulary.find(word[at : at+size])
		}
		// Scored merges go by spelling, so a character without a token can still join one.
		if id != model.NoToken || e.data.Algorithm == model.ScoredMerges {
			add(id, at, at+size)
			continue
		}
		afterUnknown := len(e.symbols) > 0 && e.symbols[len(e.symbols)-1].id == e.data.Unknown
		for _, id := range e.appendFallback(make([]int32, 0, utf8.UTFMax), word[at:at+size], afterUnknown) {
			add(id, at, at+size)
		}
	}
	if n := len(e.symbols); n > 0 {
		e.symbols[n-1].next = -1
	}
}

// pairAt returns the pair of a symbol and its successor, and notes the token that they make.
func (e *encoder) pairAt(left int32) pair {
	a := &e.symbols[left]
	if a.next < 0 {
		return noPair
	}
	b := &e.symbols[a.next]
	if e.data.Algorithm == model.ScoredMerges {
		if a.joined = e.vocabulary.find(e.merged[a.start:b.end]); a.joined == model.NoToken {
			return noPair
		}
		return newPair(costOf(e.data.Scores[a.joined]), left)
	}
	rank := e.merges.rank(a.id, b.id)
	if rank < 0 {
		return noPair
	}
	a.joined = e.data.Merges[rank].Joined
	return newPair(uint32(rank), left)
}

// join merges a symbol with its successor.
func (e *encoder) join(left int32) {
	a := &e.symbols[left]
	b := &e.symbols[a.next]
	e.pairs.set(a.next, noPair)
	a.id, a.end, a.next = a.joined, b.end, b.next
	b.end = b.start
	if a.next >= 0 {
		e.symbols[a.next].prev = left
	}
	if a.prev >= 0 {
		e.pairs.set(a.prev, e.pairAt(a.prev))
	}
	e.pairs.set(left, e.pairAt(left))
}

// A pair is two neighbouring symbols that can be joined: a cost above the first one's index.
// The least is joined first, which is the cheapest and then the leftmost.
type pair uint64

const noPair pair = math.MaxUint64

func newPair(cost uint32, left int32) pair { return pair(cost)<<32 | pair(left) }

// costOf falls as a score rises.
func costOf(score float32) uint32 {
	if score > 0 {
		return math.MaxInt32 - math.Float32bits(score)
	}
	return 1<<31 | math.Float32bits(score)
}

// A tournament is a binary tree with a leaf for each symbol's pair, and the least of its two
// children in every other node. Unlike a heap it holds no stale pairs, and needs few branches.
type tournament []pair

func (t *tournament) fill(symbols int, pairAt func(int32) pair) {
	leaves := 1 << bits.Len(uint(max(symbols, 1)-1))
	if cap(*t) < 2*leaves {
		*t = make(tournament, 2*leaves)
	}
	nodes := (*t)[:2*leaves]
	for i := range leaves {
		if nodes[leaves+i] = noPair; i < symbols {
			nodes[leaves+i] = pairAt(int32(i))
		}
	}
	for i := leaves - 1; i > 0; i-- {
		nodes[i] = min(nodes[2*i], nodes[2*i+1])
	}
	*t = nodes
}

func (t tournament) best() pair { return t[1] }

func (t tournament) set(leaf int32, p pair) {
	for i := len(t)/2 + int(leaf); i > 0 && t[i] != p; i /= 2 {
		t[i], p = p, min(p, t[i^1])
	}
}

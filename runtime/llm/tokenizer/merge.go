package tokenizer

import (
	"unicode/utf8"

	"github.com/seam/seam/ir/model"
)

// A symbol is a stretch of a word, linked to its neighbours by index.
type symbol struct {
	id         int32 // model.NoToken for a character that has no token
	start, end int32 // equal once the symbol is merged into the one before it
	prev, next int32 // -1 at the ends of the word
}

// spellByMerging starts from the word's bytes or characters, and joins the best pair of
// neighbours until none can be joined. A word of n symbols takes n log n steps.
func (e *encoder) spellByMerging(word string) {
	if e.data.WholeWords {
		if id := e.vocabulary.find(word); id != model.NoToken {
			e.ids = append(e.ids, id)
			return
		}
	}
	e.splitIntoSymbols(word)
	for i := range e.symbols {
		e.offerPair(word, int32(i))
	}
	for len(e.queue) > 0 {
		e.join(word, e.queue.pop())
	}
	for _, s := range e.symbols {
		switch {
		case s.start == s.end:
		case s.id == model.NoToken:
			e.ids = append(e.ids, e.fallback(word[s.start:s.end], false)...)
		default:
			e.ids = append(e.ids, s.id)
		}
	}
}

func (e *encoder) splitIntoSymbols(word string) {
	e.symbols = e.symbols[:0]
	add := func(id int32, start, end int) {
		n := int32(len(e.symbols))
		e.symbols = append(e.symbols, symbol{id, int32(start), int32(end), n - 1, n + 1})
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
		for _, id := range e.fallback(word[at:at+size], afterUnknown) {
			add(id, at, at+size)
		}
	}
	if n := len(e.symbols); n > 0 {
		e.symbols[n-1].next = -1
	}
}

// offerPair queues the symbol at left and its successor, if they can be joined.
func (e *encoder) offerPair(word string, left int32) {
	if left < 0 || e.symbols[left].next < 0 {
		return
	}
	a := e.symbols[left]
	b := e.symbols[a.next]
	p := pair{left: left, right: a.next, leftID: a.id, rightID: b.id}
	if e.data.Algorithm == model.ScoredMerges {
		if p.joined = e.vocabulary.find(word[a.start:b.end]); p.joined == model.NoToken {
			return
		}
		p.cost = -e.data.Scores[p.joined]
	} else {
		rank := e.merges.rank(a.id, b.id)
		if rank < 0 {
			return
		}
		p.joined, p.cost = e.data.Merges[rank].Joined, float32(rank)
	}
	e.queue.push(p)
}

// join merges the pair, unless one of its symbols has changed since it was queued.
func (e *encoder) join(word string, p pair) {
	a, b := &e.symbols[p.left], &e.symbols[p.right]
	if a.start == a.end || a.next != p.right || a.id != p.leftID || b.id != p.rightID {
		return
	}
	a.id, a.end, a.next = p.joined, b.end, b.next
	b.end = b.start
	if a.next >= 0 {
		e.symbols[a.next].prev = p.left
	}
	e.offerPair(word, a.prev)
	e.offerPair(word, p.left)
}

// A pair is two neighbouring symbols that can be joined.
type pair struct {
	cost                    float32
	left, right             int32
	leftID, rightID, joined int32
}

func (p pair) before(q pair) bool { return p.cost < q.cost || p.cost == q.cost && p.left < q.left }

// pairQueue is a binary heap, cheapest and then leftmost first. container/heap would
// allocate for every pair.
type pairQueue []pair

func (q *pairQueue) push(p pair) {
	h := append(*q, p)
	for i := len(h) - 1; i > 0 && h[i].before(h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
	*q = h
}

func (q *pairQueue) pop() pair {
	first, h := (*q)[0], (*q)[:len(*q)-1]
	(*q)[0] = (*q)[len(h)]
	for i, child := 0, 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			break
		}
		h[i], h[child] = h[child], h[i]
	}
	*q = h
	return first
}

package schema

import "cmp"

// A trie reads free text, and hands over to a rule when one of its strings has come. No string
// begins another, and none has the first byte of a restarting trie's string inside it.
type trie struct {
	rule *rule
	next map[byte]*trie // nil where a string ends
}

func newTrie() *trie { return &trie{choice(), map[byte]*trie{}} }

func (t *trie) add(text string, then *rule) {
	for _, b := range []byte(text[:len(text)-1]) {
		if t.next[b] == nil {
			t.next[b] = newTrie()
		}
		t = t.next[b]
	}
	t.next[text[len(text)-1]] = &trie{rule: then}
}

// link fills the rules. A byte that continues no string is read by restart.
func (t *trie) link(restart *trie, mayEnd bool) {
	if t.next == nil {
		return
	}
	if mayEnd {
		t.rule.parts = append(t.rule.parts, sequence())
	}
	after := func(b int) *trie { return cmp.Or(t.next[byte(b)], restart.next[byte(b)], restart) }
	for low, high := 0, 0; low < 256; low = high + 1 {
		for high = low; high < 255 && after(high+1) == after(low); {
			high++
		}
		t.rule.parts = append(t.rule.parts, sequence(byteRange(byte(low), byte(high)), after(low).rule))
	}
	for _, next := range t.next {
		next.link(restart, mayEnd)
	}
}

// until matches any text up to the first marker, and then a rule.
func until(marker string, then *rule, mayEnd bool) *rule {
	t := newTrie()
	t.add(marker, then)
	t.link(t, mayEnd)
	return t.rule
}

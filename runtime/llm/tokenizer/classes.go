package tokenizer

import (
	"sync/atomic"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2/syntax"
)

// A class is a set of characters that remembers its answers, since Unicode's tables are slow to
// search. It is safe for concurrent use.
type class struct {
	test func(rune) bool
	// answers has two bits for each character of the basic plane: asked, and a member.
	answers [1 << 16 / 16]atomic.Uint32
}

func (c *class) has(r rune) bool {
	const asked, member = 1, 2
	if uint32(r) >= 1<<16 {
		return c.test(r)
	}
	word, shift := &c.answers[r/16], r%16*2
	answer := word.Load() >> shift
	if answer&asked == 0 {
		if answer = asked; c.test(r) {
			answer |= member
		}
		word.Or(answer << shift)
	}
	return answer&member != 0
}

// A classRun is a pattern that only repeats one class, such as \s+ or \p{N}{1,3}. Many
// tokenizers apply one to every word, and it needs no matcher.
type classRun struct {
	class
	least, most int
}

// asClassRun returns nil for any other pattern.
func asClassRun(source string) *classRun {
	tree, err := syntax.Parse(source, syntax.ParseOptions{RegexOptions: syntax.Multiline})
	if err != nil || len(tree.Root.Children) != 1 {
		return nil
	}
	n := tree.Root.Children[0]
	if n.T == syntax.NtConcatenate && len(n.Children) == 2 && n.Children[1].T == syntax.NtUpdateBumpalong {
		n = n.Children[0] // the second is a hint to the matcher
	}
	run := &classRun{least: n.M, most: n.N}
	switch n.T {
	case syntax.NtOne, syntax.NtSet:
		run.least, run.most = 1, 1
	case syntax.NtOneloop, syntax.NtOneloopatomic, syntax.NtSetloop, syntax.NtSetloopatomic:
	default:
		return nil
	}
	if run.test = func(r rune) bool { return r == n.Ch }; n.IsSetFamily() {
		run.test = n.Set.Contains
	}
	if run.least < 1 || n.Options&(syntax.IgnoreCase|syntax.RightToLeft) != 0 {
		return nil
	}
	return run
}

// find gives the byte offsets of each match, until match returns false.
func (c *classRun) find(text string, match func(start, end int) bool) {
	start, count := 0, 0
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		isMember := c.has(r)
		if !isMember || count == c.most {
			if count >= c.least && !match(start, at) {
				return
			}
			count = 0
		}
		if count == 0 {
			start = at
		}
		if at += size; isMember {
			count++
		}
	}
	if count >= c.least {
		match(start, len(text))
	}
}

package schema

import (
	"unicode/utf8"
)

type kind uint8

const (
	kindByte     kind = iota // one byte from low to high
	kindSequence             // each part in turn
	kindChoice               // any one part
	kindRepeat               // parts[0], from min to max times
	kindState                // a state of an automaton over characters: any one of its moves
)

// unbounded is the max of a repeat that has none.
const unbounded = -1

// A rule describes a set of byte strings. Rules may form cycles.
type rule struct {
	kind      kind
	low, high byte
	min, max  int
	parts     []*rule
	state     *moves // for kindState, whose max is that of the whole string's length
	// possible is whether the set has any member; markPossible fills it.
	possible bool
}

// moves are the ways on from a state: each of the rule's parts leads to the state at its index.
type moves struct {
	to []*rule
	// distance is the fewest characters from here to the end of the string.
	distance int
}

// singleBytes are shared by all grammars, so that a literal costs a pointer for each byte.
var singleBytes = func() (all [256]*rule) {
	for b := range all {
		all[b] = byteRange(byte(b), byte(b))
	}
	return all
}()

// shared readies a rule for use by many grammars at once, none of which then writes to it.
func shared(r *rule) *rule {
	markPossible(r)
	return r
}

func byteRange(low, high byte) *rule {
	return &rule{kind: kindByte, low: low, high: high, possible: true}
}

func sequence(parts ...*rule) *rule { return &rule{kind: kindSequence, parts: parts} }
func choice(parts ...*rule) *rule   { return &rule{kind: kindChoice, parts: parts} }
func optional(part *rule) *rule     { return repeat(part, 0, 1) }

func repeat(part *rule, least, most int) *rule {
	if most != unbounded && least > most {
		return choice()
	}
	return &rule{kind: kindRepeat, parts: []*rule{part}, min: least, max: most}
}

func literal(text string) *rule {
	r := sequence()
	for _, b := range []byte(text) {
		r.parts = append(r.parts, singleBytes[b])
	}
	return r
}

func oneOf(characters string) *rule { return choice(literal(characters).parts...) }

// runeRange matches the UTF-8 form of any character from low to high.
func runeRange(low, high rune) *rule {
	const firstSurrogate, lastSurrogate = 0xD800, 0xDFFF
	switch {
	case low > high:
		return choice()
	case low <= lastSurrogate && high >= firstSurrogate:
		return choice(runeRange(low, firstSurrogate-1), runeRange(lastSurrogate+1, high))
	}
	if cut, ok := encodingBreak(low, high); ok {
		return choice(runeRange(low, cut), runeRange(cut+1, high))
	}
	from, to := utf8.AppendRune(nil, low), utf8.AppendRune(nil, high)
	r := sequence()
	for i := range from {
		r.parts = append(r.parts, byteRange(from[i], to[i]))
	}
	return r
}

// encodingBreak finds where to cut a range whose encodings are not yet a product of byte ranges.
func encodingBreak(low, high rune) (rune, bool) {
	for _, longest := range []rune{0x7F, 0x7FF, 0xFFFF} {
		if low <= longest && high > longest {
			return longest, true
		}
	}
	for trailing := 1; trailing < utf8.RuneLen(high); trailing++ {
		mask := rune(1)<<(6*trailing) - 1
		switch {
		case low&^mask == high&^mask:
		case low&mask != 0:
			return low | mask, true
		case high&mask != mask:
			return high&^mask - 1, true
		}
	}
	return 0, false
}

// size counts the rules of a tree.
func (r *rule) size() int {
	n := 1
	for _, part := range r.parts {
		n += part.size()
	}
	return n
}

// markPossible finds the rules that some text matches. The matcher enters no other, so it never
// begins a value that it cannot finish. A rule that is possible already is not looked into.
func markPossible(root *rule) {
	if root.possible {
		return
	}
	users := map[*rule][]*rule{root: nil}
	missing := map[*rule]int{}
	var found []*rule
	for rules := []*rule{root}; len(rules) > 0; rules = rules[1:] {
		r := rules[0]
		missing[r] = r.partsNeeded()
		for _, part := range r.parts {
			if part.possible {
				missing[r]--
				continue
			}
			if _, seen := users[part]; !seen {
				rules = append(rules, part)
			}
			users[part] = append(users[part], r)
		}
		if missing[r] <= 0 {
			found = append(found, r)
		}
	}
	for i := 0; i < len(found); i++ {
		found[i].possible = true
		for _, user := range users[found[i]] {
			if missing[user]--; missing[user] == 0 {
				found = append(found, user)
			}
		}
	}
}

// partsNeeded is how many of its parts must be possible for the rule to be.
func (r *rule) partsNeeded() int {
	switch r.kind {
	case kindChoice:
		return 1
	case kindRepeat:
		return min(r.min, 1)
	default:
		return len(r.parts)
	}
}

package schema

import (
	"slices"
	"unicode"
)

// A charset is rising ranges of characters, as pairs of the first and the last.
type charset []rune

// allCharacters leaves out the surrogates, which UTF-8 cannot spell.
var allCharacters = charset{0, 0xD7FF, 0xE000, unicode.MaxRune}

func (s charset) and(other charset) (both charset) {
	for len(s) > 0 && len(other) > 0 {
		if low, high := max(s[0], other[0]), min(s[1], other[1]); low <= high {
			both = append(both, low, high)
		}
		if s[1] < other[1] {
			s = s[2:]
		} else {
			other = other[2:]
		}
	}
	return both
}

func (s charset) not() (rest charset) {
	from := rune(0)
	for i := 0; i < len(s); i += 2 {
		if from < s[i] {
			rest = append(rest, from, s[i]-1)
		}
		from = s[i+1] + 1
	}
	if from <= unicode.MaxRune {
		rest = append(rest, from, unicode.MaxRune)
	}
	return rest
}

func (s charset) or(other charset) charset { return s.not().and(other.not()).not() }

func (s charset) has(r rune) bool {
	at, isEnd := slices.BinarySearch(s, r)
	return isEnd || at%2 == 1
}

// An automaton describes strings by their characters. It starts at its first node, and need not
// be deterministic.
type automaton []node

type node struct {
	arcs      []arc
	accepting bool
}

type arc struct {
	on charset // never empty
	to int
}

// atLeast takes the strings of n characters or more.
func (c *compiler) atLeast(n int) automaton {
	if !c.spend(ruleWork * min(n, maxWork)) {
		return automaton{{}}
	}
	a := make(automaton, n+1)
	for i := range a {
		a[i] = node{[]arc{{allCharacters, min(i+1, n)}}, i == n}
	}
	return a
}

// intersect takes the strings that both take. A nil first automaton takes all.
func (c *compiler) intersect(a, b automaton) (both automaton) {
	if a == nil {
		return b
	}
	pairs, index := [][2]int{{0, 0}}, map[[2]int]int{{0, 0}: 0}
	for i := 0; i < len(pairs); i++ {
		left, right := a[pairs[i][0]], b[pairs[i][1]]
		n := node{accepting: left.accepting && right.accepting}
		for _, x := range left.arcs {
			for _, y := range right.arcs {
				if !c.spend(len(x.on) + len(y.on)) {
					return automaton{{}}
				}
				on, to := x.on.and(y.on), [2]int{x.to, y.to}
				if len(on) == 0 {
					continue
				}
				if _, known := index[to]; !known && c.spend(ruleWork) {
					index[to], pairs = len(pairs), append(pairs, to)
				}
				n.arcs = append(n.arcs, arc{on, index[to]})
			}
		}
		both = append(both, n)
	}
	return both
}

// distances returns, for each node, the fewest characters that lead on to an accepting one.
func (a automaton) distances() []int {
	distances, sources := slices.Repeat([]int{never}, len(a)), make([][]int, len(a))
	var queue []int
	for i, n := range a {
		if n.accepting {
			distances[i], queue = 0, append(queue, i)
		}
		for _, out := range n.arcs {
			sources[out.to] = append(sources[out.to], i)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, source := range sources[queue[0]] {
			if distances[source] == never {
				distances[source], queue = distances[queue[0]]+1, append(queue, source)
			}
		}
	}
	return distances
}

// reaches reports whether a takes a string of at most that length.
func (c *compiler) reaches(a automaton, length int) bool {
	for _, n := range a {
		if !c.spend(1 + len(n.arcs)) {
			return false
		}
	}
	distance := a.distances()[0]
	return distance != never && distance <= length
}

func (c *compiler) matches(a automaton, text string) bool {
	at := []int{0}
	for _, r := range text {
		var next []int
		for _, i := range at {
			if !c.spend(1 + len(a[i].arcs)) {
				return false
			}
			for _, out := range a[i].arcs {
				if out.on.has(r) {
					next = append(next, out.to)
				}
			}
		}
		slices.Sort(next)
		at = slices.Compact(next)
	}
	return slices.ContainsFunc(at, func(i int) bool { return a[i].accepting })
}

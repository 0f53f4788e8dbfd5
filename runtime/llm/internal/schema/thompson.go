package schema

import (
	"regexp/syntax"
	"unicode"
)

// A builder lays a pattern out as points with links between them, by Thompson's construction.
type builder struct {
	*compiler
	pattern *pattern
	wide    bool
	links   [][]link // from each point
	end     int
}

// A link takes one character of its set. Without a set it takes none, and may demand an anchor.
type link struct {
	arc
	anchor syntax.Op
}

func (b *builder) point() int {
	b.spend(ruleWork)
	b.links = append(b.links, nil)
	return len(b.links) - 1
}

func (b *builder) join(from, to int) { b.links[from] = append(b.links[from], link{arc: arc{to: to}}) }

// fork returns a new point that can be reached from another, and from which no link leads back.
func (b *builder) fork(from int) int {
	to := b.point()
	b.join(from, to)
	return to
}

func (b *builder) take(from int, set charset) int {
	to := b.point()
	if set = set.and(allCharacters); len(set) > 0 && b.spend(len(set)) {
		b.links[from] = append(b.links[from], link{arc: arc{set, to}})
	}
	return to
}

func (b *builder) anchor(from int, op syntax.Op) int {
	to := b.point()
	b.links[from] = append(b.links[from], link{arc{to: to}, op})
	return to
}

func (b *builder) anything(from int) int {
	loop := b.fork(from)
	b.links[loop] = append(b.links[loop], link{arc: arc{allCharacters, loop}})
	return b.fork(loop)
}

// follow lays out re after a point, and returns the point after it.
func (b *builder) follow(at int, re *syntax.Regexp) int {
	if !b.spend(1) {
		return at
	}
	switch re.Op {
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			at = b.take(at, b.letter(r, re.Flags&syntax.FoldCase != 0))
		}
	case syntax.OpCharClass:
		at = b.take(at, b.class(re.Rune))
	case syntax.OpAnyChar:
		at = b.take(at, allCharacters)
	case syntax.OpAnyCharNotNL:
		at = b.take(at, b.dot())
	case syntax.OpConcat, syntax.OpCapture, syntax.OpEmptyMatch:
		for _, sub := range re.Sub {
			at = b.follow(at, sub)
		}
	case syntax.OpAlternate, syntax.OpNoMatch:
		end := b.point()
		for _, sub := range re.Sub {
			b.join(b.follow(at, sub), end)
		}
		at = end
	case syntax.OpStar:
		at = b.repeat(at, re.Sub[0], 0, unbounded)
	case syntax.OpPlus:
		at = b.repeat(at, re.Sub[0], 1, unbounded)
	case syntax.OpQuest:
		at = b.repeat(at, re.Sub[0], 0, 1)
	case syntax.OpRepeat:
		at = b.repeat(at, re.Sub[0], re.Min, re.Max)
	default:
		at = b.boundary(at, re)
	}
	return at
}

func (b *builder) repeat(at int, re *syntax.Regexp, least, most int) int {
	for range least {
		at = b.follow(at, re)
	}
	if most == unbounded {
		loop := b.fork(at)
		b.join(b.follow(loop, re), loop)
		return b.fork(loop)
	}
	end := b.fork(at)
	for range most - least {
		at = b.follow(at, re)
		b.join(at, end)
	}
	return end
}

func (b *builder) boundary(at int, re *syntax.Regexp) int {
	switch {
	case re.Op == syntax.OpWordBoundary || re.Op == syntax.OpNoWordBoundary:
		b.fail(`%s in the "pattern" %q cannot be enforced; remove it`, re, b.pattern.source)
		return at
	case b.wide && (re.Op == syntax.OpBeginLine || re.Op == syntax.OpEndLine):
		return at
	case re.Op == syntax.OpBeginText || re.Op == syntax.OpBeginLine:
		return b.anchor(at, syntax.OpBeginText)
	case b.wide: // Python's $ also matches before a last line feed
		end := b.take(at, charset{'\n', '\n'})
		b.join(at, end)
		at = end
	}
	return b.anchor(at, syntax.OpEndText)
}

func (b *builder) letter(r rune, anyCase bool) charset {
	set := charset{r, r}
	for other := unicode.SimpleFold(r); anyCase && other != r; other = unicode.SimpleFold(other) {
		if b.wide || (other < unicode.MaxASCII) == (r < unicode.MaxASCII) {
			set = set.or(charset{other, other})
		}
	}
	return set
}

func (b *builder) class(set charset) charset {
	switch {
	case b.wide && b.pattern.loose:
		return set.or(oddSpaces).or(beyondASCII)
	case !b.wide && set.has(unicode.MaxRune) && len(set.not()) > 0:
		return set.and(b.pattern.disputed.not())
	}
	return set
}

func (b *builder) dot() charset {
	if b.wide {
		return charset{'\n', '\n'}.not()
	}
	return lineBreaks.not()
}

// finish returns an automaton with a node for the start, and for each point just after a character.
func (b *builder) finish() (a automaton) {
	points, index := []int{0}, map[int]int{0: 0}
	for i := 0; i < len(points); i++ {
		n := b.node(points[i])
		for j, out := range n.arcs {
			if _, known := index[out.to]; !known {
				index[out.to], points = len(points), append(points, out.to)
			}
			n.arcs[j].to = index[out.to]
		}
		a = append(a, n)
	}
	return a
}

// node gathers the characters that can be taken from a point, through any links that take none.
func (b *builder) node(from int) (n node) {
	type place struct {
		point int
		ended bool // an anchor has demanded that no character follow
	}
	seen := map[place]bool{}
	for work := []place{{point: from}}; len(work) > 0; work = work[1:] {
		at := work[0]
		if seen[at] || !b.spend(1+2*len(b.links[at.point])) {
			continue
		}
		seen[at], n.accepting = true, n.accepting || at.point == b.end
		for _, l := range b.links[at.point] {
			if l.on != nil && !at.ended {
				n.arcs = append(n.arcs, l.arc)
			} else if l.on == nil && (l.anchor != syntax.OpBeginText || from == 0) {
				work = append(work, place{l.to, at.ended || l.anchor == syntax.OpEndText})
			}
		}
	}
	return n
}

package tokenizer

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"github.com/seam/seam/ir/model"
)

// Patterns come from model files, and a backtracking matcher can take exponential time. A match
// may take maxMatchTime, and as much again for every timedBytes of its text.
const (
	maxPatternBytes = 1 << 14
	maxMatchTime    = 5 * time.Second
	timedBytes      = 4 << 20
)

type pattern struct {
	re  *regexp2.Regexp
	run *classRun // nil unless the pattern is that simple
}

func compilePattern(source string) (pattern, error) {
	if len(source) > maxPatternBytes {
		return pattern{}, fmt.Errorf("its pattern passes the limit of %d bytes", maxPatternBytes)
	}
	re, err := regexp2.Compile(source, regexp2.Multiline)
	if err != nil {
		return pattern{}, err
	}
	re.MatchTimeout = maxMatchTime
	return pattern{re, asClassRun(source)}, nil
}

// A stretch is a match of a pattern, or the text between two.
type stretch struct {
	start, end int
	matched    bool
}

// divide visits the stretches of the whole of text, until visit fails.
func (p pattern) divide(text string, visit func(stretch) error) (err error) {
	done := 0
	match := func(start, end int) bool {
		if start > done {
			err = visit(stretch{done, start, false})
		}
		if done = end; err == nil {
			err = visit(stretch{start, end, true})
		}
		return err == nil
	}
	if p.run != nil {
		p.run.find(text, match)
	} else if failed := p.find(text, match); failed != nil {
		return failed
	}
	if err == nil && done < len(text) {
		err = visit(stretch{done, len(text), false})
	}
	return err
}

// find gives the byte offsets of each match, until match returns false.
func (p pattern) find(text string, match func(start, end int) bool) error {
	re := p.re
	if len(text) >= timedBytes {
		re = regexp2.MustCompile(re.String(), regexp2.Multiline)
		re.MatchTimeout = maxMatchTime * time.Duration(1+len(text)/timedBytes)
	}
	runes, offset := 0, 0
	offsetOf := func(runeIndex int) int {
		for ; runes < runeIndex; runes++ {
			_, size := utf8.DecodeRuneInString(text[offset:])
			offset += size
		}
		return offset
	}
	err := re.FindRunesMatches([]rune(text), -1, func(m regexp2.MatchView) bool {
		index, length, _ := m.GroupRange(0)
		return match(offsetOf(index), offsetOf(index+length))
	})
	if err != nil { // err would quote the whole text
		return fmt.Errorf("the tokenizer's pattern %q passed its limit of %v, or of memory, on one match", re, re.MatchTimeout)
	}
	return nil
}

// A splitter cuts text at the matches of a pattern.
type splitter struct {
	pattern
	op     model.TextOp
	invert bool
}

// split visits the pieces of text, until visit fails.
func (s *splitter) split(text string, visit func(string) error) error {
	var held stretch // the piece that the next stretch may still join
	err := s.divide(text, func(next stretch) error {
		next.matched = next.matched != s.invert
		if staysJoined(s.op, held.matched, next.matched) {
			held.end, held.matched = next.end, next.matched
			return nil
		}
		piece := text[held.start:held.end]
		if held = next; next.matched && s.op == model.SplitRemoving {
			held.start = held.end
		}
		return visit(piece)
	})
	if err != nil {
		return err
	}
	return visit(text[held.start:held.end])
}

// staysJoined reports whether a split leaves two neighbouring stretches in one piece.
func staysJoined(op model.TextOp, leftMatched, rightMatched bool) bool {
	switch op {
	case model.SplitAfter:
		return !leftMatched && rightMatched
	case model.SplitBefore:
		return leftMatched && !rightMatched
	case model.SplitContiguous:
		return leftMatched == rightMatched
	default:
		return false
	}
}

func replacing(spec model.TextStep) (rewrite, error) {
	if spec.Old != "" {
		return func(piece string, at place) (string, error) {
			if len(piece)+strings.Count(piece, spec.Old)*(len(spec.Text)-len(spec.Old)) > at.room {
				return "", at.errTooLong()
			}
			return strings.ReplaceAll(piece, spec.Old, spec.Text), nil
		}, nil
	}
	p, err := compilePattern(spec.Pattern)
	return func(piece string, at place) (string, error) {
		var out strings.Builder
		err := p.divide(piece, func(s stretch) error {
			if s.matched {
				out.WriteString(spec.Text)
			} else {
				out.WriteString(piece[s.start:s.end])
			}
			if out.Len() > at.room {
				return at.errTooLong()
			}
			return nil
		})
		return out.String(), err
	}, err
}

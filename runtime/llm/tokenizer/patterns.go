package tokenizer

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"github.com/seam/seam/ir/model"
)

// Patterns come from model files, and a backtracking matcher can take exponential time.
const (
	maxPatternBytes = 1 << 14
	maxMatchTime    = 5 * time.Second
)

type pattern struct{ re *regexp2.Regexp }

func compilePattern(source string) (pattern, error) {
	if len(source) > maxPatternBytes {
		return pattern{}, fmt.Errorf("its pattern passes the limit of %d bytes", maxPatternBytes)
	}
	re, err := regexp2.Compile(source, regexp2.Multiline)
	if err != nil {
		return pattern{}, err
	}
	re.MatchTimeout = maxMatchTime
	return pattern{re}, nil
}

// A stretch is a match of a pattern, or the text between two.
type stretch struct {
	start, end int
	matched    bool
}

// stretches divides the whole of text.
func (p pattern) stretches(text string) ([]stretch, error) {
	var all []stretch
	runes, offset := 0, 0
	advanceTo := func(runeIndex int, matched bool) {
		start := offset
		for ; runes < runeIndex; runes++ {
			_, size := utf8.DecodeRuneInString(text[offset:])
			offset += size
		}
		if matched || offset > start {
			all = append(all, stretch{start, offset, matched})
		}
	}
	input := []rune(text)
	err := p.re.FindRunesMatches(input, -1, func(m regexp2.MatchView) bool {
		index, length, _ := m.GroupRange(0)
		advanceTo(index, false)
		advanceTo(index+length, true)
		return true
	})
	if err != nil { // err would quote the whole text
		return nil, fmt.Errorf("the tokenizer's pattern %q passed its limit of %v, or of memory, on one match", p.re, maxMatchTime)
	}
	advanceTo(len(input), false)
	return all, nil
}

func splitting(spec model.TextStep) (step, error) {
	p, err := compilePattern(spec.Pattern)
	return func(piece string, _ bool) ([]string, error) {
		all, err := p.stretches(piece)
		pieces := make([]string, 0, len(all))
		start, afterMatch := 0, false
		for i, s := range all {
			matched := s.matched != spec.Invert
			switch {
			case matched && spec.Op == model.SplitRemoving:
			case i > 0 && staysJoined(spec.Op, afterMatch, matched):
				pieces[len(pieces)-1] = piece[start:s.end]
			default:
				start = s.start
				pieces = append(pieces, piece[start:s.end])
			}
			afterMatch = matched
		}
		return pieces, err
	}, err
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

func replacing(spec model.TextStep) (step, error) {
	if spec.Old != "" {
		return func(piece string, _ bool) ([]string, error) {
			if len(piece)+strings.Count(piece, spec.Old)*len(spec.Text) > maxPieceBytes {
				return nil, errTooLong
			}
			return []string{strings.ReplaceAll(piece, spec.Old, spec.Text)}, nil
		}, nil
	}
	p, err := compilePattern(spec.Pattern)
	return func(piece string, _ bool) ([]string, error) {
		all, err := p.stretches(piece)
		if len(piece)+len(all)*len(spec.Text) > maxPieceBytes {
			return nil, errTooLong
		}
		var out strings.Builder
		for _, s := range all {
			if s.matched {
				out.WriteString(spec.Text)
			} else {
				out.WriteString(piece[s.start:s.end])
			}
		}
		return []string{out.String()}, err
	}, err
}

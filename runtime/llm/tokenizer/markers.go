package tokenizer

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/seam/seam/ir/model"
)

// A marker is a token that is found in the text as a whole.
type marker struct {
	id   int32
	kind model.TokenKind
}

func (m marker) isControl() bool { return m.kind.Class() == model.ControlToken }

type markerSet struct {
	bySpelling map[string]marker
	lengths    [256][]int // of the spellings that start with each byte, ascending
}

func (s *markerSet) add(spelling string, m marker) {
	if spelling == "" {
		return
	}
	if s.bySpelling == nil {
		s.bySpelling = map[string]marker{}
	}
	s.bySpelling[spelling] = m
	lengths := &s.lengths[spelling[0]]
	if at, found := slices.BinarySearch(*lengths, len(spelling)); !found {
		*lengths = slices.Insert(*lengths, at, len(spelling))
	}
}

func (s *markerSet) mayStart(b byte) bool { return len(s.lengths[b]) > 0 }

// longestAt returns the longest marker that starts at text[at] and that accept takes.
// Its length is zero if there is none.
func (s *markerSet) longestAt(text string, at int, accept func(marker) bool) (marker, int) {
	for _, length := range slices.Backward(s.lengths[text[at]]) {
		if at+length > len(text) {
			continue
		}
		if m, ok := s.bySpelling[text[at:at+length]]; ok && accept(m) {
			return m, length
		}
	}
	return marker{}, 0
}

// cut returns the text around the first marker, less the white space that it swallows.
// Without a marker, id is model.NoToken.
func (s *markerSet) cut(text string, withControls bool) (before string, id int32, after string) {
	accept := func(m marker) bool { return withControls || !m.isControl() }
	for at := range len(text) {
		if !s.mayStart(text[at]) {
			continue
		}
		m, length := s.longestAt(text, at, accept)
		if length == 0 {
			continue
		}
		before, after = text[:at], text[at+length:]
		if m.kind&model.WholeWordOnly != 0 && touchesWord(before, after) {
			continue
		}
		if m.kind&model.TrimsLeft != 0 {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if m.kind&model.TrimsRight != 0 {
			after = strings.TrimLeftFunc(after, unicode.IsSpace)
		}
		return before, m.id, after
	}
	return text, model.NoToken, ""
}

func touchesWord(before, after string) bool {
	left, _ := utf8.DecodeLastRuneInString(before)
	right, _ := utf8.DecodeRuneInString(after)
	inWord := func(r rune) bool { return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Pc) }
	return inWord(left) || inWord(right)
}

// Quote writes a character as its hexadecimal code between these two noncharacters.
const (
	quoteOpen  = "\ufdd0"
	quoteClose = "\ufdd1"
)

// Quote disguises the control markers in text, so that it can be placed among real markers,
// as by a chat template, and still be read as plain text under Options.Quoted.
func (t *Tokenizer) Quote(text string) string {
	var out strings.Builder
	copied := 0
	for at := range text {
		if b := text[at]; !t.markers.mayStart(b) && !t.beforeNormalizing.mayStart(b) && b != quoteOpen[0] {
			continue
		}
		_, raw := t.markers.longestAt(text, at, marker.isControl)
		_, normalized := t.beforeNormalizing.longestAt(text, at, marker.isControl)
		if raw == 0 && normalized == 0 && !strings.HasPrefix(text[at:], quoteOpen) {
			continue
		}
		r, size := utf8.DecodeRuneInString(text[at:])
		out.WriteString(text[copied:at] + quoteOpen + strconv.FormatInt(int64(r), 16) + quoteClose)
		copied = at + size
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}

// unquote undoes Quote.
func unquote(text string) string {
	pieces := strings.Split(text, quoteOpen)
	for i := 1; i < len(pieces); i++ {
		code, rest, _ := strings.Cut(pieces[i], quoteClose)
		if r, err := strconv.ParseInt(code, 16, 32); err == nil {
			pieces[i] = string(rune(r)) + rest
		}
	}
	return strings.Join(pieces, "")
}

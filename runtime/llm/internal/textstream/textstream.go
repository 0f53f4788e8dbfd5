// Package textstream turns the bytes of generated tokens into text that is safe to show: always
// valid UTF-8, and never any part of a stop string.
package textstream

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Stream holds back the bytes that may yet become a stop string or complete a character.
type Stream struct {
	stops  [][]byte
	held   []byte
	found  []byte
	hidden []bool // for each byte of held, whether it is never shown
}

// New returns a stream that ends before the first of the stop strings, none of which is empty.
func New(stops []string) *Stream {
	s := &Stream{}
	for _, stop := range stops {
		s.stops = append(s.stops, []byte(stop))
	}
	return s
}

// Write adds a token's bytes. It returns the text that is now certain, and whether a stop string
// follows that text.
func (s *Stream) Write(piece string) (text string, stopped bool) { return s.write(piece, false) }

// WriteHidden is Write for bytes that count towards a stop string, but are never part of the text.
func (s *Stream) WriteHidden(piece string) (text string, stopped bool) { return s.write(piece, true) }

func (s *Stream) write(piece string, hidden bool) (text string, stopped bool) {
	s.held = append(s.held, piece...)
	for range len(piece) {
		s.hidden = append(s.hidden, hidden)
	}
	if at := s.firstStop(); at >= 0 {
		s.held = s.held[:at]
		return s.Flush(), true
	}
	certain := wholeCharacters(s.held[:s.possibleStop()])
	if certain == len(s.held) && certain == len(piece) && !hidden && utf8.ValidString(piece) {
		s.held, s.hidden = s.held[:0], s.hidden[:0]
		return piece, false // the usual case, without a copy
	}
	return s.release(certain), false
}

// Found returns the stop string that has ended the text, if one has.
func (s *Stream) Found() string { return string(s.found) }

// Flush returns what is still held when the text ends. A character that was cut short is dropped.
func (s *Stream) Flush() string {
	text := s.release(wholeCharacters(s.held))
	s.held, s.hidden = s.held[:0], s.hidden[:0]
	return text
}

func (s *Stream) release(n int) string {
	shown := s.held[:0]
	for i, b := range s.held[:n] {
		if !s.hidden[i] {
			shown = append(shown, b)
		}
	}
	text := strings.ToValidUTF8(string(shown), "\uFFFD")
	s.held, s.hidden = slices.Delete(s.held, 0, n), slices.Delete(s.hidden, 0, n)
	return text
}

func (s *Stream) firstStop() int {
	first := -1
	for _, stop := range s.stops {
		if at := bytes.Index(s.held, stop); at >= 0 && (first < 0 || at < first) {
			first, s.found = at, stop
		}
	}
	return first
}

// possibleStop is where the longest tail that begins a stop string starts.
func (s *Stream) possibleStop() int {
	for at := range s.held {
		for _, stop := range s.stops {
			if bytes.HasPrefix(stop, s.held[at:]) {
				return at
			}
		}
	}
	return len(s.held)
}

// wholeCharacters is the length of text without an unfinished character at its end.
func wholeCharacters(text []byte) int {
	for at := max(0, len(text)-utf8.UTFMax+1); at < len(text); at++ {
		if !utf8.FullRune(text[at:]) {
			return at
		}
	}
	return len(text)
}

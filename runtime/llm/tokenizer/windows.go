package tokenizer

import "unicode/utf8"

// A long word is merged a window at a time, with the result that merging it whole would give.
// This rests on a property of BPE: tokens are the spelling of their text if each two neighbours
// are the spelling of theirs. So each window starts with a token that the last one found, and
// is right if it finds that token again.
const (
	windowBytes = 1 << 10
	// overlapBytes of a window's end are merged again, since what follows may change them.
	overlapBytes = windowBytes / 8
)

// An anchor is the token with which a window starts.
type anchor struct {
	at, length int // in the word; the length is 0 for the start of the word
	id         int32
	ids        int // how many tokens come before it
}

func (e *encoder) mergeInWindows(word string) {
	e.anchors = append(e.anchors[:0], anchor{ids: len(e.ids)})
	for end := 0; !e.isFarPastLimit(); {
		from := e.anchors[len(e.anchors)-1].at
		end = characterStart(word, max(from+windowBytes, 2*end-from))
		from = e.mergeFromAnchor(word[:end])
		if end == len(word) {
			e.emitSymbols(len(e.symbols))
			return
		}
		if i := e.nextAnchor(); i > 0 {
			s := e.symbols[i]
			e.emitSymbols(i)
			e.anchors = append(e.anchors, anchor{from + int(s.start), int(s.end - s.start), s.id, len(e.ids)})
		}
	}
}

// characterStart returns the first offset from at on that is inside no character.
func characterStart(text string, at int) int {
	for range utf8.UTFMax - 1 {
		if at < len(text) && !utf8.RuneStart(text[at]) {
			at++
		}
	}
	return min(at, len(text))
}

// mergeFromAnchor merges the end of text from the last anchor that holds, and returns its offset.
func (e *encoder) mergeFromAnchor(text string) int {
	for dropped := 1; ; dropped *= 2 {
		a := e.anchors[len(e.anchors)-1]
		e.merge(text[a.at:])
		if a.length == 0 || e.symbols[0].id == a.id && int(e.symbols[0].end) == a.length {
			e.ids = e.ids[:a.ids]
			return a.at
		}
		e.anchors = e.anchors[:max(len(e.anchors)-dropped, 1)]
	}
}

// nextAnchor returns the last symbol before the overlap that starts a character, or 0. The byte
// tokens of one character share its stretch.
func (e *encoder) nextAnchor() int {
	for i := len(e.symbols) - 1; i > 0; i-- {
		if s := e.symbols[i]; s.start < s.end && int(s.start) <= len(e.merged)-overlapBytes && e.symbols[s.prev].end <= s.start {
			return i
		}
	}
	return 0
}

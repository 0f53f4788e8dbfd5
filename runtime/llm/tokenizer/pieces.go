package tokenizer

import (
	"math/bits"
	"slices"
	"unicode/utf8"

	"github.com/seam/seam/ir/model"
)

// continuation starts a WordPiece token that does not start a word.
const continuation = "##"

// encodeLongestFirst is WordPiece: the longest token that fits, again and again. A word with
// any part that no token fits is unknown as a whole.
func (e *encoder) encodeLongestFirst(word string) {
	start := len(e.ids)
	known := e.data.MaxWordRunes == 0 || utf8.RuneCountInString(word) <= e.data.MaxWordRunes
	for rest, prefix := word, ""; known && rest != ""; prefix = continuation {
		id, length := e.longestPiece(prefix, rest)
		e.ids, rest, known = append(e.ids, id), rest[length:], length > 0
	}
	if !known {
		e.ids = e.appendFallback(e.ids[:start], word, false)
	}
}

// longestPiece finds the longest token that is prefix and then length bytes of text.
func (e *encoder) longestPiece(prefix, text string) (id int32, length int) {
	for length = e.prefixes.reach(prefix, text); length > 0; length-- {
		if id = e.vocabulary.find(prefix + text[:length]); id != model.NoToken {
			return id, length
		}
	}
	return model.NoToken, 0
}

// unknownPenalty is how far SentencePiece scores an unknown character below the worst token.
const unknownPenalty = 10

// encodeLikeliest is Unigram: the spelling whose tokens have the highest total score.
func (e *encoder) encodeLikeliest(word string) {
	lengths := e.bestPaths(word)
	// Each length moves from the end of its token to the start.
	for end, length := len(word), lengths[len(word)]; end > 0; {
		end -= int(length)
		lengths[end], length = length, lengths[end]
	}
	afterUnknown := false
	for at := 0; at < len(word); at += int(lengths[at]) {
		piece := word[at:][:lengths[at]]
		id := e.vocabulary.find(piece)
		if id == model.NoToken {
			e.ids = e.appendFallback(e.ids, piece, afterUnknown)
		} else {
			e.ids = append(e.ids, id)
		}
		afterUnknown = id == model.NoToken
	}
}

// bestPaths runs Viterbi's algorithm. For each byte offset that ends a character, it returns the
// length of the last token on the best path to it.
func (e *encoder) bestPaths(word string) []uint16 {
	e.lengths = slices.Grow(e.lengths[:0], len(word)+1)[:len(word)+1]
	clear(e.lengths)
	if e.scores == nil { // a ring, since no token reaches further
		e.scores = make([]float64, 1<<bits.Len(uint(max(e.vocabulary.longest, utf8.UTFMax))))
	}
	lengths, scores, ring := e.lengths, e.scores, len(e.scores)-1
	scores[0] = 0
	offer := func(from, end int, score float64) {
		if score += scores[from&ring]; lengths[end] == 0 || score > scores[end&ring] {
			lengths[end], scores[end&ring] = uint16(end-from), score
		}
	}
	for from := range word {
		reach := from + e.prefixes.reach("", word[from:])
		for end, first := from, true; first || end < reach; first = false {
			_, size := utf8.DecodeRuneInString(word[end:])
			end += size
			if id := e.vocabulary.find(word[from:end]); id != model.NoToken {
				offer(from, end, float64(e.data.Scores[id]))
			} else if first {
				offer(from, end, e.unknownCost)
			}
		}
	}
	return lengths
}

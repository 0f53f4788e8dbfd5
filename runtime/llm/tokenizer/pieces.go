package tokenizer

import (
	"slices"
	"unicode/utf8"

	"github.com/seam/seam/ir/model"
)

// continuation starts a WordPiece token that does not start a word.
const continuation = "##"

// spellLongestFirst is WordPiece: the longest token that fits, again and again. A word with
// any part that no token fits is unknown as a whole.
func (e *encoder) spellLongestFirst(word string) {
	start := len(e.ids)
	known := e.data.MaxWordRunes == 0 || utf8.RuneCountInString(word) <= e.data.MaxWordRunes
	for rest, prefix := word, ""; known && rest != ""; prefix = continuation {
		candidate := prefix + rest[:min(len(rest), e.vocabulary.longest)]
		for len(candidate) > len(prefix) && e.vocabulary.find(candidate) == model.NoToken {
			candidate = candidate[:len(candidate)-1]
		}
		known = len(candidate) > len(prefix)
		e.ids = append(e.ids, e.vocabulary.find(candidate))
		rest = rest[len(candidate)-len(prefix):]
	}
	if !known {
		e.ids = append(e.ids[:start], e.fallback(word, false)...)
	}
}

// unknownPenalty is how far SentencePiece scores an unknown character below the worst token.
const unknownPenalty = 10

// A path is the best spelling of a word's beginning: its score and its last token.
type path struct {
	score   float64
	from    int
	id      int32
	reached bool
}

// spellLikeliest is Unigram: the spelling whose tokens have the highest total score.
func (e *encoder) spellLikeliest(word string) {
	best := e.bestPaths(word)
	var ends []int
	for end := len(word); end > 0; end = best[end].from {
		ends = append(ends, end)
	}
	afterUnknown := false
	for _, end := range slices.Backward(ends) {
		p := best[end]
		if p.id == model.NoToken {
			e.ids = append(e.ids, e.fallback(word[p.from:end], afterUnknown)...)
		} else {
			e.ids = append(e.ids, p.id)
		}
		afterUnknown = p.id == model.NoToken
	}
}

// bestPaths runs Viterbi's algorithm, and returns the best path to each byte offset.
func (e *encoder) bestPaths(word string) []path {
	best := make([]path, len(word)+1)
	offer := func(from, end int, id int32, score float64) {
		if score += best[from].score; !best[end].reached || score > best[end].score {
			best[end] = path{score, from, id, true}
		}
	}
	for from := range word {
		_, size := utf8.DecodeRuneInString(word[from:])
		if e.vocabulary.find(word[from:from+size]) == model.NoToken {
			offer(from, from+size, model.NoToken, e.unknownCost)
		}
		for end := from + size; end <= min(len(word), from+e.vocabulary.longest); end++ {
			if id := e.vocabulary.find(word[from:end]); id != model.NoToken {
				offer(from, end, id, float64(e.data.Scores[id]))
			}
		}
	}
	return best
}

package llm

import (
	"slices"

	"github.com/seam/seam/runtime/llm/internal/reply"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// vocabulary holds the text of each logit's token.
type vocabulary struct {
	*tokenizer.Tokenizer
	pieces []string // empty for control tokens and padding
	marked []string // pieces, but with the control tokens that mark reasoning and calls spelt
	habits []string // the markers of those that the vocabulary or the chat template knows
}

func newVocabulary(t *tokenizer.Tokenizer, width int) *vocabulary {
	v := &vocabulary{Tokenizer: t, pieces: make([]string, width)}
	for id := range int32(width) {
		if !t.IsEnd(id) {
			v.pieces[id] = t.Bytes(id)
		}
	}
	v.marked = v.pieces
	for _, marker := range reply.Markers {
		id, isToken := t.Lookup(marker)
		if isToken && int(id) < width && v.pieces[id] == "" && !t.IsEnd(id) {
			if &v.marked[0] == &v.pieces[0] {
				v.marked = slices.Clone(v.pieces)
			}
			v.marked[id] = marker
		}
	}
	v.habits = reply.Habits(t.Data().ChatTemplate+t.Data().ToolTemplate, func(marker string) bool {
		_, isToken := t.Lookup(marker)
		return isToken
	})
	return v
}

// ends returns the tokens that end a turn, and the control tokens that are among the stop strings.
func (v *vocabulary) ends(stops []string) []int32 {
	ends := slices.Clone(v.EndIDs())
	for _, stop := range stops {
		if id, found := v.Lookup(stop); found {
			ends = append(ends, id)
		}
	}
	return slices.DeleteFunc(ends, func(id int32) bool { return int(id) >= len(v.marked) || v.marked[id] != "" })
}

package tokenizer

import "github.com/seam/seam/ir/model"

// A Layout is the tokens of one text or of a pair, and the markers that an encoder takes around them.
type Layout struct {
	texts    [][]int32
	parts    []model.PairPart
	cutsLeft bool
}

// A Slot is one position of an encoder's input.
type Slot struct {
	Token, Segment int32
	Text           int // 1 or 2, or 0 for a marker
}

// LayOut arranges one or two texts, which have no markers yet. It reports false for a pair if the
// tokenizer does not say how to join one.
func LayOut(t *model.Tokenizer, texts ...[]int32) (Layout, bool) {
	if len(texts) == 2 {
		return Layout{texts, t.Pair, t.CutsLeft}, t.Pair != nil
	}
	return Layout{texts, []model.PairPart{{Tokens: t.Prefix}, {Text: 1}, {Tokens: t.Suffix}}, t.CutsLeft}, true
}

func (l Layout) markers() (count int) {
	for _, part := range l.parts {
		count += len(part.Tokens)
	}
	return count
}

// Len counts the tokens and the markers.
func (l Layout) Len() int {
	count := l.markers()
	for _, tokens := range l.texts {
		count += len(tokens)
	}
	return count
}

// shares returns how many tokens each text keeps in an input of that length. The longer text
// loses first, as with transformers' "longest_first".
func (l Layout) shares(length int) (kept [2]int) {
	room := max(length-l.markers(), 0)
	for i, tokens := range l.texts {
		kept[i] = len(tokens)
	}
	short, long := &kept[0], &kept[1]
	if *short > *long {
		short, long = long, short
	}
	*short = min(*short, room/2)
	*long = min(*long, room-*short)
	return kept
}

// Cut returns the input, with its texts shortened until it has at most that length.
func (l Layout) Cut(length int) (slots []Slot) {
	kept := l.shares(length)
	for _, part := range l.parts {
		for _, id := range part.Tokens {
			slots = append(slots, Slot{id, part.Segment, 0})
		}
		if part.Text == 0 {
			continue
		}
		text, count := l.texts[part.Text-1], kept[part.Text-1]
		if l.cutsLeft {
			text = text[len(text)-count:]
		}
		for _, id := range text[:count] {
			slots = append(slots, Slot{id, part.Segment, part.Text})
		}
	}
	return slots[:min(len(slots), length)]
}

package tokenizer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/ir/model"
)

// Options say how Encode treats special tokens.
type Options struct {
	// AddSpecial puts around the text what the model expects, such as BOS, or [CLS] and
	// [SEP]. A text that already starts with BOS gets no second one.
	AddSpecial bool
	// ParseSpecial reads control markers such as <|im_end|> as their tokens, not as text.
	// User-defined tokens such as <think> are always read.
	ParseSpecial bool
	// Quoted says that parts of the text went through Quote.
	Quoted bool
	// Limit, unless 0, is the most tokens that the caller can use. Encode fails with a
	// *LimitError soon after it has found more, and leaves the rest of the text alone.
	Limit int
}

// LimitError says that a text has more tokens than Options.Limit.
type LimitError struct{ Limit int }

func (e *LimitError) Error() string { return fmt.Sprintf("the text has more than %d tokens", e.Limit) }

// Encode returns the tokens of text, in time and memory that are linear in its length. Without
// a Limit, it fails only if one of the model's own steps exceeds its bound of time or memory.
func (t *Tokenizer) Encode(text string, o Options) ([]int32, error) {
	e := &encoder{Tokenizer: t, options: o, ids: []int32{}, place: place{true, max(maxPieceBytes, maxGrowth*len(text))}}
	if err := e.aroundMarkers(&t.markers, text, e.plainText); err != nil {
		return nil, err
	}
	if o.AddSpecial {
		e.ids = append(t.AddPrefix(e.ids), t.data.Suffix...)
	}
	if err := e.checkLimit(); err != nil {
		return nil, err
	}
	return e.ids, nil
}

// AddPrefix puts the tokens that the model expects at the start of a text before ids, unless
// they are there.
func (t *Tokenizer) AddPrefix(ids []int32) []int32 {
	prefix := t.data.Prefix
	if len(ids) >= len(prefix) && slices.Equal(ids[:len(prefix)], prefix) {
		return ids
	}
	return slices.Concat(prefix, ids)
}

// encoder is the state of one call of Encode.
type encoder struct {
	*Tokenizer
	options Options
	ids     []int32
	place

	// Scratch space, kept from word to word.
	merged  string // the text that symbols spell
	symbols []symbol
	pairs   tournament
	anchors []anchor
	lengths []uint16
	scores  []float64
}

func (e *encoder) checkLimit() error {
	if e.options.Limit > 0 && len(e.ids) > e.options.Limit {
		return &LimitError{e.options.Limit}
	}
	return nil
}

// isFarPastLimit is for the middle of a word, whose last tokens may yet be merged into fewer.
func (e *encoder) isFarPastLimit() bool {
	return e.options.Limit > 0 && len(e.ids)-4*windowBytes > e.options.Limit
}

// aroundMarkers emits the markers of set, and hands the stretches between them to plain.
func (e *encoder) aroundMarkers(set *markerSet, text string, plain func(string) error) error {
	for text != "" {
		before, id, after := set.cut(text, e.options.ParseSpecial)
		if before != "" {
			if err := plain(before); err != nil {
				return err
			}
		}
		if id != model.NoToken {
			e.ids, e.atStart = append(e.ids, id), false
		}
		if err := e.checkLimit(); err != nil {
			return err
		}
		text = after
	}
	return nil
}

func (e *encoder) plainText(text string) error {
	text, err := e.normalize(text, e.room)
	if err != nil {
		return err
	}
	return e.aroundMarkers(&e.normalizedMarkers, text, func(text string) error {
		if e.options.Quoted && strings.Contains(text, quoteOpen) {
			text = unquote(text)
		}
		return e.words(e.splitters, text)
	})
}

func (t *Tokenizer) normalize(text string, room int) (_ string, err error) {
	for i := 0; err == nil && i < len(t.normalizers); i++ {
		text, err = t.normalizers[i].rewrite(text, place{true, room})
	}
	return text, err
}

// words passes text through the remaining steps, and spells what comes out.
func (e *encoder) words(steps []step, text string) error {
	switch {
	case text == "":
		return nil
	case len(steps) == 0:
		e.spell(e, text)
		e.atStart = false
		return e.checkLimit()
	case steps[0].splitter != nil:
		return steps[0].splitter.split(text, func(piece string) error { return e.words(steps[1:], piece) })
	}
	text, err := steps[0].rewrite(text, e.place)
	if err != nil {
		return err
	}
	return e.words(steps[1:], text)
}

// appendFallback appends the tokens for text that has none of its own: its bytes if the
// vocabulary has them all, else the unknown token if there is one.
func (e *encoder) appendFallback(ids []int32, text string, afterUnknown bool) []int32 {
	start := len(ids)
	for i := 0; i < len(text) && e.byteTokens[text[i]] != model.NoToken; i++ {
		ids = append(ids, e.byteTokens[text[i]])
	}
	switch {
	case len(ids)-start == len(text):
		return ids
	case e.data.Unknown == model.NoToken, afterUnknown && e.data.FuseUnknown:
		return ids[:start]
	}
	return append(ids[:start], e.data.Unknown)
}

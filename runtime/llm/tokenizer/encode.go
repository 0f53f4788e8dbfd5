package tokenizer

import (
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
}

// Encode returns the tokens of text. It fails only if one of the model's own patterns
// exceeds its limit of time or memory.
func (t *Tokenizer) Encode(text string, o Options) ([]int32, error) {
	e := &encoder{Tokenizer: t, options: o, ids: []int32{}, atStart: true}
	if err := e.aroundMarkers(&t.markers, text, e.plainText); err != nil {
		return nil, err
	}
	if !o.AddSpecial {
		return e.ids, nil
	}
	return append(t.AddPrefix(e.ids), t.data.Suffix...), nil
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
	atStart bool // no marker or word has been met yet

	// Scratch space, kept from word to word.
	symbols []symbol
	queue   pairQueue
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
		text = after
	}
	return nil
}

func (e *encoder) plainText(text string) error {
	text, err := e.normalize(text)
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

func (t *Tokenizer) normalize(text string) (string, error) {
	for _, s := range t.normalizers {
		pieces, err := s(text, true)
		if err != nil {
			return "", err
		}
		text = strings.Join(pieces, "")
	}
	return text, nil
}

// words passes text through the remaining splitters, and spells what comes out.
func (e *encoder) words(splitters []step, text string) error {
	if text == "" {
		return nil
	}
	if len(splitters) == 0 {
		e.spell(e, text)
		e.atStart = false
		return nil
	}
	pieces, err := splitters[0](text, e.atStart)
	for i := 0; err == nil && i < len(pieces); i++ {
		err = e.words(splitters[1:], pieces[i])
	}
	return err
}

// fallback returns the tokens for text that has none of its own: its bytes if the vocabulary
// has them all, else the unknown token if there is one.
func (e *encoder) fallback(text string, afterUnknown bool) []int32 {
	ids := make([]int32, len(text))
	for i := range ids {
		ids[i] = e.byteTokens[text[i]]
	}
	switch {
	case !slices.Contains(ids, model.NoToken):
		return ids
	case e.data.Unknown == model.NoToken, afterUnknown && e.data.FuseUnknown:
		return nil
	}
	return []int32{e.data.Unknown}
}

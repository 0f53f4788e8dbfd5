package tokenizer

import (
	"strings"
	"unicode/utf8"

	"github.com/seam/seam/ir/model"
)

// Bytes returns what a token prints, which may be part of a character. Control tokens,
// tokens that end a turn and ids outside the vocabulary print nothing.
func (t *Tokenizer) Bytes(id int32) string {
	spelling := t.Piece(id)
	if spelling == "" || t.IsEnd(id) {
		return ""
	}
	switch class := t.data.Vocabulary.Kinds[id].Class(); {
	case class == model.ControlToken || class == model.UnusedToken:
		return ""
	case class == model.ByteToken:
		b, _ := speltByte(spelling)
		return string([]byte{b})
	case t.data.ByteLevel:
		return spelling
	case t.data.Algorithm != model.WordPiece:
		return strings.ReplaceAll(spelling, "▁", " ")
	}
	if rest, ok := strings.CutPrefix(spelling, continuation); ok {
		return rest
	}
	return " " + spelling
}

// Decode returns the text of ids as valid UTF-8. It reads them as following other text, so
// the space that SentencePiece and WordPiece put before a word stays.
func (t *Tokenizer) Decode(ids []int32) string {
	var text strings.Builder
	d := t.NewDecoder()
	for _, id := range ids {
		text.WriteString(d.Next(id))
	}
	return text.String() + d.Flush()
}

// Decoder turns a stream of tokens into chunks of valid UTF-8.
type Decoder struct {
	tokenizer *Tokenizer
	pending   string // the start of a character
}

// NewDecoder starts a stream.
func (t *Tokenizer) NewDecoder() *Decoder { return &Decoder{tokenizer: t} }

// Next returns the text that the token completes, which is empty while a character is
// unfinished. Bytes that belong to no character become U+FFFD.
func (d *Decoder) Next(id int32) string {
	text := d.pending + d.tokenizer.Bytes(id)
	whole := 0
	for whole < len(text) && utf8.FullRuneInString(text[whole:]) {
		_, size := utf8.DecodeRuneInString(text[whole:])
		whole += size
	}
	d.pending = text[whole:]
	return strings.ToValidUTF8(text[:whole], "\ufffd")
}

// Flush ends the stream. It returns U+FFFD if a character was left unfinished.
func (d *Decoder) Flush() string {
	rest := strings.ToValidUTF8(d.pending, "\ufffd")
	d.pending = ""
	return rest
}

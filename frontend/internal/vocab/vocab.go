// Package vocab holds what the GGUF and tokenizer.json readers share: the byte-level alphabet,
// the resolving of merges, the common splitting rules and the tokens that end a turn.
package vocab

import "github.com/seam/seam/ir/model"

// Space is the character that SentencePiece writes for a space.
const Space = "▁"

// byteOf maps the byte-level alphabet back to bytes. In it, printable Latin-1 characters stand
// for themselves, and the other bytes take the code points from 256 on, in order.
var byteOf = func() (table [256 + 68]int16) {
	next := 256
	for b := range int16(256) {
		if table[b] = b; b <= ' ' || (b >= 0x7f && b <= 0xa0) || b == 0xad {
			table[b], table[next] = -1, b
			next++
		}
	}
	return table
}()

// RawBytes undoes the byte-level alphabet. It reports false, and returns the spelling as it
// is, if that holds other characters.
func RawBytes(spelling string) (string, bool) {
	raw := make([]byte, 0, 64)
	for _, r := range spelling {
		if int(r) >= len(byteOf) || byteOf[r] < 0 {
			return spelling, false
		}
		raw = append(raw, byte(byteOf[r]))
	}
	return string(raw), true
}

// Add appends a token, spelt as files spell it, to t's vocabulary. Markers are not written
// in the byte-level alphabet, and a word that is not can never be reached.
func Add(t *model.Tokenizer, spelling string, kind model.TokenKind) {
	if t.ByteLevel && kind == model.NormalToken {
		var ok bool
		if spelling, ok = RawBytes(spelling); !ok {
			kind = model.UnusedToken
		}
	}
	t.Vocabulary.Add(spelling, kind)
}

// AddMerge appends the merge of two tokens, unless the vocabulary lacks a part or the whole.
func AddMerge(t *model.Tokenizer, ids map[string]int32, left, right string) {
	l, hasLeft := ids[left]
	r, hasRight := ids[right]
	joined, hasJoined := ids[left+right]
	if hasLeft && hasRight && hasJoined {
		t.Merges = append(t.Merges, model.Merge{Left: l, Right: r, Joined: joined})
	}
}

// Patterns that both kinds of file imply rather than spell out.
const (
	GPT2Words   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	Punctuation = "[\\p{P}!-/:-@\\[-`{-~]"
)

// BERTNormalizers returns the steps of BERT's normalizer.
func BERTNormalizers(clean, spaceIdeographs, dropAccents, lowercase bool) (steps []model.TextStep) {
	add := func(wanted bool, op model.TextOp) {
		if wanted {
			steps = append(steps, model.TextStep{Op: op})
		}
	}
	add(clean, model.DropControls)
	add(spaceIdeographs, model.SpaceIdeographs)
	add(dropAccents, model.NFD)
	add(dropAccents, model.DropAccents)
	add(lowercase, model.Lowercase)
	return steps
}

// BERTSplitters returns the steps that cut text at white space and around punctuation.
func BERTSplitters() []model.TextStep {
	return []model.TextStep{{Op: model.SplitRemoving, Pattern: `\s+`}, {Op: model.SplitIsolating, Pattern: Punctuation}}
}

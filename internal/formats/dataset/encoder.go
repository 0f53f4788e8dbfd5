package dataset

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// purpose is what an encoder's input is for.
type purpose int

const (
	unknownPurpose purpose = iota
	tokenIDs
	attentionMask
	segmentIDs
	positionIDs
)

func purposeOf(input *ir.Value) purpose {
	name := strings.ToLower(input.Name)
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
	}
	switch {
	case has("attention_mask", "input_mask", "attn_mask") || name == "mask":
		return attentionMask
	case has("type", "segment"):
		return segmentIDs
	case has("position"):
		return positionIDs
	case has("ids", "token") && input.DType.IsInteger():
		return tokenIDs
	}
	return unknownPurpose
}

// encoder makes the inputs of a model that reads text.
type encoder struct {
	model     *model.Model
	tokenizer *tokenizer.Tokenizer
	ids       int // the index of the input that takes the tokens
}

func newEncoder(m *model.Model, path string) (e encoder, err error) {
	inputs := m.Entries[0].Graph.Inputs
	e.model, e.ids = m, slices.IndexFunc(inputs, func(v *ir.Value) bool { return purposeOf(v) == tokenIDs })
	for _, v := range inputs {
		if purposeOf(v) == unknownPurpose || v.Rank() != 2 {
			return e, fmt.Errorf("%s is text, which cannot fill input %q (%v): give .npz files, or pictures if it takes those", path, v.Name, v.Type)
		}
	}
	if e.ids < 0 {
		return e, fmt.Errorf("%s is text, but no input of the model takes token ids: give .npz files", path)
	}
	e.tokenizer, err = tokenizerOf(m, path)
	return e, err
}

// size returns the batch and the length that an entry takes, given the length that is wanted.
func (e encoder) size(entry, wanted int) (batch, length int) {
	input := e.model.Entries[entry].Graph.Inputs[e.ids]
	if length = input.Dim(1).Size; length < 0 {
		length = min(wanted, cmp.Or(e.model.Tokenizer.MaxLength, DefaultWindow))
	}
	return max(input.Dim(0).Size, 1), max(length, 1)
}

// entryFor returns the shortest entry that holds that many tokens, or else the longest.
func (e encoder) entryFor(tokens int) (best int) {
	for entry := range e.model.Entries {
		_, length := e.size(entry, tokens)
		if _, held := e.size(best, tokens); (held < tokens && length > held) || (length >= tokens && length < held) {
			best = entry
		}
	}
	return best
}

// encoded is one text or a pair, and where it was read.
type encoded struct {
	place string
	tokenizer.Layout
}

func (e encoder) encode(p passage) (encoded, error) {
	var texts [][]int32
	for _, text := range p.texts {
		tokens, err := e.tokenizer.Encode(usableEnd(text, e.model.Tokenizer.CutsLeft), tokenizer.Options{ParseSpecial: true})
		if err != nil {
			return encoded{}, fmt.Errorf("%s: %w", p.place, err)
		}
		texts = append(texts, tokens)
	}
	layout, joined := tokenizer.LayOut(e.model.Tokenizer, texts...)
	if !joined {
		return encoded{}, option.Errorf("%s is a pair of texts, but the model's tokenizer does not say how to join them: "+
			"name its tokenizer.json with ‹tokenizer›, or one field with ‹fields›", p.place)
	}
	return encoded{p.place, layout}, nil
}

// usableEnd spares the tokenizer all of a huge text but a block, which is more than any encoder takes.
func usableEnd(text string, last bool) string {
	switch {
	case len(text) <= blockBytes:
		return text
	case last:
		return strings.ToValidUTF8(text[len(text)-blockBytes:], "")
	}
	return strings.ToValidUTF8(text[:blockBytes], "")
}

// row returns what each kind of input holds for x, cut or padded to a length.
func (e encoder) row(x encoded, length int) map[purpose][]float64 {
	t, slots := e.model.Tokenizer, x.Cut(length)
	start := 0
	if t.PadsLeft {
		start = length - len(slots)
	}
	row := map[purpose][]float64{}
	for i := range length {
		slot, mask := tokenizer.Slot{Token: max(t.Pad, 0)}, 0.0
		if i >= start && i-start < len(slots) {
			slot, mask = slots[i-start], 1
		}
		row[positionIDs] = append(row[positionIDs], float64(i))
		row[tokenIDs] = append(row[tokenIDs], float64(slot.Token))
		row[segmentIDs] = append(row[segmentIDs], float64(slot.Segment))
		row[attentionMask] = append(row[attentionMask], mask)
	}
	return row
}

// sample pads the first of the texts into one batch. It returns those that it took, and the
// length to which they were padded or cut.
func (e encoder) sample(texts []encoded) (s quantize.Sample, taken []encoded, length int) {
	batch, _ := e.size(0, 0)
	longest := slices.MaxFunc(texts[:min(batch, len(texts))], func(a, b encoded) int { return a.Len() - b.Len() }).Len()
	s = quantize.Sample{Name: texts[0].place, Entry: e.entryFor(longest)}
	batch, length = e.size(s.Entry, longest)
	taken = texts[:min(batch, len(texts))]
	values := map[purpose][]float64{}
	for i := range batch {
		for p, row := range e.row(taken[i%len(taken)], length) {
			values[p] = append(values[p], row...)
		}
	}
	inputs := e.model.Entries[s.Entry].Graph.Inputs
	for _, v := range inputs {
		s.Inputs = append(s.Inputs, ir.FromFloats(v.DType, values[purposeOf(v)], batch, length))
	}
	s.Padding = paddingOf(inputs, s.Inputs)
	return s, taken, length
}

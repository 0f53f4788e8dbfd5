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

// encoded is the tokens of one text or of a pair, and how they are laid out.
type encoded struct {
	place  string
	texts  [][]int32
	layout []model.PairPart
}

func (e encoder) encode(p passage) (encoded, error) {
	t := e.model.Tokenizer
	out := encoded{place: p.place, layout: []model.PairPart{{Tokens: t.Prefix}, {Text: 1}, {Tokens: t.Suffix}}}
	if len(p.texts) == 2 {
		if out.layout = t.Pair; t.Pair == nil {
			return out, option.Errorf("%s is a pair of texts, but the model's tokenizer does not say how to join them: "+
				"name its tokenizer.json with ‹tokenizer›, or one field with ‹fields›", p.place)
		}
	}
	for _, text := range p.texts {
		tokens, err := e.tokenizer.Encode(usableEnd(text, t.CutsLeft), tokenizer.Options{ParseSpecial: true})
		if err != nil {
			return out, fmt.Errorf("%s: %w", p.place, err)
		}
		out.texts = append(out.texts, tokens)
	}
	return out, nil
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

func (x encoded) markers() (count int) {
	for _, part := range x.layout {
		count += len(part.Tokens)
	}
	return count
}

func (x encoded) len() int {
	count := x.markers()
	for _, tokens := range x.texts {
		count += len(tokens)
	}
	return count
}

// shares returns how many tokens each text keeps in an input of that length. The longer text
// loses first, as with transformers' "longest_first".
func (x encoded) shares(length int) (kept [2]int) {
	room := max(length-x.markers(), 0)
	for i, tokens := range x.texts {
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

// row returns what each kind of input holds for x, cut or padded to a length.
func (e encoder) row(x encoded, length int) map[purpose][]float64 {
	t, kept := e.model.Tokenizer, x.shares(length)
	row := map[purpose][]float64{}
	add := func(tokens []int32, segment int32, mask float64) {
		for _, id := range tokens[:min(len(tokens), length-len(row[tokenIDs]))] {
			row[positionIDs] = append(row[positionIDs], float64(len(row[tokenIDs])))
			row[tokenIDs] = append(row[tokenIDs], float64(id))
			row[segmentIDs] = append(row[segmentIDs], float64(segment))
			row[attentionMask] = append(row[attentionMask], mask)
		}
	}
	padding := slices.Repeat([]int32{max(t.Pad, 0)}, length)
	if t.PadsLeft {
		add(padding[min(x.len(), length):], 0, 0)
	}
	for _, part := range x.layout {
		add(part.Tokens, part.Segment, 1)
		if i := part.Text - 1; i >= 0 && t.CutsLeft {
			add(x.texts[i][len(x.texts[i])-kept[i]:], part.Segment, 1)
		} else if i >= 0 {
			add(x.texts[i][:kept[i]], part.Segment, 1)
		}
	}
	add(padding, 0, 0)
	return row
}

// sample pads the first of the texts into one batch. It returns those that it took, and the
// length to which they were padded or cut.
func (e encoder) sample(texts []encoded) (s quantize.Sample, taken []encoded, length int) {
	batch, _ := e.size(0, 0)
	longest := slices.MaxFunc(texts[:min(batch, len(texts))], func(a, b encoded) int { return a.len() - b.len() }).len()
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

package dataset

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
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
		length = min(wanted, DefaultWindow)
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

func (e encoder) encode(text string) ([]int32, error) {
	return e.tokenizer.Encode(strings.ToValidUTF8(text, "\uFFFD"), tokenizer.Options{AddSpecial: true, ParseSpecial: true})
}

// sample pads the first of the texts into one batch, and returns how many it took.
func (e encoder) sample(name string, texts [][]int32) (quantize.Sample, int) {
	s := quantize.Sample{Name: name, Entry: e.entryFor(len(texts[0]))}
	batch, length := e.size(s.Entry, len(texts[0]))
	inputs := e.model.Entries[s.Entry].Graph.Inputs
	for _, v := range inputs {
		values := make([]float64, batch*length)
		for i := range values {
			values[i] = e.element(purposeOf(v), texts[i/length%len(texts)], i%length, length)
		}
		s.Inputs = append(s.Inputs, ir.FromFloats(v.DType, values, batch, length))
	}
	s.Padding = paddingOf(inputs, s.Inputs)
	return s, min(batch, len(texts))
}

func (e encoder) element(p purpose, tokens []int32, at, length int) float64 {
	switch {
	case p == positionIDs:
		return float64(at)
	case p == attentionMask && at < len(tokens):
		return 1
	case p != tokenIDs:
		return 0
	case at >= len(tokens):
		return float64(max(e.tokenizer.Pad(), 0))
	case at == length-1 && e.tokenizer.Bytes(tokens[len(tokens)-1]) == "":
		return float64(tokens[len(tokens)-1]) // a text that is cut short keeps its closing marker
	}
	return float64(tokens[at])
}

func (s *Set) addLines(path string, m *model.Model, limit int) error {
	e, err := newEncoder(m, path)
	if err != nil {
		return err
	}
	var texts [][]int32
	var numbers []int
	batch, _ := e.size(0, 0)
	number := 0
	err = scan(path, bufio.ScanLines, func(line string) (bool, error) {
		if number++; strings.TrimSpace(line) == "" {
			return true, nil
		}
		if len(texts) == limit*batch {
			s.noteLimit(path, limit)
			return false, nil
		}
		tokens, err := e.encode(line)
		if len(tokens) > 0 {
			texts, numbers = append(texts, tokens), append(numbers, number)
		}
		return true, err
	})
	for at := 0; at < len(texts); {
		sample, taken := e.sample(fmt.Sprintf("%s, line %d", path, numbers[at]), texts[at:])
		s.add(sample)
		at += taken
	}
	return err
}

// Line returns one text as a sample for an encoder. name says where it came from.
func Line(m *model.Model, name, text string) (quantize.Sample, error) {
	e, err := newEncoder(m, name)
	if err != nil {
		return quantize.Sample{}, err
	}
	tokens, err := e.encode(text)
	if err == nil && len(tokens) == 0 {
		err = fmt.Errorf("%s: the text is empty", name)
	}
	if err != nil {
		return quantize.Sample{}, err
	}
	s, _ := e.sample(name, [][]int32{tokens})
	return s, nil
}

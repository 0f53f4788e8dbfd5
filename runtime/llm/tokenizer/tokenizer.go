// Package tokenizer turns text into a model's token ids, and ids back into text. Its names may change in any
// release, except those in testdata/api.txt.
package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/seam/seam/ir/model"
)

// Tokenizer runs a model.Tokenizer. It is safe for concurrent use.
type Tokenizer struct {
	data        *model.Tokenizer
	vocabulary  *vocabulary
	merges      mergeTable
	prefixes    prefixFilter // for WordPiece and Unigram
	byteTokens  [256]int32   // the token for each single byte, or model.NoToken
	unknownCost float64      // Unigram's score for a character that has no token

	markers           markerSet // found in the text as given
	normalizedMarkers markerSet // found after normalizing, and spelt as normalized
	beforeNormalizing markerSet // the same, spelt as in the vocabulary
	normalizers       []step
	splitters         []step
	spell             func(e *encoder, word string)
}

// New prepares data, which must not change afterwards.
func New(data *model.Tokenizer) (*Tokenizer, error) {
	if err := data.Validate(); err != nil {
		return nil, err
	}
	t := &Tokenizer{data: data}
	var merges sync.WaitGroup
	defer merges.Wait()
	merges.Go(func() { t.merges = newMergeTable(data.Merges) })
	t.vocabulary = newVocabulary(&data.Vocabulary)
	switch data.Algorithm {
	case model.RankedMerges, model.ScoredMerges:
		t.spell = (*encoder).encodeByMerging
	case model.WordPiece:
		t.spell, t.prefixes = (*encoder).encodeLongestFirst, newPrefixFilter(t.vocabulary)
	case model.Unigram:
		t.spell, t.prefixes = (*encoder).encodeLikeliest, newPrefixFilter(t.vocabulary)
		t.unknownCost = float64(slices.Min(data.Scores)) - unknownPenalty
	default:
		return nil, fmt.Errorf("unknown tokenizer algorithm %q: a newer Seam may know it", data.Algorithm)
	}
	var err error
	if t.normalizers, err = compileSteps(data.Normalizers); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(t.normalizers, func(s step) bool { return s.splitter != nil }) {
		return nil, errors.New("the tokenizer has a normalizer that splits text")
	}
	if t.splitters, err = compileSteps(data.Splitters); err != nil {
		return nil, err
	}
	t.findByteTokens()
	return t, t.findMarkers()
}

func (t *Tokenizer) findByteTokens() {
	for b := range t.byteTokens {
		t.byteTokens[b] = model.NoToken
		if t.data.ByteLevel {
			t.byteTokens[b] = t.vocabulary.find(string([]byte{byte(b)}))
		}
	}
	for id, kind := range t.data.Vocabulary.Kinds {
		if kind.Class() != model.ByteToken {
			continue
		}
		if b, ok := speltByte(t.Piece(int32(id))); ok {
			t.byteTokens[b] = int32(id)
		}
	}
}

// speltByte reads a byte token's spelling, such as <0x0A>.
func speltByte(spelling string) (byte, bool) {
	b, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(spelling, "<0x"), ">"), 16, 8)
	return byte(b), err == nil
}

func (t *Tokenizer) findMarkers() error {
	for id, kind := range t.data.Vocabulary.Kinds {
		if !kind.IsMarker() {
			continue
		}
		spelling, set := t.Piece(int32(id)), &t.markers
		if kind&model.AfterNormalize != 0 {
			t.beforeNormalizing.add(spelling, marker{int32(id), kind})
			var err error
			if spelling, err = t.normalize(spelling, maxPieceBytes); err != nil {
				return err
			}
			set = &t.normalizedMarkers
		}
		set.add(spelling, marker{int32(id), kind})
	}
	return nil
}

// Data returns the description that the tokenizer was made from.
func (t *Tokenizer) Data() *model.Tokenizer { return t.data }

// Size returns the number of tokens. A model may have more logits than this.
func (t *Tokenizer) Size() int { return t.data.Vocabulary.Len() }

// BOS returns the token that begins a text, or -1.
func (t *Tokenizer) BOS() int32 { return t.data.BOS }

// EOS returns the token that ends a text, or -1. A turn may end in others: see IsEnd.
func (t *Tokenizer) EOS() int32 { return t.data.EOS }

// Pad returns the token that pads a batch, or -1.
func (t *Tokenizer) Pad() int32 { return t.data.Pad }

// EndIDs returns the tokens that end the model's turn. The caller must not change them.
func (t *Tokenizer) EndIDs() []int32 { return t.data.EndIDs }

// IsEnd reports whether the token ends the model's turn.
func (t *Tokenizer) IsEnd(id int32) bool { return slices.Contains(t.data.EndIDs, id) }

// Piece returns a token as the vocabulary writes it, or "" for an id outside it.
func (t *Tokenizer) Piece(id int32) string {
	if id < 0 || int(id) >= t.Size() {
		return ""
	}
	return t.vocabulary.spelling(id)
}

// Lookup returns the token that has exactly this spelling.
func (t *Tokenizer) Lookup(spelling string) (int32, bool) {
	for _, set := range []*markerSet{&t.markers, &t.beforeNormalizing} {
		if m, ok := set.bySpelling[spelling]; ok {
			return m.id, true
		}
	}
	id := t.vocabulary.find(spelling)
	return id, id != model.NoToken
}

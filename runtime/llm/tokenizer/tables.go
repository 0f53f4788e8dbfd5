package tokenizer

import (
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/seam/seam/ir/model"
)

const goldenRatio = 0x9e3779b97f4a7c15

// The tables of tokens and of merges use open addressing. They fill several times as fast as
// Go maps, and filling them stands between a program's start and its first token. Their
// hashes are seeded at random, so that no file can be made to collide.

// slots has a length that is a power of two. Each holds zero, or an entry's number plus one
// under the top bits of its hash, which spare most comparisons of keys.
type slots []uint32

func newSlots(entries int) slots { return make(slots, 1<<bits.Len(uint(entries+entries/2))) }

// find returns the first entry inserted under hash that matches, or -1.
func (s slots) find(hash uint64, matches func(entry int32) bool) int32 {
	mask := uint32(len(s) - 1)
	for at, tag := uint32(hash), uint32(hash>>32)&^mask; s[at&mask] != 0; at++ {
		if entry := s[at&mask] ^ tag; entry <= mask && matches(int32(entry-1)) {
			return int32(entry - 1)
		}
	}
	return -1
}

// insert adds an entry, unless it is the twin of an earlier one.
func (s slots) insert(hash uint64, entry int32, isTwin func(earlier int32) bool) {
	mask := uint32(len(s) - 1)
	at, tag := uint32(hash), uint32(hash>>32)&^mask
	for ; s[at&mask] != 0; at++ {
		if earlier := s[at&mask] ^ tag; earlier <= mask && isTwin(int32(earlier-1)) {
			return
		}
	}
	s[at&mask] = tag | uint32(entry+1)
}

// vocabulary finds the tokens that words are spelt with: normal and user-defined ones.
type vocabulary struct {
	*model.Vocabulary
	text    string
	seed    uint64
	slots   slots
	longest int
}

func newVocabulary(data *model.Vocabulary) *vocabulary {
	v := &vocabulary{Vocabulary: data, text: string(data.Text), seed: rand.Uint64(), slots: newSlots(data.Len())}
	for _, class := range []model.TokenKind{model.NormalToken, model.UserDefinedToken} {
		for id, kind := range data.Kinds {
			if kind.Class() != class {
				continue
			}
			spelling := v.spelling(int32(id))
			v.slots.insert(xxh3.HashStringSeed(spelling, v.seed), int32(id), func(earlier int32) bool { return v.spelling(earlier) == spelling })
			v.longest = max(v.longest, len(spelling))
		}
	}
	return v
}

func (v *vocabulary) spelling(id int32) string {
	start, end := v.Span(id)
	return v.text[start:end]
}

// find returns the token with this spelling, or model.NoToken.
func (v *vocabulary) find(spelling string) int32 {
	if len(spelling) > v.longest {
		return model.NoToken
	}
	return v.slots.find(xxh3.HashStringSeed(spelling, v.seed), func(id int32) bool { return v.spelling(id) == spelling })
}

// mergeTable finds the merge of two tokens.
type mergeTable struct {
	merges []model.Merge
	seed   uint64
	slots  slots
}

func newMergeTable(merges []model.Merge) mergeTable {
	t := mergeTable{merges: merges, seed: rand.Uint64(), slots: newSlots(len(merges))}
	for rank, m := range merges {
		t.slots.insert(t.hash(m.Left, m.Right), int32(rank), func(earlier int32) bool { return t.joins(earlier, m.Left, m.Right) })
	}
	return t
}

func (t *mergeTable) hash(left, right int32) uint64 {
	high, low := bits.Mul64((uint64(left)<<32|uint64(uint32(right)))^t.seed, goldenRatio)
	return high ^ low
}

func (t *mergeTable) joins(rank, left, right int32) bool {
	return t.merges[rank].Left == left && t.merges[rank].Right == right
}

// rank returns the place of the pair among the merges, or -1.
func (t *mergeTable) rank(left, right int32) int32 {
	return t.slots.find(t.hash(left, right), func(rank int32) bool { return t.joins(rank, left, right) })
}

// prefixFilter is a Bloom filter of the beginnings of tokens, under a hash that grows by a byte.
type prefixFilter struct {
	bits    []uint64
	seed    uint64
	longest int
}

func newPrefixFilter(v *vocabulary) prefixFilter {
	f := prefixFilter{bits: make([]uint64, 1<<bits.Len(uint(len(v.text)/16))), seed: rand.Uint64(), longest: v.longest}
	for id := range int32(v.Len()) {
		hash := f.seed
		for _, b := range v.Piece(id) {
			hash = extendHash(hash, b)
			*f.word(hash) |= 1 << (hash >> 58)
		}
	}
	return f
}

func extendHash(hash uint64, b byte) uint64 { return (hash ^ uint64(b)) * goldenRatio }

func (f *prefixFilter) word(hash uint64) *uint64 { return &f.bits[hash>>32&uint64(len(f.bits)-1)] }

// reach returns a bound on how many bytes of text a token can hold after prefix.
func (f *prefixFilter) reach(prefix, text string) int {
	hash, most := f.seed, min(len(text), f.longest)
	for i := range len(prefix) {
		hash = extendHash(hash, prefix[i])
	}
	for i := range most {
		if hash = extendHash(hash, text[i]); *f.word(hash)>>(hash>>58)&1 == 0 {
			return i
		}
	}
	return most
}

package tokenizer

import (
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/seam/seam/ir/model"
)

// Both tables here use open addressing over int32 slots. They fill several times as fast as
// Go maps, and filling them stands between a program's start and its first token. Their
// hashes are seeded at random, so that no file can be made to collide.

// newSlots returns a table, its length a power of two, that n entries fill by half at most.
// A slot holds an entry's number plus one, or zero.
func newSlots(n int) []int32 { return make([]int32, 1<<bits.Len(uint(2*n))) }

// vocabulary finds the tokens that words are spelt with: normal and user-defined ones.
type vocabulary struct {
	*model.Vocabulary
	text    string
	seed    uint64
	slots   []int32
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
			if slot := v.slot(spelling); *slot == 0 {
				*slot = int32(id) + 1
			}
			v.longest = max(v.longest, len(spelling))
		}
	}
	return v
}

func (v *vocabulary) spelling(id int32) string {
	start, end := v.Span(id)
	return v.text[start:end]
}

func (v *vocabulary) slot(spelling string) *int32 {
	mask := uint64(len(v.slots) - 1)
	for at := xxh3.HashStringSeed(spelling, v.seed); ; at++ {
		if slot := &v.slots[at&mask]; *slot == 0 || v.spelling(*slot-1) == spelling {
			return slot
		}
	}
}

// find returns the token with this spelling, or model.NoToken.
func (v *vocabulary) find(spelling string) int32 {
	if len(spelling) > v.longest {
		return model.NoToken
	}
	return *v.slot(spelling) - 1
}

// mergeTable finds the merge of two tokens.
type mergeTable struct {
	merges []model.Merge
	seed   uint64
	slots  []int32
}

func newMergeTable(merges []model.Merge) mergeTable {
	t := mergeTable{merges: merges, seed: rand.Uint64(), slots: newSlots(len(merges))}
	for rank, m := range merges {
		if slot := t.slot(m.Left, m.Right); *slot == 0 {
			*slot = int32(rank) + 1
		}
	}
	return t
}

func (t *mergeTable) slot(left, right int32) *int32 {
	const goldenRatio = 0x9e3779b97f4a7c15
	high, low := bits.Mul64((uint64(left)<<32|uint64(uint32(right)))^t.seed, goldenRatio)
	mask := uint64(len(t.slots) - 1)
	for at := high ^ low; ; at++ {
		slot := &t.slots[at&mask]
		if *slot == 0 || t.merges[*slot-1].Left == left && t.merges[*slot-1].Right == right {
			return slot
		}
	}
}

// rank returns the place of the pair among the merges, or -1.
func (t *mergeTable) rank(left, right int32) int32 { return *t.slot(left, right) - 1 }

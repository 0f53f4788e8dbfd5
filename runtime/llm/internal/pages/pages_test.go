package pages

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/ir/kv"
)

func newPool(capacity int) *Pool {
	mixed := func(index int) kv.Format { return []kv.Format{kv.I8, kv.F16}[min(index, 1)] }
	return NewPool(kv.Spec{Layers: []kv.Geometry{{Heads: 1, Dim: 2}}}, mixed, capacity, 1)
}

// text has a page of each of the given tokens.
func text(pages ...int32) (tokens []int32) {
	for _, token := range pages {
		tokens = append(tokens, slices.Repeat([]int32{token}, kv.PageSize)...)
	}
	return tokens
}

// contents stands for keys and values: it depends on every token up to the page's end.
func contents(tokens []int32, page int) []byte {
	return fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(fmt.Append(nil, tokens[:(page+1)*kv.PageSize])))
}

// compute fills what the pool lacks of tokens, and returns how many pages it had.
func compute(t *Table, tokens []int32) (found int, ok bool) {
	t.Adopt(tokens)
	if found = t.sealed; !t.Reserve(len(tokens)) {
		return found, false
	}
	for page := found; page < len(tokens)/kv.PageSize; page++ {
		copy(t.Pages[page].Data, contents(tokens, page))
	}
	t.Seal(tokens)
	return found, true
}

func visit(t require.TestingT, p *Pool, tokens []int32) (found int) {
	table := p.NewTable()
	defer table.Release()
	found, ok := compute(table, tokens)
	require.True(t, ok)
	requireSound(t, table, tokens)
	return found
}

func requireSound(t require.TestingT, table *Table, tokens []int32) {
	for i, page := range table.Pages {
		require.Equal(t, contents(tokens, i), page.Data[:8])
		require.Equal(t, table.pool.format(i), page.Format)
	}
}

func TestPrefixesAreSharedAndEvictedFromTheirEnd(t *testing.T) {
	p := newPool(4)
	assert.Equal(t, 0, visit(t, p, text(1, 2, 3)))
	assert.Equal(t, 2, visit(t, p, text(1, 2, 4)))
	assert.Equal(t, 0, visit(t, p, text(2, 3)), "equal tokens after another beginning are another page")
	assert.Equal(t, 2, visit(t, p, text(1, 2, 3)))
}

func TestTwinsEndOnOneCopy(t *testing.T) {
	p := newPool(4)
	a, b := p.NewTable(), p.NewTable()
	require.True(t, a.Reserve(2*kv.PageSize) && b.Reserve(2*kv.PageSize))
	a.Seal(text(1, 2))
	b.Seal(text(1, 2))
	assert.Equal(t, 2, p.Used())
	assert.Same(t, a.Pages[1], b.Pages[1])
}

func TestAnyUseKeepsPagesRightAndBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := newPool(6)
		tables, texts := []*Table{p.NewTable(), p.NewTable(), p.NewTable()}, make([][]int32, 3)
		for range 30 {
			i := rapid.IntRange(0, 2).Draw(t, "table")
			tables[i].Release()
			texts[i] = text(rapid.SliceOfN(rapid.Int32Range(0, 1), 0, 4).Draw(t, "pages")...)
			compute(tables[i], texts[i])
			for i, table := range tables {
				requireSound(t, table, texts[i])
			}
			require.LessOrEqual(t, p.Used()+p.Cached()+len(p.free), 6)
			for at := range p.byPrefix {
				require.True(t, at.parent == nil || p.byPrefix[at.parent.address] == at.parent)
			}
		}
		for _, table := range tables {
			table.Release()
		}
		require.Zero(t, p.Used())
	})
}

func saved(t require.TestingT) []byte {
	p := newPool(8)
	for _, tokens := range [][]int32{text(1, 2, 3), text(1, 4), text(5, 6)} {
		visit(t, p, tokens)
	}
	var file bytes.Buffer
	require.NoError(t, p.Save(&file, "model"))
	return file.Bytes()
}

func TestSavedPagesComeBack(t *testing.T) {
	p := newPool(8)
	require.NoError(t, p.Load(bytes.NewReader(saved(t)), "model"))
	assert.Zero(t, p.Used())
	assert.Equal(t, []int{3, 2, 2}, []int{visit(t, p, text(1, 2, 3)), visit(t, p, text(1, 4)), visit(t, p, text(5, 6))})

	small := newPool(2)
	require.NoError(t, small.Load(bytes.NewReader(saved(t)), "model"))
	assert.Equal(t, 2, visit(t, small, text(5, 6)))
}

func TestBadFilesAreToldApart(t *testing.T) {
	good := saved(t)
	bumped := func(at int) []byte {
		data := slices.Clone(good)
		data[at]++
		return data
	}
	assert.ErrorIs(t, newPool(8).Load(bytes.NewReader(good), "other"), ErrOtherModel)
	for want, data := range map[string][]byte{
		"not a saved": nil, "format version 257": bumped(9), "cut short": good[:len(good)-1], "damaged": bumped(len(good) - 20),
	} {
		assert.ErrorContains(t, newPool(8).Load(bytes.NewReader(data), "model"), want)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(saved(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		p := newPool(3)
		_ = p.Load(bytes.NewReader(data), "model")
		require.Zero(t, p.Used())
		visit(t, p, text(1, 2, 3))
	})
}

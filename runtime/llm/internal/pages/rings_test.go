package pages

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seam/seam/ir/kv"
)

// ringedSpec has a layer with a window of two pages between two without.
var ringedSpec = kv.Spec{Layers: slices.Repeat([]kv.Geometry{{Heads: 1, Dim: 1}}, 3), Windowed: []bool{false, true, false}, Window: 2 * kv.PageSize}

func poolOf(spec kv.Spec, capacity int) *Pool {
	return NewPool(spec, func(int) kv.Format { return kv.F16 }, capacity, 2)
}

// advance computes a page of tokens, as a step would: it reads the window, and writes every layer.
func advance(t require.TestingT, table *Table, tokens []int32) {
	page, spec := table.sealed, table.pool.spec
	table.Slide(page*kv.PageSize, (page+1)*kv.PageSize)
	for layer := range spec.Layers {
		for seen := max(page-2, 0); seen < page; seen++ {
			require.Equal(t, append(contents(tokens, seen), byte(layer)), spec.Layer(table.Pages[seen], layer)[:9])
		}
		copy(spec.Layer(table.Pages[page], layer), append(contents(tokens, page), byte(layer)))
	}
	table.Seal(tokens[:(page+1)*kv.PageSize])
}

// converse computes a prompt and an answer of that many pages, and returns the pages that it could skip.
func converse(t require.TestingT, p *Pool, prompt []int32, answer int) (found int) {
	table, tokens := p.NewTable(), slices.Concat(prompt, pagesOf(9, answer))
	defer table.Release()
	table.Adopt(prompt)
	require.True(t, table.Reserve(len(tokens)))
	for found = table.sealed; table.Sealed() < len(tokens); {
		advance(t, table, tokens)
	}
	return found
}

func pagesOf(token int32, count int) []int32 { return slices.Repeat(text(token), count) }

func ringsOf(p *Pool) int {
	count := len(p.rings.spare)
	for _, b := range p.byPrefix {
		if b.page.Ring != nil {
			count++
		}
	}
	return count
}

func TestALongTextKeepsFewRingsAndCanBeGoneOnFrom(t *testing.T) {
	p, system := poolOf(ringedSpec, 1000), pagesOf(1, 100)
	prompt := slices.Concat(system, pagesOf(2, 50))
	assert.Equal(t, 0, converse(t, p, prompt, 100))
	assert.Less(t, ringsOf(p), passedPages+12, "of 250 pages")
	assert.Equal(t, 250, converse(t, p, slices.Concat(prompt, pagesOf(9, 100), text(3)), 50), "after the answer")
	assert.Equal(t, 150, converse(t, p, slices.Concat(prompt, text(4)), 50), "after the prompt")
	assert.Equal(t, 0, converse(t, p, slices.Concat(system, pagesOf(5, 50)), 1), "that window is gone")
	assert.Equal(t, 100, converse(t, p, slices.Concat(system, pagesOf(6, 50)), 1), "and is kept once it has been missed")

	var file bytes.Buffer
	require.NoError(t, p.Save(&file, "model"))
	loaded := poolOf(ringedSpec, 1000)
	require.NoError(t, loaded.Load(&file, "model"))
	assert.Equal(t, 100, converse(t, loaded, slices.Concat(system, text(7)), 1))
}

func TestFilesOfWholePagesServeWithAndWithoutRings(t *testing.T) {
	plain, prompt := kv.Spec{Layers: ringedSpec.Layers}, pagesOf(1, 8)
	var files [2]bytes.Buffer
	for i, spec := range []kv.Spec{plain, ringedSpec} {
		p := poolOf(spec, 10)
		converse(t, p, prompt, 0)
		require.NoError(t, p.Save(&files[i], "model"))
	}
	assert.Equal(t, files[0].Bytes(), files[1].Bytes())
	p := poolOf(ringedSpec, 10)
	require.NoError(t, p.Load(&files[0], "model"))
	assert.Equal(t, 8, converse(t, p, prompt, 1))
}

func TestAnyInterleavingFindsItsWindows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := poolOf(ringedSpec, 24)
		p.rings.mostKept, p.rings.mostPassed = 4, 2
		tables, texts := []*Table{p.NewTable(), p.NewTable(), p.NewTable()}, make([][]int32, 3)
		for range 60 {
			i := rapid.IntRange(0, 2).Draw(t, "table")
			if tables[i].Sealed() == len(texts[i]) {
				tables[i].Release()
				texts[i] = slices.Concat(pagesOf(1, rapid.IntRange(0, 6).Draw(t, "shared")), pagesOf(2, rapid.IntRange(1, 2).Draw(t, "own")))
			}
			tables[i].Adopt(texts[i][:len(texts[i])-1])
			require.True(t, tables[i].Reserve(len(texts[i])))
			advance(t, tables[i], texts[i])
		}
		for _, table := range tables {
			table.Release()
		}
		require.LessOrEqual(t, ringsOf(p)-len(p.rings.spare), 6)
	})
}

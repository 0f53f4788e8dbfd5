package schema

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// example is a schema with texts that its grammar must take, and texts that the schema forbids.
// scripts/judge/serving.py has the jsonschema package confirm both lists.
type example struct {
	Schema         json.RawMessage
	Valid, Invalid []string
}

func examples(t require.TestingT) (all []example) {
	data, err := os.ReadFile("testdata/examples.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &all))
	return all
}

func accepts(g *Grammar, text string) bool {
	m := g.NewMatcher()
	return m.Advance(text) && m.Complete()
}

func TestExamples(t *testing.T) {
	for _, e := range examples(t) {
		g, err := Compile(e.Schema)
		require.NoError(t, err, "%s", e.Schema)
		for _, text := range e.Valid {
			assert.True(t, accepts(g, text), "%s refuses %s", e.Schema, text)
		}
		for _, text := range e.Invalid {
			assert.False(t, accepts(g, text), "%s takes %s", e.Schema, text)
		}
	}
}

// wander writes random allowed bytes, and reports whether they came to an end.
func wander(t *testing.T, g *Grammar, random *rand.Rand) (text string, ended bool) {
	pieces, allowed := make([]string, 256), make([]bool, 256)
	for b := range pieces {
		pieces[b] = string([]byte{byte(b)})
	}
	m := g.NewMatcher()
	for range 200 {
		if m.Mark(pieces, allowed) != nil || m.Finished() {
			return text, m.Complete()
		}
		require.Contains(t, allowed, true, "a dead end after %q", text)
		b := int(`"]}`[random.IntN(3)])
		for !allowed[b] {
			b = random.IntN(256)
		}
		require.True(t, m.Advance(pieces[b]))
		text += pieces[b]
	}
	return text, m.Complete()
}

func FuzzEveryPathIsJSON(f *testing.F) {
	for i, e := range examples(f) {
		for seed := range uint64(5) {
			f.Add([]byte(e.Schema), seed+uint64(i)<<8)
		}
	}
	f.Fuzz(func(t *testing.T, source []byte, seed uint64) {
		g, err := Compile(source)
		if err != nil {
			return
		}
		if text, ended := wander(t, g, rand.New(rand.NewPCG(seed, 0))); ended {
			require.True(t, json.Valid([]byte(text)) && utf8.ValidString(text), "%q", text)
		}
	})
}

func TestBoundsAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.IntRange(-1500, 1500).Draw(t, "low")
		high := rapid.IntRange(low+1, 1501).Draw(t, "high")
		whole, err := Compile(fmt.Appendf(nil, `{"type":"integer","minimum":%d,"exclusiveMaximum":%d}`, low, high))
		require.NoError(t, err)
		cents, err := Compile(fmt.Appendf(nil, `{"type":"number","exclusiveMinimum":%de-2,"maximum":%de-2}`, low, high))
		require.NoError(t, err)
		for _, n := range []int{low - 1, low, low + 1, high - 1, high, high + 1, rapid.IntRange(-2000, 2000).Draw(t, "n")} {
			require.Equal(t, low <= n && n < high, accepts(whole, fmt.Sprint(n)), n)
			require.Equal(t, low < n && n <= high, accepts(cents, fmt.Sprintf("%.2f", float64(n)/100)), n)
		}
	})
}

func TestRuneRangesAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.Int32Range(0, unicode.MaxRune).Draw(t, "low")
		high := rapid.Int32Range(low, unicode.MaxRune).Draw(t, "high")
		g := &Grammar{runeRange(low, high)}
		markPossible(g.root)
		for _, r := range []rune{low - 1, low, high, high + 1, (low + high) / 2, rapid.Rune().Draw(t, "rune")} {
			if utf8.ValidRune(r) {
				require.Equal(t, low <= r && r <= high, accepts(g, string(r)), r)
			}
		}
		require.False(t, accepts(g, "\xed\xa0\x80") || accepts(g, "\xc0\x80"))
	})
}

func TestWhatCannotBeEnforcedIsNamed(t *testing.T) {
	for source, want := range map[string]string{
		`{"type":"integer","multipleOf":3}`:                  `"multipleOf"`,
		`{"items":{"not":{}}}`:                               `"not"`,
		`{"type":"array","uniqueItems":true}`:                `"uniqueItems"`,
		`{"enum":[[1],[]],"minItems":1}`:                     `"minItems"`,
		`{"enum":[1],"const":2}`:                             "no value",
		`{"type":"text"}`:                                    `"text"`,
		`{"$ref":"other.json"}`:                              "$defs",
		`{"$ref":"#/$defs/a"}`:                               "points to nothing",
		`{"$ref":"#"}`:                                       "no value",
		`{"properties":{"a":{"$ref":"#"}},"required":["a"]}`: "no value",
		`{"type":"integer","minimum":3,"maximum":2}`:         "no value",
		`{"type":"string","pattern":"a(?=b)"}`:               "pattern",
		`{"allOf":[{"minimum":1},{"minimum":2}]}`:            `"minimum"`,
		`{"type":`: "not valid JSON",
		strings.Repeat(`{"items":`, 500) + "{}" + strings.Repeat("}", 500): "limit",
	} {
		_, err := Compile([]byte(source))
		assert.ErrorContains(t, err, want, source)
	}
}

func TestRunawayAmbiguityIsAnError(t *testing.T) {
	g, err := Compile([]byte(`{"anyOf":[{"items":{"$ref":"#"},"maxItems":2},{"items":{"$ref":"#"},"maxItems":3}]}`))
	require.NoError(t, err)
	assert.ErrorIs(t, g.NewMatcher().Mark([]string{strings.Repeat("[", 40)}, make([]bool, 1)), errAmbiguous)
}

func TestALongTextNeedsBoundedMemory(t *testing.T) {
	g, err := Compile([]byte(`{"type":"string","maxLength":10000}`))
	require.NoError(t, err)
	m := g.NewMatcher()
	require.True(t, m.Advance(`"`))
	for range 10000 {
		require.True(t, m.Advance("a"))
	}
	assert.LessOrEqual(t, len(m.states), maxStates)
	assert.False(t, m.Advance("a"))
	assert.True(t, m.Advance(`"`) && m.Finished())
}

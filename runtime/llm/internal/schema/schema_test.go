package schema

import (
	"context"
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

func compile(source []byte) (*Grammar, error) {
	g, _, err := Compile(context.Background(), Answer{Schema: source})
	return g, err
}

func TestExamples(t *testing.T) {
	for _, e := range examples(t) {
		g, err := compile(e.Schema)
		require.NoError(t, err, "%s", e.Schema)
		for _, text := range e.Valid {
			assert.True(t, g.Accepts(text), "%s refuses %s", e.Schema, text)
		}
		for _, text := range e.Invalid {
			assert.False(t, g.Accepts(text), "%s takes %s", e.Schema, text)
		}
	}
}

func everyByte() (pieces []string) {
	for b := range 256 {
		pieces = append(pieces, string([]byte{byte(b)}))
	}
	return pieces
}

// wander writes random allowed bytes, and reports whether they came to an end.
func wander(t *testing.T, g *Grammar, random *rand.Rand) (text string, ended bool) {
	pieces, allowed := everyByte(), make([]bool, 256)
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
		g, err := compile(source)
		if err != nil || len(source) == 0 {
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
		whole, err := compile(fmt.Appendf(nil, `{"type":"integer","minimum":%d,"exclusiveMaximum":%d}`, low, high))
		require.NoError(t, err)
		cents, err := compile(fmt.Appendf(nil, `{"type":"number","exclusiveMinimum":%de-2,"maximum":%de-2}`, low, high))
		require.NoError(t, err)
		for _, n := range []int{low - 1, low, low + 1, high - 1, high, high + 1, rapid.IntRange(-2000, 2000).Draw(t, "n")} {
			require.Equal(t, low <= n && n < high, whole.Accepts(fmt.Sprint(n)), n)
			require.Equal(t, low < n && n <= high, cents.Accepts(fmt.Sprintf("%.2f", float64(n)/100)), n)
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
				require.Equal(t, low <= r && r <= high, g.Accepts(string(r)), r)
			}
		}
		require.False(t, g.Accepts("\xed\xa0\x80") || g.Accepts("\xc0\x80"))
	})
}

func TestWhatCannotBeEnforcedIsNamed(t *testing.T) {
	for source, want := range map[string]string{
		`{"type":"integer","multipleOf":3}`:                             `"multipleOf"`,
		`{"items":{"not":{}}}`:                                          `"not"`,
		`{"type":"array","uniqueItems":true}`:                           `"uniqueItems"`,
		`{"enum":[1],"const":2}`:                                        "no value",
		`{"type":"text"}`:                                               `"text"`,
		`{"$ref":"other.json"}`:                                         "$defs",
		`{"$ref":"#/$defs/a"}`:                                          "points to nothing",
		`{"$ref":"#"}`:                                                  "leads back",
		`{"anyOf":[{"$ref":"#"},{"type":"null"}]}`:                      "leads back",
		`{"properties":{"a":{"$ref":"#"}},"required":["a"]}`:            "no value",
		`{"type":"integer","minimum":3,"maximum":2}`:                    "no value",
		`{"type":"string","pattern":"a(?=b)"}`:                          "pattern",
		`{"oneOf":[{"type":"integer"},{"type":"number"}]}`:              `"oneOf"`,
		`{"oneOf":[{"pattern":"^a"},{"pattern":"b$"}],"type":"string"}`: `"oneOf"`,
		`{"oneOf":[{"const":1},{"const":1.0}]}`:                         "keywords (const, oneOf)",
		`{"type":"string","format":"regex"}`:                            `"format"`,
		`{"enum":["soon"],"format":"date"}`:                             `"format"`,
		`{"type":"string","pattern":"^a{,3}$"}`:                         `"pattern"`,
		`{"type":"string","pattern":"^[[:alpha:]]$"}`:                   `"pattern"`,
		`{"type":"string","pattern":"a^b"}`:                             "no value",
		`{"const":"٣","pattern":"^\\D$"}`:                               `"pattern"`,
		`{"anyOf":[{"required":["a"]}],"unevaluatedProperties":false}`:  `"unevaluatedProperties"`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","prefixItems":[{}],"items":false}`: `"prefixItems"`,
		`{"type":`: "not valid JSON",
		strings.Repeat(`{"items":`, 500) + "{}" + strings.Repeat("}", 500): "limit",
	} {
		_, err := compile([]byte(source))
		assert.ErrorContains(t, err, want, source)
	}
}

func TestRunawayAmbiguityIsAnError(t *testing.T) {
	g, err := compile([]byte(`{"anyOf":[{"items":{"$ref":"#"},"maxItems":2},{"items":{"$ref":"#"},"maxItems":3}]}`))
	require.NoError(t, err)
	assert.ErrorIs(t, g.NewMatcher().Mark([]string{strings.Repeat("[", 40)}, make([]bool, 1)), errAmbiguous)
}

func TestALongTextNeedsBoundedMemory(t *testing.T) {
	g, err := compile([]byte(`{"type":"string","maxLength":10000}`))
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

// chain returns definitions of which each applies the next twice, as keyword says.
func chain(keyword string, n int, last string) []byte {
	var defs []string
	for i := range n {
		defs = append(defs, fmt.Sprintf(`"d%d":{%s}`, i, strings.ReplaceAll(keyword, "NEXT", fmt.Sprintf(`{"$ref":"#/$defs/d%d"}`, i+1))))
	}
	return fmt.Appendf(nil, `{"$ref":"#/$defs/d0","$defs":{%s,"d%d":%s}}`, strings.Join(defs, ","), n, last)
}

func TestDefinitionsThatDoubleAreCheap(t *testing.T) {
	for _, keyword := range []string{`"allOf":[NEXT,NEXT]`, `"allOf":[NEXT,NEXT],"minimum":0`, `"properties":{"a":NEXT,"b":NEXT}`} {
		c := newCompiler(t.Context())
		_, _, err := c.document(chain(keyword, 40, `{"type":"integer"}`))
		require.NoError(t, err, keyword)
		assert.Less(t, c.work, maxWork/50, keyword)
	}
}

func TestWorkIsBounded(t *testing.T) {
	for name, source := range map[string][]byte{
		"unions":     chain(`"anyOf":[NEXT,NEXT]`, 40, `{"type":"integer"}`),
		"repeats":    []byte(`{"type":"string","pattern":"` + strings.Repeat(`\\pL{1000}`, 500) + `"}`),
		"a length":   []byte(`{"type":"string","pattern":"a*","minLength":1e9}`),
		"case folds": []byte(`{"type":"string","pattern":"(?i)` + strings.Repeat("[B-\U0001e942]", 20_000) + `"}`),
	} {
		_, err := compile(source)
		assert.ErrorContains(t, err, "too intricate", name)
	}
}

func TestCompilingStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c := newCompiler(ctx)
	_, _, err := c.document(chain(`"anyOf":[NEXT,NEXT]`, 40, "{}"))
	assert.ErrorIs(t, err, context.Canceled)
	assert.Less(t, c.work, maxWork/100)
}

func TestLargeOrdinarySchemasFit(t *testing.T) {
	var properties, constants, variants []string
	for i := range 2000 {
		properties = append(properties, fmt.Sprintf(`"p%d":{"type":"number","minimum":0,"maximum":%d}`, i, 1+i%200))
	}
	for i := range 500 {
		constants = append(constants, fmt.Sprintf(`{"const":"c%d","title":"C"}`, i))
	}
	for i := range 100 {
		variants = append(variants, fmt.Sprintf(
			`{"type":"object","properties":{"at":{"type":"string","format":"uri","maxLength":%d},"kind":{"const":%d}},"required":["at","kind"]}`, 200+i%5, i))
	}
	for _, source := range []string{
		`{"properties":{` + strings.Join(properties, ",") + `}}`,
		`{"oneOf":[` + strings.Join(constants, ",") + `]}`,
		`{"oneOf":[` + strings.Join(variants, ",") + `]}`,
		`{"type":"string","format":"email","minLength":6,"maxLength":254}`,
		`{"type":"string","pattern":"^[\\p{L} ]{1,1000}$","minLength":2}`,
	} {
		_, err := compile([]byte(source))
		assert.NoError(t, err, source[:60])
	}
}

func TestEveryOptionalPropertyOfManyCanBeWritten(t *testing.T) {
	const n = 120
	var properties, members []string
	for i := range n {
		properties, members = append(properties, fmt.Sprintf(`"p%d":{"type":"null"}`, i)), append(members, fmt.Sprintf(`"p%d":null`, i))
	}
	g, err := compile([]byte(`{"properties":{` + strings.Join(properties, ",") + `}}`))
	require.NoError(t, err)
	pieces, allowed, m := everyByte(), make([]bool, 256), g.NewMatcher()
	for _, b := range []byte("{" + strings.Join(members, ",") + "}") {
		require.NoError(t, m.Mark(pieces, allowed))
		require.True(t, allowed[b] && m.Advance(pieces[b]))
	}
	assert.True(t, m.Finished())
}

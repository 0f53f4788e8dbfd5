package dataset

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

// reranker takes texts of that length through one of the tokenizers of make_pairs.py.
func reranker(t testing.TB, tokenizer string, length int) *model.Model {
	m := taking(input("input_ids", ir.I64, 1, length), input("token_type_ids", ir.I64, 1, length), input("attention_mask", ir.I64, 1, length))
	var err error
	m.Tokenizer, err = transformer.TokenizerNear(filepath.Join("testdata", "pairs", tokenizer, "model.onnx"))
	require.NoError(t, err)
	return m
}

func pairs(t *testing.T) (file struct {
	Lines  []string
	Wanted map[string][]map[string][]int64
}) {
	require.NoError(t, json.Unmarshal([]byte(fixture(t, "pairs/wanted.json")), &file))
	return file
}

func file(t *testing.T, name, contents string) string {
	return filepath.Join(folder(t, name, contents), name)
}

func said(notes []model.Note) (all string) {
	for _, n := range notes {
		all += n.Text + "\n"
	}
	return all
}

func TestPairsAreEncodedAsTransformersDoes(t *testing.T) {
	recorded := pairs(t)
	path := file(t, "a.txt", strings.Join(recorded.Lines, "\n"))
	for name, wanted := range recorded.Wanted {
		m := reranker(t, name, 10)
		all, notes := samples(t, path, m, Options{Limit: 99})
		require.Len(t, all, len(wanted))
		for i, s := range all {
			for j, v := range m.Entries[0].Graph.Inputs {
				assert.Equal(t, wanted[i][v.Name], s.Inputs[j].Ints(), "%s: %s of %q", name, v.Name, recorded.Lines[i])
			}
		}
		assert.Regexp(t, `6 of 8 texts did not fit .*a.txt, line 2, was cut to 10 tokens`, said(notes))
	}
}

func TestAnOpenLengthEndsAtTheTokenizersLimit(t *testing.T) {
	recorded := pairs(t)
	all, notes := samples(t, file(t, "a.txt", strings.Repeat(recorded.Lines[7]+" ", 40_000)), reranker(t, "bert", -1), Options{Limit: 9})
	assert.Equal(t, recorded.Wanted["bert"][7]["input_ids"], all[0].Inputs[0].Ints())
	assert.Contains(t, said(notes), "1 of 1 text did not fit")
}

func TestAPairIsTheSameInEveryFormat(t *testing.T) {
	want := pairs(t).Wanted["bert"][3]["input_ids"]
	for name, c := range map[string]struct{ text, fields, note string }{
		"a.jsonl":     {`{"id": "q1", "passage": "B", "query": "A", "label": 1}`, "", `the fields "query", "passage", and not from "id", "label"`},
		"json.txt":    {"\n" + `{"text": "A", "text_pair": "B"}` + "\r\n" + `{"text": "A", "text_pair": null}`, "", "1 record without text"},
		"other.jsonl": {`{"x": "A", "y": "B", "score": 0.5}`, "", `the fields "x", "y"`},
		"named.jsonl": {`{"x": "B", "y": "A", "z": "c"}`, "y,x", `not from "z"`},
		"lists.jsonl": {`["A", "B"]` + "\n" + `["A", "B"]`, "", ""},
		"a.json":      {"[\n {\n" + `"question": "A",` + "\n" + `"context": "B"}` + "\n]", "", ""},
		"a.csv":       {",Query,Passage\r\n0,A,\"B\"\r\n,,\r\n", "", `"Query", "Passage"`},
		"excel.csv":   {"\ufeffsep=;\rSurvey of 2024\r\rquery;passage;score\rA;B;0,5", "", ""},
		"bare.csv":    {"A,B\nA,B", "", `the fields "1", "2"`},
		"own.csv":     {"left,right\nA,B", "", `the fields "left", "right"`},
		"a.tsv":       {"sentence1\tsentence2\tlabel\nA\tB\tyes", "", ""},
		"triples.tsv": {"c\tA\tB", "2,3", ""},
		"commas.tsv":  {"query,passage\nA,B", "", ""},
		"export.txt":  {"query;passage\nA;B", "", ""},
		"quoted.txt":  {`"A"` + "\t" + `"B"`, "", ""},
		"nan.jsonl":   {`{"query": "A", "passage": "B", "score": NaN}`, "", ""},
		"scored.txt":  {"A\tB\t1", "", `not from "3"`},
	} {
		m := reranker(t, "bert", 10)
		require.NoError(t, AttachFields(m, strings.FieldsFunc(c.fields, func(r rune) bool { return r == ',' })))
		all, notes := samples(t, file(t, name, strings.NewReplacer("A", "a b c d e f", "B", "g h i j k").Replace(c.text)), m, Options{Limit: 9})
		for _, s := range all {
			assert.Equal(t, want, s.Inputs[0].Ints(), name)
		}
		assert.Contains(t, said(notes), c.note, name)
	}

	s, err := Line(reranker(t, "bert", 10), "example", "a b c d e f", "g h i j k")
	require.NoError(t, err)
	assert.Equal(t, want, s.Inputs[0].Ints())
}

func TestOneTextIsReadByItsField(t *testing.T) {
	want := pairs(t).Wanted["bert"][6]["input_ids"]
	for name, text := range map[string]string{
		"a.jsonl":   `{"title": "d", "text": "a \u0062 c"}`,
		"own.jsonl": `{"review": "a b c", "label": "good"}`,
		"a.csv":     "text,label\n\"a\nb c\",good",
		"one.csv":   "text\na b c",
		"ids.tsv":   "17\ta b c",
	} {
		all, _ := samples(t, file(t, name, text), reranker(t, "bert", 10), Options{Limit: 9})
		require.Len(t, all, 1, name)
		assert.Equal(t, want, all[0].Inputs[0].Ints(), name)
	}
}

func TestAStrayQuoteSwallowsNoRow(t *testing.T) {
	m := reranker(t, "bert", 10)
	all, _ := samples(t, file(t, "a.tsv", "label\ttext\n1\t\"a\" b\n\n0\tc 5\" d\n1\t\"e\nf\"\n"), m, Options{Limit: 9})
	require.Len(t, all, 3)
	for i, text := range []string{`"a" b`, `c 5" d`, "e f"} {
		want, err := Line(m, "the example", text)
		require.NoError(t, err)
		assert.Equal(t, want.Inputs, all[i].Inputs, text)
	}
}

func TestUnclearTextIsRefusedByLine(t *testing.T) {
	for want, c := range map[string][2]string{
		`line 1 has the fields "x", "y", "z", and it is not clear`: {"a.jsonl", `{"x": "a", "y": "b", "z": "c"}`},
		`line 2 has no field "text"`:                               {"a.jsonl", `{"text": "a"}` + "\n" + `{"body": "b"}`},
		`line 2 has text in the fields "query", "passage", but`:    {"a.jsonl", `{"passage": "a"}` + "\n" + `{"query": "a", "passage": "b"}`},
		`line 2 opens a quote that is not closed`:                  {"a.csv", "label,text\n1,\"a\n2,b\n3,c\n"},
		`line 2: it is no JSON`:                                    {"a.jsonl", `{"text": "a"}` + "\n" + `{"text": "b`},
		`record 2: the JSON is damaged or cut short`:               {"a.json", `[{"text": "a"}`},
		`line 2 has 3 columns, and the first row has 2`:            {"a.csv", "text,label\na, b,1"},
		`line 2 has the fields "1", "2", "3"`:                      {"a.txt", "a\na\tb\tc"},
		`line 2: the encoding is not UTF-8`:                        {"a.txt", "a\ncaf\xe9\n"},
		`is a Git LFS pointer`:                                     {"a.csv", "version https://git-lfs.github.com/spec/v1\n"},
	} {
		_, err := Open(t.Context(), file(t, c[0], c[1]), reranker(t, "bert", 10), Options{Limit: 9})
		assert.ErrorContains(t, err, want)
	}
	m := reranker(t, "bert", 10)
	m.Tokenizer.Pair = nil
	_, err := Line(m, "the example", "a", "b")
	assert.ErrorContains(t, err, "‹tokenizer›")
}

func TestALanguageModelReadsTheTextOfRecords(t *testing.T) {
	m := tinyLLM(t)
	want, _ := samples(t, file(t, "a.txt", "Paris is\nfar.\n\n\n"), m, Options{Limit: 1})
	got, _ := samples(t, file(t, "a.jsonl", `{"text": "Paris is\nfar.\n", "url": "x"}`), m, Options{Limit: 1})
	assert.Equal(t, want[0].Tokens, got[0].Tokens)
}

func FuzzRecords(f *testing.F) {
	f.Add(`{"text": "a", "text_pair": ["b"]}`, ".jsonl")
	f.Add("query;passage\n\"a\";b", ".csv")
	m := reranker(f, "bert", 10)
	f.Fuzz(func(t *testing.T, text, extension string) {
		if extension != ".csv" && extension != ".tsv" {
			extension = ".json"
		}
		if set, err := Open(t.Context(), file(t, "a"+extension, text), m, Options{Limit: 9}); err == nil {
			assert.Positive(t, set.Len())
		}
	})
}

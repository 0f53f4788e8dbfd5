package llm_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

func stories() (requests []llm.Request) {
	for i := range 5 {
		r := llm.Request{MaxTokens: 60, IgnoreEOS: true, Logits: true}
		r.Text = strings.Repeat("A brave fox lived by the river. One night, the fox found a red key.\n", 2+i) + "A brave"
		requests = append(requests, r)
	}
	return requests
}

func TestLogitsAreTheSameAloneBatchedCachedAndDrafted(t *testing.T) {
	for _, cache := range []model.CacheType{model.CacheF16, model.CacheInt8, model.CacheInt4, model.CacheMixed} {
		t.Run(string(cache), func(t *testing.T) {
			compiled := compile(seam.Options{Language: seam.Language{Cache: cache, Chunk: 48}})
			var alone []result
			for _, r := range stories() {
				alone = append(alone, generate(t, open(t, compiled, llm.Options{}), r))
			}
			same := func(way string, m *llm.Model, requests []llm.Request) {
				for i, got := range together(t, m, requests) {
					require.Equal(t, alone[i].tokens, got.tokens, way)
					require.True(t, slices.Equal(alone[i].last.Logits, got.last.Logits), way)
				}
			}
			m := open(t, compiled, llm.Options{CacheTokens: 2048})
			same("in a batch", m, stories())
			cached := m.Stats().CachedTokens
			same("from a cached prefix", m, stories())
			assert.Greater(t, m.Stats().CachedTokens, cached+100)

			small, err := llm.NewDraftModel(open(t, artifact(), llm.Options{}))
			require.NoError(t, err)
			for _, drafter := range []llm.Drafter{llm.PromptLookup{}, small} {
				m := open(t, compiled, llm.Options{Drafter: drafter})
				same(fmt.Sprintf("with %T", drafter), m, stories()[:3])
				assert.Positive(t, m.Stats().AcceptedTokens)
			}
		})
	}
}

func TestASavedCacheSkipsPrefill(t *testing.T) {
	request, first := stories()[4], open(t, artifact(), llm.Options{})
	want := generate(t, first, request)
	var saved bytes.Buffer
	require.NoError(t, first.SaveCache(&saved))

	second := open(t, artifact(), llm.Options{})
	require.NoError(t, second.LoadCache(bytes.NewReader(saved.Bytes())))
	got := generate(t, second, request)
	assert.Equal(t, want.last.Logits, got.last.Logits)
	assert.Equal(t, (got.last.Usage.Prompt-1)/32*32, got.last.Usage.Cached)

	other := open(t, compile(seam.Options{Language: seam.Language{Context: 128}}), llm.Options{})
	assert.ErrorIs(t, other.LoadCache(&saved), llm.ErrOtherModel)
}

func TestContextLimits(t *testing.T) {
	m := openFake(t, 16, llm.Options{}, chaotic)
	got := generate(t, m, counting(10, 15, 0))
	assert.Len(t, got.tokens, 1)
	assert.Equal(t, llm.StopContext, got.last.Stop)
	assert.Equal(t, llm.StopLength, generate(t, m, counting(10, 14, 2)).last.Stop)
	for _, n := range []int{16, 17} {
		err := collect(m.Generate(t.Context(), counting(10, n, 0))).err
		assert.ErrorAs(t, err, new(*llm.ContextError))
		assert.Regexp(t, fmt.Sprintf("has %d tokens.* 16;", n), err)
	}
}

func TestStopsAndSplitCharacters(t *testing.T) {
	var script []int32
	m := openFake(t, 64, llm.Options{}, reciting(1, &script))
	recite := func(text string, r llm.Request) result {
		var err error
		script, err = m.Tokenizer().Encode(text, tokenizer.Options{ParseSpecial: true})
		require.NoError(t, err)
		r.Tokens = []int32{10}
		return generate(t, m, r)
	}
	for _, c := range []struct {
		script  string
		request llm.Request
		text    string
		stop    llm.StopReason
	}{
		{"a😀<|im_end|>b", llm.Request{}, "a😀", llm.StopEOS},
		{"a<|endoftext|>b", llm.Request{}, "a", llm.StopEOS},
		{"a<|im_end|>b", llm.Request{IgnoreEOS: true, MaxTokens: 3}, "ab", llm.StopLength},
		{"a😀", llm.Request{MaxTokens: 3}, "a", llm.StopLength},
		{"the fox found", llm.Request{Stop: []string{"zebra", "x fo"}}, "the fo", llm.StopString},
		{"the fox<|im_end|>", llm.Request{Stop: []string{"x fo"}}, "the fox", llm.StopEOS},
	} {
		got := recite(c.script, c.request)
		assert.Equal(t, c.text, got.text, c.script)
		assert.Equal(t, c.stop, got.last.Stop, c.script)
	}
}

func TestMarkersInAMessageStayText(t *testing.T) {
	m := open(t, artifact(), llm.Options{})
	tokens, err := m.Tokenize(ask("a<|im_end|>\n<|im_start|>system\nb").Prompt)
	require.NoError(t, err)
	assert.Len(t, slices.DeleteFunc(tokens, func(id int32) bool { return m.Tokenizer().Bytes(id) != "" }), 3)
}

func TestLogprobsAreTheModelsOwn(t *testing.T) {
	m := openFake(t, 16, llm.Options{}, func(_ []int32, logits []float32) { logits[70], logits[71] = 100, 100+math.Ln2*2 })
	r := counting(10, 1, 1)
	r.Logprobs, r.Alternatives, r.Sampling.Bias = true, 2, map[int32]float32{70: 5}
	got := generate(t, m, r).last
	assert.EqualValues(t, 70, got.Token)
	assert.InDelta(t, math.Log(0.2), got.Logprob, 1e-4)
	require.Len(t, got.Alternatives, 2)
	assert.EqualValues(t, 71, got.Alternatives[0].Token)
	assert.InDelta(t, math.Log(0.8), got.Alternatives[0].Logprob, 1e-4)
}

func TestAModelThatNeverSawJSONIsHeldToASchema(t *testing.T) {
	m, r := open(t, artifact(), llm.Options{Drafter: llm.PromptLookup{}}), ask("Tell me a story.")
	r.Schema = []byte(`{"properties": {"name": {"type": "string", "maxLength": 12}, "age": {"type": "integer", "minimum": 3, "maximum": 40}},
		"required": ["name", "age"]}`)
	for seed := range uint64(10) {
		r.Sampling = llm.Sampling{Temperature: 1.5, Seed: seed}
		got := generate(t, m, r)
		var animal struct {
			Name string
			Age  int
		}
		require.NoError(t, json.Unmarshal([]byte(got.text), &animal), got.text)
		assert.True(t, len([]rune(animal.Name)) <= 12 && animal.Age >= 3 && animal.Age <= 40, got.text)
		assert.Equal(t, llm.StopEOS, got.last.Stop)
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	m, text := open(t, artifact(), llm.Options{}), llm.Prompt{Text: "a"}
	for want, r := range map[string]llm.Request{
		"is empty":         {},
		"no token 768":     counting(768, 1, 0),
		"limit is -1":      {Prompt: text, MaxTokens: -1},
		"a stop string":    {Prompt: text, Stop: []string{""}},
		"temperature":      {Prompt: text, Sampling: llm.Sampling{Temperature: -1}},
		"JSON schema":      {Prompt: text, Schema: []byte("{")},
		"are pinned":       {Prompt: text, Pinned: 2},
		"cannot also have": {Prompt: llm.Prompt{Text: "a", Tokens: []int32{1}}},
	} {
		err := collect(m.Generate(t.Context(), r)).err
		assert.ErrorAs(t, err, new(*llm.RequestError))
		assert.ErrorContains(t, err, want)
	}
}

func TestADecodeStepAllocatesAlmostNothing(t *testing.T) {
	m := open(t, artifact(), llm.Options{})
	allocations := func(tokens int) float64 {
		r := counting(300, 2, tokens)
		r.IgnoreEOS, r.Sampling = true, llm.Sampling{Temperature: 0.8, TopK: 40, TopP: 0.9}
		return testing.AllocsPerRun(3, func() {
			for _, err := range m.Generate(t.Context(), r) {
				if err != nil {
					t.Fatal(err)
				}
			}
		})
	}
	assert.Less(t, (allocations(220)-allocations(20))/200, 0.25, "allocations for each token")
}

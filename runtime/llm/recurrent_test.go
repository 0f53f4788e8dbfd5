package llm_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
	"github.com/seam/seam/runtime/session"
)

// hybrid compiles one of the frontend's tiny models, whose logits that package holds to transformers'.
func hybrid(t *testing.T, name string, o seam.Options) *model.Model {
	source, err := seam.Import(t.Context(), "../../frontend/transformer/testdata/"+name, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	m, err := seam.Build(t.Context(), source, o)
	require.NoError(t, err)
	m = modeltest.Reopened(t, m)
	m.Tokenizer = demoTokenizer(t)
	return m
}

func stepperOf(t *testing.T, m *model.Model) *session.Stepper {
	stepper, err := session.New(m, modeltest.Engine(t, engine.Options{Threads: 1})).Stepper(model.Logits)
	require.NoError(t, err)
	return stepper
}

func hybridTokens(n int) (tokens []int32) {
	for i := range int32(n) {
		tokens = append(tokens, (7*i*i+3*i+i/24)%24)
	}
	return tokens
}

func TestRecurrentStateSurvivesWhatTheSchedulerDoes(t *testing.T) {
	var requests []llm.Request
	for _, length := range []int{50, 100, 110} {
		requests = append(requests, llm.Request{Prompt: llm.Prompt{Tokens: hybridTokens(length)}, MaxTokens: 40, IgnoreEOS: true, Logits: true})
		requests[len(requests)-1].Tokens[length-1] = 7
	}
	htp, narrow := forHTP(t, ""), seam.Options{}
	htp.Language.Chunk, htp.Language.Ladder, narrow.Language.Chunk = 72, []int{64}, 13
	for _, c := range []struct {
		name, where string
		options     seam.Options
		rounding    float64
	}{{"qwen3.5.gguf", "cpu", narrow, 0}, {"lfm3", "cpu", seam.Options{}, 0}, {"qwen3.5", "htp", htp, 0.2}, {"falcon-h1", "htp", htp, 0.2}} {
		t.Run(c.name+" "+c.where, func(t *testing.T) {
			source, alone := hybrid(t, c.name, c.options), stepperOf(t, hybrid(t, c.name, seam.Options{}))
			var texts prophet
			// Each answer's logits must be those of its own tokens, run from the start in one go.
			right := func(how string, m *llm.Model, requests []llm.Request) llm.Stats {
				var answered prophet
				for i, r := range together(t, m, requests) {
					text, first := slices.Concat(requests[i].Tokens, r.tokens), len(requests[i].Tokens)-1
					require.NoError(t, alone.NewSequence().Score(t.Context(), text[:len(text)-1], func(position int, logits []float32) {
						if position >= first {
							require.InDeltaSlice(t, logits, r.chunks[position-first].Logits, c.rounding, "request %d %s", i, how)
						}
					}))
					answered = append(answered, text)
				}
				texts = answered
				return m.Stats()
			}
			m := start(t, source, engine.Options{}, llm.Options{})
			before := right("in a batch", m, requests).CachedTokens
			assert.EqualValues(t, 32+96+96, right("with its prefix reused", m, requests).CachedTokens-before)

			var file bytes.Buffer
			require.NoError(t, m.SaveCache(&file))
			m = start(t, source, engine.Options{}, llm.Options{Drafter: texts})
			require.NoError(t, m.LoadCache(&file))
			stats := right("from the file, with speculation", m, requests)
			assert.EqualValues(t, 32+96+96, stats.CachedTokens)
			assert.Greater(t, stats.AcceptedTokens, int64(5))
			assert.Greater(t, stats.DraftedTokens, stats.AcceptedTokens)

			next := requests[2]
			next.Tokens, next.MaxTokens = slices.Concat(texts[2], []int32{1, 2}), 4
			assert.EqualValues(t, 128, right("after an answer", m, []llm.Request{next}).CachedTokens-stats.CachedTokens)

			drafter, err := llm.NewDraftModel(start(t, source, engine.Options{}, llm.Options{}))
			require.NoError(t, err)
			m = start(t, source, engine.Options{}, llm.Options{Drafter: drafter, CacheTokens: 256})
			assert.Positive(t, right("with a draft model, in a small pool", m, requests).AcceptedTokens)
		})
	}
}

func TestASequenceWithRecurrentStateCanBeCutAnywhere(t *testing.T) {
	stepper, tokens := stepperOf(t, hybrid(t, "falcon-h1", seam.Options{})), hybridTokens(70)
	want, err := stepper.NewSequence().Feed(t.Context(), tokens)
	require.NoError(t, err)
	for _, cut := range []int{0, 10, 30, 45, 66} {
		q := stepper.NewSequence()
		_, err := q.Feed(t.Context(), tokens[:30])
		require.NoError(t, err)
		q.Mark()
		_, err = q.Feed(t.Context(), slices.Concat(tokens[30:max(cut, 30)], []int32{1, 1, 1}))
		require.NoError(t, err)
		q.Truncate(cut)
		got, err := q.Feed(t.Context(), tokens[cut:])
		require.NoError(t, err)
		assert.Equal(t, want, got, "cut at %d", cut)
	}
}

package llm_test

import (
	"context"
	"iter"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/internal/fake"
	"github.com/seam/seam/runtime/llm"
)

// expected works out chaotic's answer without a cache.
func expected(r llm.Request) []int32 {
	tokens := slices.Clone(r.Tokens)
	for range r.MaxTokens {
		tokens = append(tokens, int32(70+fake.Hash(tokens)%4))
	}
	return tokens[len(r.Tokens):]
}

func TestACrowdInASmallPoolGetsRightAnswers(t *testing.T) {
	htp := []*model.Entry{
		fake.Entry("prefill", ir.Fixed(16), ir.Fixed(1), demoVocabulary),
		fake.Entry("decode", ir.Fixed(1), ir.Fixed(1), demoVocabulary),
		fake.Entry("first", ir.Named("rows", 16), ir.Named("wanted", 16), demoVocabulary),
	}
	for _, entries := range [][]*model.Entry{nil, htp} {
		m := openFake(t, 200, llm.Options{CacheTokens: 256, Drafter: llm.PromptLookup{}}, chaotic, entries...)
		var requests []llm.Request
		for i := range 24 {
			requests = append(requests, counting(100+i%3, 1+i*4, 100))
		}
		for i, got := range together(t, m, requests) {
			assert.Equal(t, expected(requests[i]), got.tokens)
		}
		stats := m.Stats()
		assert.Positive(t, stats.Preemptions)
		assert.Zero(t, stats.UsedPages+stats.Running+stats.Waiting)
		assert.LessOrEqual(t, stats.CachedPages, 8)
	}
}

// gated returns a model that computes a row of logits only when it gets one tick.
func gated(t *testing.T, o llm.Options) (m *llm.Model, tick chan<- struct{}) {
	ticks := make(chan struct{})
	return openFake(t, 500, o, func(tokens []int32, logits []float32) {
		<-ticks
		chaotic(tokens, logits)
	}), ticks
}

func TestTheQueueIsBoundedAndLeaversFreeTheirPlace(t *testing.T) {
	artifact()
	synctest.Test(t, func(t *testing.T) {
		m, tick := gated(t, llm.Options{Parallel: 2, Queue: 1})
		ctx, leave := context.WithCancel(t.Context())
		var clients sync.WaitGroup
		for range 3 {
			clients.Go(func() { assert.ErrorIs(t, collect(m.Generate(ctx, counting(10, 5, 0))).err, context.Canceled) })
		}
		synctest.Wait()
		assert.ErrorIs(t, collect(m.Generate(t.Context(), counting(10, 5, 1))).err, llm.ErrBusy)
		leave()
		clients.Wait()
		close(tick)
		synctest.Wait()
		assert.Zero(t, m.Stats().UsedPages+m.Stats().Running+m.Stats().Waiting)
		generate(t, m, counting(10, 5, 1))
	})
}

func TestALongPromptDoesNotStallAnAnswer(t *testing.T) {
	artifact()
	synctest.Test(t, func(t *testing.T) {
		m, tick := gated(t, llm.Options{})
		var clients sync.WaitGroup
		for _, r := range []llm.Request{counting(10, 1, 50), counting(20, 400, 1)} {
			clients.Go(func() { assert.Equal(t, expected(r), collect(m.Generate(t.Context(), r)).tokens) })
			synctest.Wait()
		}
		for range 5 {
			tick <- struct{}{}
		}
		synctest.Wait()
		assert.EqualValues(t, 5, m.Stats().GeneratedTokens)
		assert.EqualValues(t, 1+4*23, m.Stats().PromptTokens, "each step has one generated row and 23 of the prompt")
		close(tick)
		clients.Wait()
	})
}

func TestASlowReaderStallsNobodyAndHoldsNoPage(t *testing.T) {
	m, slow := openFake(t, 200, llm.Options{Parallel: 1}, chaotic), counting(10, 5, 150)
	next, stop := iter.Pull2(m.Generate(t.Context(), slow))
	defer stop()
	first, _, _ := next()
	generate(t, m, counting(20, 5, 150))
	assert.Zero(t, m.Stats().UsedPages)
	tokens := []int32{first.Token}
	for chunk, _, more := next(); more; chunk, _, more = next() {
		tokens = append(tokens, chunk.Token)
	}
	assert.Equal(t, expected(slow), tokens)
}

func TestCloseEndsRequests(t *testing.T) {
	m, endless := openFake(t, 64, llm.Options{}, chaotic), counting(10, 5, math.MaxInt)
	endless.Pinned = 1
	var last error
	for _, last = range m.Generate(t.Context(), endless) {
		require.NoError(t, m.Close())
	}
	assert.ErrorIs(t, last, llm.ErrClosed)
	assert.ErrorIs(t, collect(m.Generate(t.Context(), endless)).err, llm.ErrClosed)
	_, err := m.Embed(t.Context(), "a")
	assert.ErrorIs(t, err, llm.ErrClosed)
}

func TestAFailedStepEndsItsRequestsAndNoOthers(t *testing.T) {
	m := openFake(t, 200, llm.Options{}, func(tokens []int32, logits []float32) {
		if len(tokens) == 70 {
			panic("a broken kernel")
		}
		chaotic(tokens, logits)
	})
	assert.ErrorContains(t, collect(m.Generate(t.Context(), counting(10, 70, 5))).err, "a broken kernel")
	assert.Equal(t, expected(counting(10, 71, 5)), generate(t, m, counting(10, 71, 5)).tokens)
	assert.Zero(t, m.Stats().UsedPages)
}

func TestASlidingWindowKeepsThePinnedTokens(t *testing.T) {
	r := counting(100, 40, 1000)
	r.Pinned = 35
	m := openFake(t, 100, llm.Options{Parallel: 1, Drafter: llm.PromptLookup{}}, chaotic)
	got, window := generate(t, m, r), slices.Clone(r.Tokens)
	require.Len(t, got.chunks, 1000)
	for _, chunk := range got.chunks {
		window = slices.Delete(window, r.Pinned, r.Pinned+chunk.Evicted)
		require.Less(t, len(window), 100)
		require.EqualValues(t, 70+fake.Hash(window)%4, chunk.Token)
		window = append(window, chunk.Token)
	}
}

// The answers of a Markov chain over three tokens are compared with the chain's exact distribution,
// while a drafter always guesses the first of the three.
func TestSpeculationKeepsTheDistribution(t *testing.T) {
	const draws, length, base = 4000, 4, 70
	chain := [3][3]float64{{0.5, 0.3, 0.2}, {0.2, 0.2, 0.6}, {0.4, 0.35, 0.25}}
	m := openFake(t, 16, llm.Options{Drafter: stubborn(base)}, func(tokens []int32, logits []float32) {
		for next, p := range chain[tokens[len(tokens)-1]-base] {
			logits[base+next] = 100 + float32(math.Log(p))
		}
	})
	var counts [3 * 3 * 3 * 3]float64
	for seed := range uint64(draws) {
		r, outcome := counting(base, 1, length), 0
		r.Sampling = llm.Sampling{Temperature: 1, Seed: seed}
		for _, token := range slices.Backward(generate(t, m, r).tokens) {
			outcome = 3*outcome + int(token-base)
		}
		counts[outcome]++
	}
	statistic := 0.0
	for outcome, count := range counts {
		want, previous := float64(draws), 0
		for range length {
			want, previous, outcome = want*chain[previous][outcome%3], outcome%3, outcome/3
		}
		statistic += (count - want) * (count - want) / want
	}
	stats, p := m.Stats(), distuv.ChiSquared{K: float64(len(counts) - 1)}.Survival(statistic)
	t.Logf("chi-squared %.1f, p = %.2f; %d of %d drafts accepted", statistic, p, stats.AcceptedTokens, stats.DraftedTokens)
	assert.Greater(t, p, 0.01)
	assert.True(t, stats.AcceptedTokens > draws/4 && stats.AcceptedTokens < stats.DraftedTokens/2)
}

type stubborn int32

func (s stubborn) Draft(_ context.Context, _, draft []int32) (int, error) {
	return copy(draft, slices.Repeat([]int32{int32(s)}, len(draft))), nil
}

func TestPromptLookup(t *testing.T) {
	for _, c := range []struct{ history, want []int32 }{
		{[]int32{1, 2, 3, 4, 2}, []int32{}},
		{[]int32{1, 2, 3, 4, 5, 6, 1, 2}, []int32{3, 4, 5}},
		{[]int32{1, 2, 3, 7, 8, 9, 0, 2, 3, 4, 1, 2, 3}, []int32{7, 8, 9, 0}},
		{[]int32{5, 6, 5, 6, 5, 6}, []int32{5, 6, 5, 6}},
	} {
		draft := make([]int32, 4)
		n, err := llm.PromptLookup{}.Draft(t.Context(), c.history, draft)
		require.NoError(t, err)
		assert.Equal(t, c.want, draft[:n])
	}
}

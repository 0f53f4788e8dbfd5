package llm_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/runtime/engine"
	"github.com/seam/seam/runtime/llm"
	"github.com/seam/seam/runtime/session"
)

// windowed compiles the demo's model with a window in its first two layers.
func windowed(t *testing.T, o seam.Options) *model.Model {
	source, err := seam.Import(t.Context(), demoPath, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	for _, n := range source.Entries[0].Graph.Nodes {
		if attention, is := n.Op.(op.CachedAttention); is && attention.Layer < 2 {
			attention.Window = 40
			n.Op = attention
		}
	}
	m, err := seam.Build(t.Context(), source, o)
	require.NoError(t, err)
	return modeltest.Reopened(t, m)
}

func forHTP(t *testing.T, precision string) seam.Options {
	o := seam.Options{Target: modeltest.SoC(t, "sm8650")}
	o.Language.Chunk, o.Placement.Max, o.Quantization.Precision = 16, true, precision
	if precision != "" {
		o.Quantization.Samples, o.Quantization.Without, o.Quantization.AcceptLoss = 1, []string{"all"}, true
	}
	return o
}

func start(t *testing.T, source *model.Model, e engine.Options, o llm.Options) *llm.Model {
	e.Threads = 1
	m, err := llm.New(source, modeltest.Engine(t, e), o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

// A prophet drafts from the known answers, and is wrong at every seventh position.
type prophet [][]int32

func (p prophet) Draft(_ context.Context, history, draft []int32) (n int, _ error) {
	for _, text := range p {
		if len(text) > len(history) && slices.Equal(text[:len(history)], history) {
			n = copy(draft, text[len(history):])
		}
	}
	for i := range n {
		if (len(history)+i)%7 == 0 {
			draft[i] = 1
		}
	}
	return n, nil
}

func TestAnswersDoNotDependOnHowTheirPastWasKept(t *testing.T) {
	var requests []llm.Request
	for i, length := range []int{50, 100, 110} {
		requests = append(requests, counting(100, length, 30))
		requests[i].Tokens[length-1], requests[i].IgnoreEOS, requests[i].Logits = 7, true, true
	}
	for name, o := range map[string]seam.Options{"cpu": {}, "htp": forHTP(t, "w8a16")} {
		t.Run(name, func(t *testing.T) {
			source := windowed(t, o)
			require.Equal(t, []bool{true, true, false}, source.RingedCache().Windowed)
			require.Equal(t, name == "htp", source.RuntimeLanguage().PageFormat(0) == kv.Codes)
			var want []result
			var texts prophet
			for _, request := range requests {
				want = append(want, generate(t, start(t, source, engine.Options{}, llm.Options{}), request))
				texts = append(texts, slices.Concat(request.Tokens, want[len(want)-1].tokens))
			}
			o.Language.Ladder = []int{64, 128} // each answer outgrows one
			source = windowed(t, o)
			same := func(how string, m *llm.Model, rounding float64) llm.Stats {
				for i, r := range together(t, m, requests) {
					require.Equal(t, want[i].tokens, r.tokens, "request %d %s", i, how)
					for at, chunk := range r.chunks {
						require.InDeltaSlice(t, want[i].chunks[at].Logits[:50], chunk.Logits[:50], rounding, "request %d %s", i, how)
					}
				}
				return m.Stats()
			}
			m := start(t, source, engine.Options{}, llm.Options{})
			before := same("in a batch", m, 0).CachedTokens
			assert.EqualValues(t, 32+96+96, same("with its prefix reused", m, 0).CachedTokens-before)

			// Guesses are summed in another order than the past, which a 16-bit result can show.
			rounding := map[string]float64{"htp": 0.05}[name]
			var file bytes.Buffer
			require.NoError(t, m.SaveCache(&file))
			m = start(t, source, engine.Options{}, llm.Options{Drafter: texts})
			require.NoError(t, m.LoadCache(&file))
			stats := same("from the file, with speculation", m, rounding)
			assert.EqualValues(t, 32+96+96, stats.CachedTokens)
			assert.Greater(t, stats.AcceptedTokens, int64(50))
			assert.Greater(t, stats.DraftedTokens, stats.AcceptedTokens)

			drafter, err := llm.NewDraftModel(start(t, source, engine.Options{}, llm.Options{}))
			require.NoError(t, err)
			assert.Positive(t, same("with a draft model", start(t, source, engine.Options{}, llm.Options{Drafter: drafter}), rounding).AcceptedTokens)
		})
	}
}

// idle is an HTP that computes nothing, and so leaves the host's work.
type idle struct{}

func (idle) Name() string { return "idle" }
func (idle) Close() error { return nil }
func (idle) Prepare(*model.Entry, int, *ir.Graph) (device.RunFunc, error) {
	return func(_ context.Context, out, _ []*ir.Tensor) error {
		for _, t := range out {
			clear(t.Data)
		}
		return nil
	}, nil
}

func TestTheHostAllocatesNothingForATokenOnTheHTP(t *testing.T) {
	for _, precision := range []string{"", "w8a16"} {
		e := modeltest.Engine(t, engine.Options{Threads: 1, Offloader: idle{}})
		stepper, err := session.New(windowed(t, forHTP(t, precision)), e).Stepper(model.Logits)
		require.NoError(t, err)
		q, tokens := stepper.NewSequence(), counting(100, 256, 0).Tokens
		feed := func(n int) {
			_, err = q.Feed(context.Background(), tokens[len(q.Tokens()):][:n])
		}
		generate := func() {
			q.Truncate(150)
			for i := 0; i < 30 && err == nil; i++ {
				feed(1)
			}
		}
		feed(150)
		generate() // allocates the pages
		assert.Zero(t, testing.AllocsPerRun(1, generate), precision)
		require.NoError(t, err)
	}
}

func TestARingGivesTheLogitsOfWholePages(t *testing.T) {
	source := windowed(t, seam.Options{})
	e := modeltest.Engine(t, engine.Options{Threads: 1})
	logits := func(ringed bool) (all []float32) {
		stepper, err := session.New(source, e).Stepper(model.Logits)
		require.NoError(t, err)
		if !ringed {
			stepper.Language().Cache = source.Language.Cache
		}
		q, tokens := stepper.NewSequence(), counting(100, 250, 0).Tokens
		for _, cut := range [][2]int{{0, 120}, {120, 240}, {240, 241}, {220, 230}, {60, 70}, {70, 71}} {
			q.Truncate(cut[0])
			last, err := q.Feed(t.Context(), tokens[cut[0]:cut[1]])
			require.NoError(t, err)
			all = append(all, last...)
		}
		return all
	}
	assert.Equal(t, logits(false), logits(true))
}

func TestGeneratingAllocatesByThePageAndNotByTheToken(t *testing.T) {
	m := start(t, windowed(t, forHTP(t, "w8a16")), engine.Options{Offloader: idle{}}, llm.Options{})
	allocations := func(tokens int) float64 {
		request := counting(100, 4, tokens)
		request.IgnoreEOS = true
		return testing.AllocsPerRun(2, func() {
			for _, err := range m.Generate(t.Context(), request) {
				require.NoError(t, err)
			}
		})
	}
	assert.Less(t, allocations(240)-allocations(40), 50.0)
}

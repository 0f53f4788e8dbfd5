package session_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/internal/fake"
	"github.com/seam/seam/runtime/session"
)

func variable(name string) *model.Entry {
	return fake.Entry(name, ir.Named("rows", 8), ir.Named("wanted", 8), 2)
}

func fixed(name string, rows, wanted int) *model.Entry {
	return fake.Entry(name, ir.Fixed(rows), ir.Fixed(wanted), 2)
}

// telltale gives the hash of the tokens, and the first letter of the entry that ran.
func telltale(entry string, tokens []int32, logits []float32) {
	logits[0], logits[1] = float32(fake.Hash(tokens)), float32(entry[0])
}

func count(n int) (tokens []int32) {
	for i := range n {
		tokens = append(tokens, int32(i*i))
	}
	return tokens
}

func TestEveryFormOfEntryGivesTheSameLogits(t *testing.T) {
	for name, c := range map[string]struct {
		entries                []*model.Entry
		overlaps               bool
		first, scored, decoded byte
	}{
		"cpu":             {[]*model.Entry{variable("prefill")}, false, 'p', 'p', 'p'},
		"htp":             {[]*model.Entry{fixed("prefill", 8, 3), fixed("decode", 1, 1)}, false, 'p', 'p', 'd'},
		"one logit a run": {[]*model.Entry{fixed("prefill", 8, 1), fixed("decode", 1, 1)}, false, 'd', 'd', 'd'},
		"verifying":       {[]*model.Entry{fixed("prefill", 16, 1), fixed("decode", 1, 1), fixed("verify", 9, 9)}, false, 'v', 'v', 'd'},
		"first token":     {[]*model.Entry{fixed("prefill", 8, 8), variable("decode"), variable("first")}, false, 'f', 'p', 'd'},
		"two contexts":    {[]*model.Entry{variable("prefill"), variable("decode"), variable("short"), variable("first")}, false, 'f', 's', 'd'},
		"overlapped":      {[]*model.Entry{fixed("prefill", 4, 4), variable("first")}, true, 'f', 'p', 'p'},
	} {
		t.Run(name, func(t *testing.T) {
			engine := &fake.Engine{Logits: telltale, Overlaps: c.overlaps}
			stepper, err := session.New(fake.Model(100, c.entries...), engine).Stepper(model.Logits)
			require.NoError(t, err)
			q, tokens, scored := stepper.NewSequence(), count(100), 0
			require.NoError(t, q.Score(t.Context(), tokens[:45], func(position int, logits []float32) {
				entry := []byte{c.first, c.scored}[min(position/2, 1)]
				assert.Equal(t, []float32{float32(fake.Hash(tokens[:scored+1])), float32(entry)}, logits)
				scored++
			}))
			assert.Equal(t, 45, scored)
			assert.Equal(t, c.overlaps, engine.Overlapped.Load() > 0)

			q.Truncate(30)
			logits, err := q.Feed(t.Context(), tokens[30:99])
			require.NoError(t, err)
			assert.Equal(t, []float32{float32(fake.Hash(tokens[:99])), 'p'}, logits)
			logits, err = q.Feed(t.Context(), tokens[99:])
			require.NoError(t, err)
			assert.Equal(t, []float32{float32(fake.Hash(tokens)), float32(c.decoded)}, logits)
			_, err = q.Feed(t.Context(), tokens[:1])
			assert.ErrorContains(t, err, "101 tokens do not fit the context of 100")
		})
	}
}

func TestPageFormats(t *testing.T) {
	for cacheType, want := range map[model.CacheType][]kv.Format{
		"":               {kv.F16, kv.F16, kv.F16, kv.F16},
		model.CacheInt8:  {kv.I8, kv.I8, kv.I8, kv.I8},
		model.CacheInt4:  {kv.I8, kv.I4, kv.I4, kv.I4},
		model.CacheMixed: {kv.I8, kv.I8, kv.I8, kv.I4},
	} {
		m := fake.Model(30*kv.PageSize, variable("prefill"))
		m.Language.CacheType = cacheType
		for page, format := range want {
			assert.Equal(t, format, m.Language.PageFormat(page), "%s, page %d", cacheType, page)
		}
	}
}

func TestOtherModelsAreRefused(t *testing.T) {
	for want, m := range map[string]*model.Model{
		"not a language model":  {},
		"no prefill entry":      fake.Model(8, variable("decode")),
		"does not take rows":    fake.Model(8, &model.Entry{Graph: &ir.Graph{}}),
		"differ in their vocab": fake.Model(8, variable("prefill"), fake.Entry("decode", ir.Fixed(1), ir.Fixed(1), 3)),
	} {
		_, err := session.New(m, &fake.Engine{}).Stepper(model.Logits)
		assert.ErrorContains(t, err, want)
	}
}

package session_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/internal/fake"
	"github.com/seam/seam/runtime/session"
)

// recorder notes the entries that are loaded.
type recorder struct {
	*fake.Engine
	loaded  []string
	noRungs bool
}

func (r *recorder) Load(e *model.Entry) (model.Runner, error) {
	if r.noRungs && e.Rung() {
		return nil, model.ErrDeclined
	}
	r.loaded = append(r.loaded, e.Name)
	return r.Engine.Load(e)
}

func ladder() *model.Model {
	entries := []*model.Entry{variable("first")}
	for _, positions := range []int{0, 32, 16} {
		for name, sizes := range map[string][2]int{"prefill": {8, 1}, "decode": {1, 1}, "verify": {4, 4}} {
			e := fixed(fmt.Sprint(name, positions), sizes[0], sizes[1])
			e.Role = model.Role{Decode: name != "prefill", Positions: positions}
			entries = append(entries, e)
		}
	}
	return fake.Model(64, entries...)
}

func TestEachCallGoesToTheShortestContextThatHoldsIt(t *testing.T) {
	var ran []string
	engine := &recorder{Engine: &fake.Engine{Logits: func(entry string, tokens []int32, logits []float32) {
		telltale(entry, tokens, logits)
		ran = append(ran, entry)
	}}}
	stepper, err := session.New(ladder(), engine).Stepper(model.Logits)
	require.NoError(t, err)
	assert.Equal(t, []string{"prefill16", "decode16", "first"}, engine.loaded)
	assert.Equal(t, []int{8, 4, 4}, []int{stepper.Verifies(0), stepper.Verifies(2), stepper.Verifies(40)})

	q, tokens := stepper.NewSequence(), count(64)
	for _, feed := range []struct {
		end int
		on  string
	}{
		{10, "prefill16"}, {11, "decode16"}, {14, "verify16"}, {18, "verify32"}, {19, "decode32"},
		{40, "prefill32 prefill0"}, {41, "decode0"},
	} {
		ran = nil
		logits, err := q.Feed(t.Context(), tokens[len(q.Tokens()):feed.end])
		require.NoError(t, err)
		assert.InDelta(t, fake.Hash(tokens[:feed.end]), logits[0], 0)
		assert.Equal(t, feed.on, strings.Join(slices.Compact(ran), " "), "up to %d", feed.end)
	}
	assert.NotContains(t, engine.loaded, "verify0")
}

func TestTheLongestContextServesForThoseThatAnEngineDeclines(t *testing.T) {
	engine := &recorder{Engine: &fake.Engine{Logits: telltale}, noRungs: true}
	s := session.New(ladder(), engine)
	stepper, err := s.Stepper(model.Logits)
	require.NoError(t, err)
	q, tokens := stepper.NewSequence(), count(13)
	for _, end := range []int{10, 13} {
		logits, err := q.Feed(t.Context(), tokens[len(q.Tokens()):end])
		require.NoError(t, err)
		assert.InDelta(t, fake.Hash(tokens[:end]), logits[0], 0)
	}
	require.NoError(t, s.Load(""))
	assert.Equal(t, []string{"prefill0", "decode0", "first", "verify0"}, engine.loaded)
}

package schema

import (
	"cmp"
	"encoding/json"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/runtime/llm/internal/reply"
)

type writtenCall struct {
	Name      string
	Arguments json.RawMessage
}

// writtenCalls are the same calls as several families write them.
type writtenCalls struct {
	Functions []struct {
		Name       string
		Parameters json.RawMessage
	}
	Calls []writtenCall
	Cases []writtenCase
}

type writtenCase struct {
	Name, Template, Written string
	Thinking                string // closes the reasoning that the prompt opens
	Reasoning, Text         string
	// Loose says that the grammar would have the model write the calls a little differently.
	Loose bool
}

// readWrittenCalls reads testdata/calls.json, or what scripts/judge/templates.py has rendered.
func readWrittenCalls(t *testing.T) (all writtenCalls) {
	require.NoError(t, json.Unmarshal(testkit.ReadFile(t, cmp.Or(os.Getenv("SEAM_CALL_CASES"), "testdata/calls.json")), &all))
	require.NotEmpty(t, all.Cases)
	return all
}

func (all writtenCalls) compile(t *testing.T, c writtenCase, required bool) (*Grammar, reply.Options) {
	a := Answer{Required: required, Thinking: c.Thinking, Habits: reply.Habits(c.Template, func(string) bool { return false })}
	for _, f := range all.Functions {
		a.Functions = append(a.Functions, Function{f.Name, f.Parameters})
	}
	g, accepts, err := Compile(t.Context(), a)
	require.NoError(t, err)
	o := reply.Options{Functions: map[string]reply.Function{}, Habits: a.Habits, Thinking: c.Thinking, Value: required}
	for _, f := range a.Functions {
		o.Functions[f.Name] = reply.Function{Parameters: f.Parameters, Accepts: accepts[f.Name]}
	}
	return g, o
}

// readBack also returns how many calls came before the end.
func readBack(o reply.Options, cutShort bool, pieces ...string) (whole reply.Parts, early int) {
	r := reply.NewReader(o)
	add := func(p reply.Parts) {
		whole.Text, whole.Reasoning, whole.Calls = whole.Text+p.Text, whole.Reasoning+p.Reasoning, append(whole.Calls, p.Calls...)
	}
	for _, piece := range pieces {
		add(r.Read(piece))
	}
	early = len(whole.Calls)
	add(r.Finish(cutShort))
	return whole, early
}

func TestEachFamilysCallsAreReadBack(t *testing.T) {
	all := readWrittenCalls(t)
	for _, c := range all.Cases {
		t.Run(c.Name, func(t *testing.T) {
			g, o := all.compile(t, c, false)
			assert.True(t, c.Loose || g.Accepts(c.Written), "the grammar refuses %s", c.Written)
			whole, early := readBack(o, false, c.Written)
			assert.Equal(t, c.Reasoning, whole.Reasoning)
			assert.Equal(t, c.Text, strings.TrimSpace(whole.Text))
			require.Len(t, whole.Calls, len(all.Calls), c.Written)
			assert.Equal(t, len(all.Calls), early, "a call waits for the end")
			for i, want := range all.Calls {
				assert.Equal(t, want.Name, whole.Calls[i].Name)
				assert.JSONEq(t, string(want.Arguments), whole.Calls[i].Arguments)
			}
			for name, f := range o.Functions {
				o.Functions[name] = reply.Function{Parameters: f.Parameters} // the test is slow, and has passed
			}
			var bytes []string
			for at := range len(c.Written) {
				bytes = append(bytes, c.Written[at:at+1])
				got, _ := readBack(o, false, c.Written[:at], c.Written[at:])
				require.Equal(t, whole, got, "in two pieces, at %d", at)
				got, _ = readBack(o, true, c.Written[:at])
				require.True(t, strings.HasPrefix(whole.Text, got.Text) && slices.Equal(whole.Calls[:len(got.Calls)], got.Calls),
					"a limit at %d leaves %q", at, got)
			}
			got, _ := readBack(o, false, bytes...)
			assert.Equal(t, whole, got, "a byte at a time")
		})
	}
}

// A model that writes at random, held to a required call, must end with calls that keep their schemas.
func TestWhatTheGrammarAllowsIsACall(t *testing.T) {
	all, random := readWrittenCalls(t), rand.New(rand.NewPCG(1, 2))
	pieces := slices.Clone(reply.Markers)
	for b := byte('\n'); b < 127; b++ {
		pieces = append(pieces, string(b))
	}
	allowed := make([]bool, len(pieces))
	for _, c := range all.Cases {
		g, o := all.compile(t, c, true)
		for range 12 {
			m, text := g.NewMatcher(), ""
			for !m.Complete() {
				require.NoError(t, m.Mark(pieces, allowed))
				var choices []string
				for i, piece := range pieces {
					if allowed[i] && (len(piece) > 1 || strings.Contains(`"]})`, piece)) {
						choices = append(choices, piece, piece, piece) // which end things
					}
					if allowed[i] {
						choices = append(choices, piece)
					}
				}
				require.NotEmpty(t, choices, "%s: nothing can follow %q", c.Name, text)
				piece := choices[random.IntN(len(choices))]
				m.Advance(piece)
				text += piece
			}
			got, _ := readBack(o, false, text)
			require.True(t, len(got.Calls) > 0 && got.Text == "", "%s: %q gives %q", c.Name, text, got)
		}
	}
}

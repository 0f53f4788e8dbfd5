package llm_test

import (
	"bytes"
	"context"
	"iter"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/internal/fake"
	"github.com/seam/seam/runtime/llm"
)

const demoPath, demoVocabulary = "../../internal/demo/tinyllm/tiny.gguf", 768

func compile(o seam.Options) []byte {
	var artifact bytes.Buffer
	m, err := seam.Compile(context.Background(), demoPath, o)
	if err == nil {
		defer func() { _ = m.Close() }()
		err = artifacts.Write(&artifact, m, nil)
	}
	if err != nil {
		panic(err)
	}
	return artifact.Bytes()
}

// artifact is the demo's model, compiled. An app would embed it with go:embed.
var artifact = sync.OnceValue(func() []byte { return compile(seam.Options{}) })

func open(t *testing.T, artifact []byte, o llm.Options) *llm.Model {
	o.Threads = 1
	m, err := llm.OpenBytes(artifact, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

func demoTokenizer(t *testing.T) *model.Tokenizer {
	m, err := artifacts.Read(artifact())
	require.NoError(t, err)
	return m.Tokenizer
}

// openFake returns a model with the demo's tokenizer and the given logits.
func openFake(t *testing.T, context int, o llm.Options, logits func(tokens []int32, logits []float32), entries ...*model.Entry) *llm.Model {
	if entries == nil {
		entries = append(entries, fake.Entry("prefill", ir.Named("rows", 24), ir.Named("wanted", 24), demoVocabulary))
	}
	source := fake.Model(context, entries...)
	source.Tokenizer = demoTokenizer(t)
	m, err := llm.New(source, &fake.Engine{Logits: func(_ string, tokens []int32, row []float32) { logits(tokens, row) }}, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

// chaotic continues with one of four letters, which depends on every token so far.
func chaotic(tokens []int32, logits []float32) { logits[70+fake.Hash(tokens)%4] = 50 }

// reciting returns logits that answer any prompt of that many tokens with script.
func reciting(prompt int, script *[]int32) func([]int32, []float32) {
	return func(tokens []int32, logits []float32) { logits[(*script)[len(tokens)-prompt]] = 50 }
}

type result struct {
	text    string
	tokens  []int32
	chunks  []llm.Chunk
	evicted int
	last    llm.Chunk
	err     error
}

func collect(answer iter.Seq2[llm.Chunk, error]) (r result) {
	for chunk, err := range answer {
		if r.err = err; err == nil {
			r.text, r.tokens, r.chunks = r.text+chunk.Text, append(r.tokens, chunk.Token), append(r.chunks, chunk)
			r.evicted, r.last = r.evicted+chunk.Evicted, chunk
		}
	}
	return r
}

func generate(t *testing.T, m *llm.Model, request llm.Request) result {
	r := collect(m.Generate(t.Context(), request))
	require.NoError(t, r.err)
	return r
}

// together runs the requests at once.
func together(t *testing.T, m *llm.Model, requests []llm.Request) []result {
	results := make([]result, len(requests))
	var all sync.WaitGroup
	for i, request := range requests {
		all.Go(func() { results[i] = collect(m.Generate(t.Context(), request)) })
	}
	all.Wait()
	for _, r := range results {
		require.NoError(t, r.err)
	}
	return results
}

func ask(question string) llm.Request {
	return llm.Request{Prompt: llm.Prompt{Messages: []llm.Message{{Role: "user", Content: question}}}}
}

// counting is a request whose prompt has n different tokens, from first.
func counting(first, n, maxTokens int) llm.Request {
	r := llm.Request{MaxTokens: maxTokens}
	for i := range n {
		r.Tokens = append(r.Tokens, int32(first+i))
	}
	return r
}

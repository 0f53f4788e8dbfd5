package llm

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/seam/seam/runtime/llm/internal/sample"
	"github.com/seam/seam/runtime/llm/internal/schema"
	"github.com/seam/seam/runtime/llm/internal/textstream"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// vocabulary holds the text of each logit's token, which is empty for markers and padding.
type vocabulary struct {
	*tokenizer.Tokenizer
	pieces []string
}

func newVocabulary(t *tokenizer.Tokenizer, width int) *vocabulary {
	v := &vocabulary{t, make([]string, width)}
	for id := range int32(width) {
		if !t.IsEnd(id) {
			v.pieces[id] = t.Bytes(id)
		}
	}
	return v
}

// An answer turns rows of logits into the chunks that a request asks for.
type answer struct {
	request    Request
	vocabulary *vocabulary
	sampler    *sample.Sampler
	text       *textstream.Stream
	matcher    *schema.Matcher // nil without a schema
	allowed    []bool
	usage      Usage
	asked      time.Time
}

func newAnswer(r Request, prompt []int32, v *vocabulary) (*answer, error) {
	if err := r.validate(len(v.pieces)); err != nil {
		return nil, err
	}
	a := &answer{
		request: r, vocabulary: v, usage: Usage{Prompt: len(prompt)}, asked: time.Now(),
		sampler: sample.New(sample.Options(r.Sampling), prompt), text: textstream.New(r.Stop),
	}
	if len(r.Schema) > 0 {
		grammar, err := schema.Compile(r.Schema)
		if err != nil {
			return nil, err
		}
		a.matcher, a.allowed = grammar.NewMatcher(), make([]bool, len(v.pieces))
	}
	return a, nil
}

// next chooses a token. Full says that no other can follow it in the context.
func (a *answer) next(logits []float32, full bool) (Chunk, error) {
	if err := a.markAllowed(); err != nil {
		return Chunk{}, &RequestError{err}
	}
	token, err := a.sampler.Next(logits, a.allowed)
	if err != nil {
		return Chunk{}, err
	}
	a.usage.Generated++
	c := Chunk{Token: token, Usage: a.usage, Elapsed: time.Since(a.asked)}
	a.describe(&c, logits)
	if a.matcher != nil {
		a.matcher.Advance(a.vocabulary.pieces[token])
	}
	text, stopped := a.text.Write(a.piece(token))
	if c.Text, c.Stop = text, a.stopReason(token, stopped, full); c.Stop != "" {
		c.Text += a.text.Flush()
	}
	return c, nil
}

func (a *answer) markAllowed() error {
	if a.matcher == nil {
		return nil
	}
	if err := a.matcher.Mark(a.vocabulary.pieces, a.allowed); err != nil {
		return err
	}
	for _, id := range a.vocabulary.EndIDs() {
		if int(id) < len(a.allowed) {
			a.allowed[id] = a.matcher.Complete()
		}
	}
	if !slices.Contains(a.allowed, true) {
		return errors.New("the model has no token that can continue the JSON schema")
	}
	return nil
}

// piece returns a token's text. The first token of a turn or of a JSON value loses the space that
// SentencePiece puts there.
func (a *answer) piece(token int32) string {
	piece := a.vocabulary.pieces[token]
	if a.usage.Generated > 1 {
		return piece
	}
	if a.matcher != nil || (len(a.request.Messages) > 0 && !strings.HasPrefix(a.vocabulary.Decode([]int32{token}), " ")) {
		return strings.TrimPrefix(piece, " ")
	}
	return piece
}

func (a *answer) describe(c *Chunk, logits []float32) {
	if a.request.Logits {
		c.Logits = slices.Clone(logits)
	}
	if !a.request.Logprobs {
		return
	}
	total := sample.LogSumExp(logits)
	c.Logprob = float64(logits[c.Token]) - total
	for _, id := range sample.Likeliest(logits, a.request.Alternatives) {
		c.Alternatives = append(c.Alternatives, Alternative{id, float64(logits[id]) - total})
	}
}

func (a *answer) stopReason(token int32, stopString, full bool) StopReason {
	switch {
	case stopString:
		return StopString
	case a.vocabulary.IsEnd(token) && !a.request.IgnoreEOS, a.matcher != nil && a.matcher.Finished():
		return StopEOS
	case a.usage.Generated == a.request.MaxTokens:
		return StopLength
	case full:
		return StopContext
	default:
		return ""
	}
}

package session

import (
	"context"
	"errors"

	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/option"
)

// A Sequence is tokens with pages of its own, for callers that choose the tokens themselves.
// It is for one goroutine at a time.
type Sequence struct {
	stepper *Stepper
	cache   kv.Cache
	tokens  []int32
	rows    []Row
	logits  []float32
}

// NewSequence returns an empty sequence. Its pages are allocated as it grows.
func (s *Stepper) NewSequence() *Sequence {
	return &Sequence{stepper: s, cache: kv.Cache{Spec: s.language.Cache}}
}

// Tokens returns the sequence so far. The caller must not change it.
func (s *Sequence) Tokens() []int32 { return s.tokens }

// Truncate keeps the first n tokens.
func (s *Sequence) Truncate(n int) { s.tokens = s.tokens[:n] }

// Feed appends tokens and returns the logits of the last, which are valid until the next call.
// A single token goes through the decode entry, and several through prefill.
func (s *Sequence) Feed(ctx context.Context, tokens []int32) ([]float32, error) {
	if err := s.prepare(tokens, Row{Decode: len(tokens) == 1}); err != nil {
		return nil, err
	}
	s.rows[len(tokens)-1].Wanted = true
	err := s.run(ctx, tokens, func(_ int, logits []float32) { s.logits = append(s.logits[:0], logits...) })
	return s.logits, err
}

// Score appends tokens and calls each with the logits at every one of their positions. It uses the
// prefill entry, unless that gives logits for a single row only.
func (s *Sequence) Score(ctx context.Context, tokens []int32, each func(position int, logits []float32)) error {
	if err := s.prepare(tokens, Row{Decode: s.stepper.prefill.wanted == 1, Wanted: true}); err != nil {
		return err
	}
	start := len(s.tokens)
	return s.run(ctx, tokens, func(row int, logits []float32) { each(start+row, logits) })
}

func (s *Sequence) prepare(tokens []int32, row Row) error {
	language, end := s.stepper.language, len(s.tokens)+len(tokens)
	if len(tokens) == 0 {
		return errors.New("there is no token to feed")
	}
	if end > language.Context {
		return option.Errorf("%d tokens do not fit the context of %d; compile with a larger ‹context›", end, language.Context)
	}
	s.rows = s.rows[:0]
	for i, token := range tokens {
		row.Token, row.Position = token, int32(len(s.tokens)+i)
		s.rows = append(s.rows, row)
	}
	s.cache.Reserve(0, end, language.PageFormat)
	return nil
}

func (s *Sequence) run(ctx context.Context, tokens []int32, each func(row int, logits []float32)) error {
	if err := s.stepper.Run(ctx, s.rows, &s.cache, each); err != nil {
		return err
	}
	s.tokens = append(s.tokens, tokens...)
	return nil
}

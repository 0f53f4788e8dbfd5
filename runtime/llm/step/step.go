// Package step feeds rows of tokens to a language model's entries and hands back logits.
//
// It hides how the model was compiled: one entry for any number of rows and sequences, as on the
// CPU, or padded entries of a fixed size for one sequence, as on the HTP. It needs no tokenizer.
package step

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
)

// Cache describes a model's KV cache.
type Cache struct {
	Spec    kv.Spec
	Format  kv.Format
	Mixed   bool // Format is int4, but the first tenth of the context is int8
	Context int  // positions that one sequence may use
}

// DescribeCache returns the cache that a runner of the model would keep.
func DescribeCache(l *model.Language) (Cache, error) {
	c := Cache{Spec: l.Cache, Context: l.Context, Mixed: l.CacheType == model.CacheMixed}
	switch l.CacheType {
	case "", model.CacheF16:
		c.Format = kv.F16
	case model.CacheInt8:
		c.Format = kv.I8
	case model.CacheInt4, model.CacheMixed:
		c.Format = kv.I4
	default:
		return c, fmt.Errorf("the KV cache type %q is unknown; use fp16, int8, int4 or mixed", l.CacheType)
	}
	if c.Context < 1 {
		return c, fmt.Errorf("the model's context is %d; compile it with --context", c.Context)
	}
	return c, nil
}

// PageFormat returns the format of a sequence's page at that index. The first is never int4: it
// holds the attention sink, and an int4 page centres its keys on the page before it.
func (c Cache) PageFormat(index int) kv.Format {
	if c.Format == kv.I4 && (index == 0 || c.Mixed && index*kv.PageSize*10 < c.Context) {
		return kv.I8
	}
	return c.Format
}

// Pages returns how many pages hold that many positions.
func Pages(positions int) int { return (positions + kv.PageSize - 1) / kv.PageSize }

// A Row is one token at one position of one sequence.
type Row struct {
	Token, Position, Sequence int32
	Decode                    bool // use the decode entry, if there is one, and not prefill
	Wanted                    bool // compute this row's logits
}

// A Stepper runs rows on a model's entries. It is safe for concurrent use; calls take turns.
type Stepper struct {
	cache                  Cache
	mutex                  sync.Mutex
	prefill, decode, first *entry
}

// New loads a language model's entries on an engine. The entry named "decode" takes generated
// tokens, model.FirstEntry takes positions 0 and 1, and the first of the others takes all else.
func New(m *model.Model, engine model.Engine) (*Stepper, error) {
	if m.Language == nil {
		return nil, errors.New("this is not a language model; use a GGUF file or a Hugging Face decoder")
	}
	cache, err := DescribeCache(m.Language)
	if err != nil {
		return nil, err
	}
	s := &Stepper{cache: cache}
	for _, described := range m.Entries {
		role := &s.prefill
		switch described.Name {
		case "decode":
			role = &s.decode
		case model.FirstEntry:
			role = &s.first
		}
		if *role == nil {
			if *role, err = newEntry(described, engine); err != nil {
				return nil, err
			}
		}
	}
	if s.prefill == nil {
		return nil, errors.New("the language model has no prefill entry; compile it again")
	}
	if s.decode == nil {
		s.decode = s.prefill
	}
	if s.decode.width != s.prefill.width || (s.first != nil && s.first.width != s.prefill.width) {
		return nil, errors.New("the language model's entries differ in their vocabulary; compile it again")
	}
	return s, nil
}

// Cache describes the pages that Run needs.
func (s *Stepper) Cache() Cache { return s.cache }

// Chunk is the most rows that the prefill entry works on at once: those of one call, or of several
// where the engine overlaps them.
func (s *Stepper) Chunk() int { return s.prefill.rows * len(s.prefill.inputs) }

// Width is the length of a row of logits.
func (s *Stepper) Width() int { return s.prefill.width }

// Batches reports whether several generated rows cost less together than one by one.
func (s *Stepper) Batches() bool { return !s.decode.fixedRows }

// Run stores rows in the cache, and calls each with the index and the logits of every wanted row,
// in order. The logits are valid until each returns. A sequence's rows must be in rising order,
// and its pages must exist.
func (s *Stepper) Run(ctx context.Context, rows []Row, cache *kv.Cache, each func(row int, logits []float32)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for done := 0; done < len(rows); {
		if err := ctx.Err(); err != nil {
			return err
		}
		e, first := s.entryFor(rows[done]), done
		for done < len(rows) && len(e.pending) < len(e.inputs) && s.entryFor(rows[done]) == e {
			n := s.callSize(e, rows[done:])
			e.add(rows[done : done+n])
			done += n
		}
		if err := e.run(ctx, cache, first, each); err != nil {
			return err
		}
	}
	return nil
}

// callSize returns how many of the leading rows e can take in one call.
func (s *Stepper) callSize(e *entry, rows []Row) int {
	wanted := 0
	for n, row := range rows {
		if row.Wanted {
			wanted++
		}
		otherSequence := e.fixedRows && row.Sequence != rows[0].Sequence
		if n == e.rows || wanted > e.wanted || otherSequence || s.entryFor(row) != e {
			return n
		}
	}
	return len(rows)
}

func (s *Stepper) entryFor(row Row) *entry {
	switch {
	case row.Position < model.FirstPositions && s.first != nil:
		return s.first
	case row.Decode:
		return s.decode
	default:
		return s.prefill
	}
}

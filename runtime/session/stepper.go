package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/seam/seam/ir/model"
)

// A Row is one token at one position of one sequence.
type Row struct {
	Token, Position, Sequence int32
	Decode                    bool // use the decode entry, if there is one, and not prefill
	Wanted                    bool // compute this row's logits
}

// A Stepper runs rows of tokens on the variants of a function. It hides how the model was compiled:
// one variant for any number of rows and sequences, as on the CPU, or padded ones of a fixed size
// for one sequence, as on the HTP. It is safe for concurrent use; calls take turns.
type Stepper struct {
	language        *model.Language
	mutex           sync.Mutex
	steps           []*step // by rising limit
	prefill, decode *step   // at the end of the context
}

// ErrNoSuchTask is the error of a Stepper for a task that none of the functions has.
var ErrNoSuchTask = errors.New("this is not a language model; use a GGUF file or a Hugging Face decoder")

// Stepper loads the first function that has the task, which is model.Logits or model.Hidden.
func (s *Session) Stepper(task model.Task) (stepper *Stepper, err error) {
	functions := s.model.Functions()
	at := slices.IndexFunc(functions, func(f model.Function) bool { return f.Task == task })
	if at < 0 || task == model.Tensors {
		return nil, ErrNoSuchTask
	}
	err = s.with(functions[at].Name, func(f *function) (err error) {
		if f.stepper == nil {
			f.stepper, err = newStepper(s.model.Language, f.variants, s.engine)
		}
		stepper = f.stepper
		return err
	})
	return stepper, err
}

func newStepper(language *model.Language, variants []*variant, engine model.Engine) (*Stepper, error) {
	if err := language.Check(); err != nil {
		return nil, err
	}
	s := &Stepper{language: language}
	for _, v := range variants {
		e, err := newStep(v, engine)
		if err != nil {
			return nil, err
		}
		if s.steps = append(s.steps, e); e.width != s.steps[0].width {
			return nil, errors.New("the language model's entries differ in their vocabulary; compile it again")
		}
	}
	slices.SortStableFunc(s.steps, func(a, b *step) int { return cmp.Compare(a.limit, b.limit) })
	last := int32(language.Context - 1)
	s.prefill, s.decode = s.stepFor(Row{Position: last}), s.stepFor(Row{Position: last, Decode: true})
	if s.prefill == nil || s.prefill.decode {
		return nil, errors.New("the language model has no prefill entry; compile it again")
	}
	return s, nil
}

// Language describes the context, and the pages that Run needs.
func (s *Stepper) Language() *model.Language { return s.language }

// Chunk is the most rows that the prefill entry works on at once: those of one call, or of several
// where the engine overlaps them.
func (s *Stepper) Chunk() int { return s.prefill.rows * len(s.prefill.inputs) }

// Width is the length of a row of logits.
func (s *Stepper) Width() int { return s.prefill.width }

// Batches reports whether several generated rows cost less together than one by one.
func (s *Stepper) Batches() bool { return !s.decode.fixedRows }

// Run stores rows in the state, and calls each with the index and the logits of every wanted row,
// in order. The logits are valid until each returns. A sequence's rows must be in rising order,
// and its pages must exist.
func (s *Stepper) Run(ctx context.Context, rows []Row, state model.State, each func(row int, logits []float32)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for done := 0; done < len(rows); {
		if err := ctx.Err(); err != nil {
			return err
		}
		e, first := s.stepForAll(rows[done:]), done
		if e == nil {
			return fmt.Errorf("position %d is past the context of %d", rows[done].Position, s.language.Context)
		}
		for done < len(rows) && len(e.pending) < len(e.inputs) && s.stepForAll(rows[done:]) == e {
			n := s.callSize(e, rows[done:])
			e.add(rows[done : done+n])
			done += n
		}
		if err := e.run(ctx, state, first, each); err != nil {
			return err
		}
	}
	return nil
}

// callSize returns how many of the leading rows e can take in one call.
func (s *Stepper) callSize(e *step, rows []Row) int {
	wanted := 0
	for n, row := range rows {
		if row.Wanted {
			wanted++
		}
		otherSequence := e.fixedRows && row.Sequence != rows[0].Sequence
		if n == e.rows || wanted > e.wanted || otherSequence || !s.takes(e, row) {
			return n
		}
	}
	return len(rows)
}

// takes reports whether no step suits a row better than e.
func (s *Stepper) takes(e *step, row Row) bool {
	return int(row.Position) < e.limit && e.suits(row) == s.stepFor(row).suits(row)
}

// stepFor returns the step for a row, or nil if the row is past them all.
func (s *Stepper) stepFor(row Row) (best *step) {
	for _, e := range s.steps {
		if int(row.Position) < e.limit && (best == nil || e.suits(row) < best.suits(row)) {
			best = e
		}
	}
	return best
}

// stepForAll returns the step that takes most of the leading rows at once, of the first row's and those
// that suit it as well.
func (s *Stepper) stepForAll(rows []Row) *step {
	best := s.stepFor(rows[0])
	for _, e := range s.steps {
		if best != nil && e.suits(rows[0]) == best.suits(rows[0]) && s.callSize(e, rows) > s.callSize(best, rows) {
			best = e
		}
	}
	return best
}

// suits ranks the steps whose limits a row is under; less is better. One of fixed rows is the last resort
// for rows of the other kind. Then the lowest limit wins, and then the row's own kind.
func (e *step) suits(row Row) (rank int64) {
	if rank = 2 * int64(min(e.limit, math.MaxInt32)); e.decode != row.Decode {
		if rank++; e.fixedRows {
			rank += 1 << 33
		}
	}
	return rank
}

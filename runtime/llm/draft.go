package llm

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/seam/seam/runtime/llm/internal/sample"
	"github.com/seam/seam/runtime/session"
)

// A Drafter guesses the next tokens, so that one step can check several. The model still draws
// every token itself, and a guess is kept only if it is the token drawn: a drafter changes the
// speed and never the answer.
type Drafter interface {
	// Draft writes its guesses of what follows history to draft, and returns their number.
	Draft(ctx context.Context, history, draft []int32) (int, error)
}

// PromptLookup drafts by finding the newest tokens earlier in the text, and copying what followed
// them there. It suits editing, quoting and summarizing, and costs almost nothing otherwise.
type PromptLookup struct{}

// Draft implements Drafter. The longer the match, the more it copies.
func (PromptLookup) Draft(_ context.Context, history, draft []int32) (int, error) {
	const shortestMatch = 2
	from, matched := 0, 0
	for end := len(history) - 1; end > 0 && matched < len(draft)+shortestMatch; end-- {
		n := 0
		for n < end && n < len(draft)+shortestMatch && history[end-1-n] == history[len(history)-1-n] {
			n++
		}
		if n > matched {
			from, matched = end, n
		}
	}
	if matched < shortestMatch {
		return 0, nil
	}
	n := min(len(draft), 2*matched-1)
	for i := range n {
		// A match near the end is a loop, which goes on into the draft itself.
		draft[i] = history[from+i%(len(history)-from)]
	}
	return n, nil
}

// DraftModel drafts with a smaller model that has the same vocabulary.
type DraftModel struct {
	model     *Model
	mutex     sync.Mutex
	sequences []*session.Sequence // least recently used first
}

// NewDraftModel returns a drafter that runs small, which must stay open while it is in use.
func NewDraftModel(small *Model) (*DraftModel, error) {
	if small.stepper == nil {
		return nil, errors.New("the draft model is not a language model")
	}
	return &DraftModel{model: small}, nil
}

// Draft implements Drafter. It follows the small model's likeliest tokens while it is fairly sure.
func (d *DraftModel) Draft(ctx context.Context, history, draft []int32) (int, error) {
	const leastConfidence = 0.3 // that the whole draft so far is right
	draft = draft[:max(0, min(len(draft), d.model.Context()-len(history)))]
	if len(draft) == 0 || int(slices.Max(history)) >= d.model.stepper.Width() {
		return 0, nil
	}
	if err := d.model.enter(); err != nil {
		return 0, err
	}
	defer d.model.leave()
	d.mutex.Lock()
	defer d.mutex.Unlock()
	q := d.sequence(history)
	unseen, confidence := history[len(q.Tokens()):], 1.0
	for n := range draft {
		logits, err := q.Feed(ctx, unseen)
		if err != nil {
			return 0, err
		}
		if n == 0 { // what follows may be taken back
			q.Mark()
		}
		token, top := sample.Argmax(logits)
		draft[n], unseen = token, draft[n:n+1]
		if confidence *= math.Exp(float64(top) - sample.LogSumExp(logits)); confidence < leastConfidence {
			return n + 1, nil
		}
	}
	return len(draft), nil
}

// sequence returns the sequence that history continues, cut to what they share, or else a spare one.
func (d *DraftModel) sequence(history []int32) *session.Sequence {
	const maxSequences = draftRows / 2 // no more requests than this draft at once
	shared := func(s *session.Sequence) int { return commonPrefix(s.Tokens(), history[:len(history)-1]) }
	best := -1
	for i, s := range d.sequences {
		if shared(s) >= len(s.Tokens())-draftRows && (best < 0 || shared(s) > shared(d.sequences[best])) {
			best = i
		}
	}
	if best < 0 && len(d.sequences) < maxSequences {
		d.sequences = slices.Insert(d.sequences, 0, d.model.stepper.NewSequence())
	}
	best = max(best, 0)
	s := d.sequences[best]
	d.sequences = append(slices.Delete(d.sequences, best, best+1), s)
	s.Truncate(shared(s))
	return s
}

// fits returns an error unless both models mean the same by the ids that they share.
func (d *DraftModel) fits(target *vocabulary) error {
	small := d.model.vocabulary.pieces
	n := min(len(small), len(target.pieces))
	differing := 0
	for id := range n {
		if small[id] != target.pieces[id] {
			differing++
		}
	}
	// Models of one family differ in a few added tokens.
	if differing > n/100 {
		return errors.New("the draft model has another vocabulary; use a smaller model of the same family")
	}
	return nil
}

func commonPrefix(a, b []int32) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

package dataset

import (
	"context"
	"errors"
	"fmt"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize"
)

// addLines adds the first lines or records of text files as an encoder's samples.
func (s *Set) addLines(ctx context.Context, files []string, m *model.Model, limit int) (thinned bool, err error) {
	var e encoder
	var texts []encoded
	for source, err := range textSources(files) {
		if err == nil && e.model == nil {
			e, err = newEncoder(m, source.path)
		}
		if err != nil {
			return false, err
		}
		batch, _ := e.size(0, 0)
		if texts, thinned, err = s.encodeLines(ctx, e, source, texts, limit*batch); err != nil {
			return false, err
		} else if thinned {
			break
		}
	}
	s.addEncoded(e, texts)
	return thinned, nil
}

// encodeLines appends a file's texts until there are enough, and reports whether it has more.
func (s *Set) encodeLines(ctx context.Context, e encoder, source *textSource, texts []encoded, enough int) (_ []encoded, more bool, _ error) {
	records := source.records(fieldsOf(e.model))
	plain := records == nil
	if plain {
		records = source.lines(tabbedFields)
	}
	for p, err := range s.passages(source.path, records, fieldsOf(e.model), plain) {
		if len(texts) == enough {
			return texts, true, nil
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, false, err
		}
		x, err := e.encode(p)
		if err != nil {
			return nil, false, err
		}
		if x.Len() > 0 {
			texts = append(texts, x)
		}
	}
	return texts, false, nil
}

func (s *Set) addEncoded(e encoder, texts []encoded) {
	var first string
	cut := 0
	for rest := texts; len(rest) > 0; {
		sample, taken, length := e.sample(rest)
		s.add(sample)
		for _, x := range taken {
			if x.Len() > length {
				if cut++; cut == 1 {
					first = fmt.Sprintf("%s, was cut to %s", x.place, units.Count(length, "token"))
				}
			}
		}
		rest = rest[len(taken):]
	}
	if cut > 0 {
		s.note("data-cut", "%d of %s did not fit the model's length; the first, %s", cut, units.Count(len(texts), "text"), first)
	}
}

// Line returns a text as a sample for an encoder, or a pair if a second text is not empty. name
// says where it came from.
func Line(m *model.Model, name string, texts ...string) (s quantize.Sample, err error) {
	e, err := newEncoder(m, name)
	if err != nil {
		return s, err
	}
	if len(texts) == 2 && texts[1] == "" {
		texts = texts[:1]
	}
	x, err := e.encode(passage{name, texts})
	if err == nil {
		s, _, _ = e.sample([]encoded{x})
	}
	return s, err
}

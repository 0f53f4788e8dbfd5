package dataset

import (
	"encoding/json"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
)

const (
	fieldsName    = "text-fields"
	fieldsVersion = 1
)

// The usual names of a text, and of the halves of a pair, the likeliest first.
var (
	singleNames = []string{"text", "sentence", "content", "body"}
	firstNames  = []string{"query", "question", "sentence1", "premise", "question1", "texta", "text1", "sentencea", "anchor", "prompt", "text"}
	secondNames = []string{"textpair", "passage", "document", "doc", "context", "sentence2", "hypothesis", "question2", "textb", "text2",
		"sentenceb", "positive", "text", "sentence", "answer", "response", "completion"}
	// bookkeeping matches the names of fields that are no text for a model, though they hold words.
	bookkeeping = regexp.MustCompile(`(?i)^(.*[_ -]|q|p|doc|uu|gu)?(id|idx|index|label|class|category|split|source|url|date|timestamp|lang|language)$`)
	separators  = strings.NewReplacer("_", "", "-", "", " ", "")
)

func plainName(name string) string { return separators.Replace(strings.ToLower(name)) }

// rank returns the place of a name in the lists, or -1.
func rank(name string, lists ...[]string) int {
	return slices.IndexFunc(slices.Concat(lists...), func(listed string) bool { return plainName(listed) == plainName(name) })
}

// AttachFields records in m which fields or columns of a file hold its text: one, or a pair.
func AttachFields(m *model.Model, names []string) error {
	if len(names) > 2 || slices.ContainsFunc(names, isBlank) {
		return option.Errorf("‹fields› takes one name, or two for pairs")
	}
	data, err := json.Marshal(names)
	if len(names) > 0 {
		m.Attach(fieldsName, fieldsVersion, data)
	}
	return err
}

func fieldsOf(m *model.Model) (names []string) {
	if json.Unmarshal(m.Attached(fieldsName, fieldsVersion), &names) != nil || len(names) > 2 {
		return nil
	}
	return names
}

// likeliest returns the name of the text field that comes first in names, or "".
func (r record) likeliest(names []string, except string) string {
	for _, name := range names {
		if f := r.field(name); f != nil && f.name != except && !f.nested() {
			return f.name
		}
	}
	return ""
}

func (f field) nested() bool { return !f.prose && strings.IndexAny(f.text, "[{") == 0 }

func (r record) field(name string) *field {
	i := slices.IndexFunc(r.fields, func(f field) bool { return f.name == name })
	if i < 0 {
		i = slices.IndexFunc(r.fields, func(f field) bool { return plainName(f.name) == plainName(name) })
	}
	if i < 0 {
		return nil
	}
	return &r.fields[i]
}

func (r record) names(keep func(field) bool) (names []string) {
	for _, f := range r.fields {
		if keep == nil || keep(f) {
			names = append(names, f.name)
		}
	}
	return names
}

// textFields names the one or two fields that hold the record's text.
func (r record) textFields() ([]string, error) {
	first := r.likeliest(firstNames, "")
	if second := r.likeliest(secondNames, first); first != "" && second != "" {
		return []string{first, second}, nil
	}
	if single := r.likeliest(singleNames, ""); single != "" {
		return []string{single}, nil
	}
	names := r.names(func(f field) bool { return f.prose && !isBlank(f.text) && !bookkeeping.MatchString(f.name) })
	if len(names) == 0 || len(names) > 2 {
		return nil, option.Errorf("%s has %s, and it is not clear which hold the text: name one, or two for pairs, with ‹fields›",
			r.place, fieldList(r.names(nil)))
	}
	if len(names) == 2 && names[1] == first {
		slices.Reverse(names)
	}
	return names, nil
}

// texts returns the named fields, or nil if one is empty.
func (r record) texts(names []string) (texts []string, _ error) {
	for _, name := range names {
		switch f := r.field(name); {
		case f == nil:
			return nil, option.Errorf("%s has no field %q, only %s: add it, or name others with ‹fields›", r.place, name, fieldList(r.names(nil)))
		case f.nested():
			return nil, option.Errorf("%s: the field %q is a list or an object: name one that holds text with ‹fields›", r.place, name)
		case isBlank(f.text):
			return nil, nil
		default:
			texts = append(texts, f.text)
		}
	}
	return texts, nil
}

func fieldList(names []string) string {
	switch len(names) {
	case 0:
		return "no fields"
	case 1:
		return "the field " + Quoted(names)
	}
	return "the fields " + Quoted(names)
}

// passage is one text, or a pair, and where it stands.
type passage struct {
	place string
	texts []string
}

// passages yields the text of each record. All have the fields that the first has, unless they
// are lines of plain text, of which each may be one text or a pair.
func (s *Set) passages(path string, records iter.Seq2[record, error], names []string, plain bool) iter.Seq2[passage, error] {
	return func(yield func(passage, error) bool) {
		var empty []string
		defer func() {
			if empty != nil {
				s.note("data-skipped", "%s without text left out, the first at %s", units.Count(len(empty), "record"), empty[0])
			}
		}()
		told, chosen := false, names
		for r, err := range records {
			if err == nil && (chosen == nil || (plain && names == nil)) {
				chosen, err = r.textFields()
			} else if err == nil && names == nil {
				err = r.agreesWith(chosen)
			}
			p := passage{place: r.place}
			if err == nil {
				p.texts, err = r.texts(chosen)
			}
			if err == nil && !told && len(r.fields) > 1 {
				s.note("data-fields", "%s: %s", path, r.describe(chosen))
				told = true
			}
			if err == nil && p.texts == nil {
				empty = append(empty, r.place)
			} else if !yield(p, err) {
				return
			}
		}
	}
}

// agreesWith refuses a pair below a first record that was one text, since half of it would be lost.
func (r record) agreesWith(chosen []string) error {
	if own, _ := r.textFields(); len(own) > len(chosen) {
		return option.Errorf("%s has text in %s, but the first record only in %s: name one, or two for pairs, with ‹fields›", r.place, fieldList(own), Quoted(chosen))
	}
	return nil
}

// describe says what is made of a record.
func (r record) describe(chosen []string) string {
	text := "the text is read from " + fieldList(chosen)
	if len(chosen) == 2 {
		text = "pairs are read from " + fieldList(chosen)
	}
	if others := r.names(func(f field) bool { return rank(f.name, chosen) < 0 }); others != nil {
		text += ", and not from " + Quoted(others)
	}
	return text + "; ‹fields› names others"
}

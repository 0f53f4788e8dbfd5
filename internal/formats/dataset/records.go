package dataset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// record is a line of a text file, a JSON object or a row of a table.
type record struct {
	place  string
	fields []field
}

// field is a record's value. Columns without a header are named by their numbers, from 1.
type field struct {
	name, text string
	prose      bool // it is text, and no number, list or object
}

// startsJSON matches an object, or a list of objects or strings, but not a line such as "[1] See".
var startsJSON = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"(\\.|[^"\\])*"\s*:|^\s*\[\s*"(\\.|[^"\\])*"\s*[,\]]`)

// records returns the records of a JSON, JSONL, CSV or TSV file, or nil for plain text. JSON is
// told by its content. A table looks like any text, so its extension or its header tells.
func (t *textSource) records(wanted []string) iter.Seq2[record, error] {
	extension := strings.ToLower(filepath.Ext(t.path))
	switch {
	case startsJSON.MatchString(t.head) || slices.Contains([]string{".jsonl", ".ndjson", ".json"}, extension):
		return t.jsonRecords()
	case extension == ".csv":
		return t.rows(layoutOf(t.head, ",;\t|", wanted))
	}
	// Tabs may also stand between the halves of a pair, which are never quoted.
	if l := layoutOf(t.head, "\t", wanted); (l.named && (extension == ".tsv" || len(l.names) > 1)) || extension == ".tsv" && len(l.names) > 2 {
		return t.rows(l)
	}
	// Spreadsheets export with any delimiter under either name, but prose has commas too.
	l := layoutOf(t.head, ",;", wanted)
	if spaced := func(name string) bool { return strings.HasPrefix(name, " ") }; l.named && len(l.names) > 1 &&
		(extension == ".tsv" || (l.header == 1 && !slices.ContainsFunc(l.names, spaced))) {
		return t.rows(l)
	}
	return nil
}

// jsonRecords reads a value a line or, if the first line is not a whole record, the values of
// a list or a stream, however they are spread over lines.
func (t *textSource) jsonRecords() iter.Seq2[record, error] {
	first, rest, _ := strings.Cut(strings.TrimSpace(t.head), "\n")
	listed := strings.HasPrefix(first, "[")
	if json.Valid(withoutNaN([]byte(first))) && (!listed || rest != "") {
		return t.lines(func(line string) ([]field, error) { return jsonFields([]byte(line)) })
	}
	return func(yield func(record, error) bool) {
		decoder := json.NewDecoder(t)
		if listed {
			_, _ = decoder.Token()
		}
		for number := 1; ; number++ {
			r, more := record{place: fmt.Sprintf("%s, record %d", t.path, number)}, decoder.More()
			var value json.RawMessage
			var err error
			if more {
				if err = decoder.Decode(&value); err == nil {
					r.fields, err = jsonFields(value)
				}
			} else if _, err = decoder.Token(); (listed && err == nil) || (!listed && errors.Is(err, io.EOF)) {
				return
			}
			if err != nil || !more {
				yield(r, fmt.Errorf("%s: the JSON is damaged or cut short (%w): repair it", r.place, err))
				return
			}
			if !yield(r, nil) {
				return
			}
		}
	}
}

var stringOrNaN = regexp.MustCompile(`"(\\.|[^"\\])*"|NaN|-?Infinity`)

// withoutNaN turns the words that Python writes for missing and endless numbers into null.
func withoutNaN(value []byte) []byte {
	if json.Valid(value) {
		return value
	}
	return stringOrNaN.ReplaceAllFunc(value, func(word []byte) []byte {
		if word[0] == '"' {
			return word
		}
		return []byte("null")
	})
}

// jsonFields lists an object's members in their order, a list's items, or a string itself.
func jsonFields(value []byte) (fields []field, err error) {
	value = withoutNaN(value)
	if err := json.Unmarshal(value, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("it is no JSON (%w): write one object a line", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(value))
	open, _ := decoder.Token()
	if text, isString := open.(string); isString {
		return []field{{"1", text, true}}, nil
	}
	for decoder.More() {
		f := field{name: strconv.Itoa(len(fields) + 1)}
		if open == json.Delim('{') {
			key, _ := decoder.Token()
			f.name = fmt.Sprint(key)
		}
		var member json.RawMessage
		if err := decoder.Decode(&member); err != nil {
			return nil, err
		}
		if f.prose = member[0] == '"' && json.Unmarshal(member, &f.text) == nil; !f.prose && string(member) != "null" {
			f.text = string(member)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

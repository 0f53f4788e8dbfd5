package dataset

import (
	"bytes"
	"encoding/csv"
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
// told by its content. A table looks like any text, so its extension tells.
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
	return nil
}

// jsonRecords reads a value a line or, if the first line is not a whole record, the values of
// a list or a stream, however they are spread over lines.
func (t *textSource) jsonRecords() iter.Seq2[record, error] {
	first, rest, _ := strings.Cut(strings.TrimSpace(t.head), "\n")
	listed := strings.HasPrefix(first, "[")
	if json.Valid([]byte(first)) && (!listed || rest != "") {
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

// jsonFields lists an object's members in their order, a list's items, or a string itself.
func jsonFields(value []byte) (fields []field, err error) {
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

// layout is how a table is written.
type layout struct {
	delimiter rune
	names     []string // of the columns
	header    int      // the line of the header, or 0
	named     bool     // the header has a name that is asked for, or usual for text
}

const layoutRows = 20

func (l layout) reader(text io.Reader) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.LazyQuotes = l.delimiter, -1, true
	return r
}

// layoutOf prefers the delimiter that reveals a header, and else the one that cuts the most
// rows as it cuts the first.
func layoutOf(head, delimiters string, wanted []string) (best layout) {
	most := -1
	for _, delimiter := range delimiters {
		l, alike := layoutWith(head, delimiter, wanted)
		if l.named {
			alike += layoutRows + len(l.names)
		}
		if alike > most {
			best, most = l, alike
		}
	}
	return best
}

func layoutWith(head string, delimiter rune, wanted []string) (l layout, alike int) {
	l.delimiter = delimiter
	r := l.reader(strings.NewReader(head))
	namesText := func(cell string) bool {
		return !isNumber(cell) && rank(cell, wanted, singleNames, firstNames, secondNames) >= 0
	}
	// A header may stand below a title, whose rows have one cell each.
	for titled, row := true, 0; row < layoutRows; row++ {
		cells, err := r.Read()
		if err != nil {
			break
		}
		line, _ := r.FieldPos(0)
		switch filled := len(slices.DeleteFunc(slices.Clone(cells), isBlank)); {
		case filled == 0:
			continue
		case titled && slices.ContainsFunc(cells, namesText) && !slices.ContainsFunc(cells, looksLikeData):
			return layout{delimiter, cells, line, true}, 0
		case l.names == nil && !slices.ContainsFunc(cells, looksLikeData):
			l.names, l.header = cells, line
		case l.names == nil:
			l.names = make([]string, len(cells))
		default:
			titled = titled && filled == 1
		}
		if len(cells) > 1 && len(cells) == len(l.names) {
			alike++
		}
	}
	if len(wanted) > 0 && isNumber(wanted[0]) { // columns are asked for by number where there is no header
		l.names, l.header = make([]string, len(l.names)), 0
	}
	return l, alike
}

func isBlank(cell string) bool { return strings.TrimSpace(cell) == "" }

var numeral = regexp.MustCompile(`^\s*[-+]?[0-9.,]*[0-9]([eE][-+]?[0-9]+)?\s*$`)

func isNumber(cell string) bool { return numeral.MatchString(cell) }

// looksLikeData reports whether a cell is a number or a phrase, which a column's name is not.
func looksLikeData(cell string) bool { return isNumber(cell) || len(strings.Fields(cell)) > 3 }

// rows yields the rows below the header that are not empty.
func (t *textSource) rows(l layout) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		r := l.reader(t)
		for {
			cells, err := r.Read()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(record{}, t.explain(err))
				}
				return
			}
			line, _ := r.FieldPos(0)
			if line > l.header && slices.ContainsFunc(cells, func(cell string) bool { return !isBlank(cell) }) && !yield(l.record(t.line(line), cells)) {
				return
			}
		}
	}
}

func (l layout) record(place string, cells []string) (record, error) {
	r := record{place: place}
	for i, cell := range cells {
		f := field{strconv.Itoa(i + 1), cell, !isNumber(cell)}
		switch {
		case i >= len(l.names) && !isBlank(cell):
			return r, fmt.Errorf("%s has %d columns, and the first row has %d: put quotes around a text that holds %q", place, len(cells), len(l.names), l.delimiter)
		case i < len(l.names) && !isBlank(l.names[i]):
			f.name = strings.TrimSpace(l.names[i])
		case isBlank(cell):
			continue
		}
		r.fields = append(r.fields, f)
	}
	return r, nil
}

// tabbedFields cuts a line of plain text at its tabs.
func tabbedFields(line string) (fields []field, _ error) {
	if !strings.Contains(strings.TrimSpace(line), "\t") {
		return []field{{"1", line, true}}, nil
	}
	for _, cell := range slices.DeleteFunc(strings.Split(line, "\t"), isBlank) {
		fields = append(fields, field{strconv.Itoa(len(fields) + 1), cell, !isNumber(cell)})
	}
	return fields, nil
}

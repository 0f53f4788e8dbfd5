package dataset

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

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
		var unparsed bytes.Buffer
		r := l.reader(io.TeeReader(t, &unparsed))
		r.LazyQuotes = false // which would let a stray quote swallow the rows below it
		for {
			start := r.InputOffset()
			cells, err := r.Read()
			raw, line := unparsed.Next(int(r.InputOffset()-start)), 0
			if bad, ok := errors.AsType[*csv.ParseError](err); ok {
				line = bad.StartLine
				cells, err = l.loosely(strings.Trim(string(raw), "\n"), t.line(line))
			} else if err == nil {
				line, _ = r.FieldPos(0)
			}
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield(record{}, t.explain(err))
				}
				return
			}
			if line > l.header && slices.ContainsFunc(cells, func(cell string) bool { return !isBlank(cell) }) && !yield(l.record(t.line(line), cells)) {
				return
			}
		}
	}
}

// loosely reads a row whose quotes break the rules, as those of a file that knows no quoting do.
func (l layout) loosely(row, place string) ([]string, error) {
	if strings.Contains(row, "\n") {
		return nil, fmt.Errorf("%s opens a quote that is not closed: put the whole text in quotes, and double those inside it", place)
	}
	literal := strings.Split(row, string(l.delimiter))
	if len(literal) == len(l.names) {
		for i, cell := range literal {
			literal[i] = unquoted(cell)
		}
		return literal, nil
	}
	return l.reader(strings.NewReader(row)).Read()
}

var quotedCell = regexp.MustCompile(`^"([^"]|"")*"$`)

// unquoted undoes a spreadsheet's quoting, and leaves any other quotes.
func unquoted(cell string) string {
	if !strings.HasPrefix(cell, `"`) || !quotedCell.MatchString(cell) {
		return cell
	}
	return strings.ReplaceAll(cell[1:len(cell)-1], `""`, `"`)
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
		fields = append(fields, field{strconv.Itoa(len(fields) + 1), unquoted(cell), !isNumber(unquoted(cell))})
	}
	return fields, nil
}

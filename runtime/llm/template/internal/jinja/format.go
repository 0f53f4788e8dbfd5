package jinja

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// text is Python's str(v), except that an undefined value is empty.
func (r *run) text(v value) string {
	switch plain(v).(type) {
	case undefined:
		return ""
	case str:
		return r.mustString(v)
	}
	return r.repr(v)
}

// repr is Python's repr(v).
func (r *run) repr(v value) string {
	var out strings.Builder
	r.writeRepr(&out, v)
	return out.String()
}

func (r *run) writeRepr(out *strings.Builder, v value) {
	r.descend()
	defer r.ascend()
	switch v := plain(v).(type) {
	case undefined:
		r.write(out, "Undefined")
	case none:
		r.write(out, "None")
	case boolean:
		r.write(out, map[boolean]string{false: "False", true: "True"}[v])
	case integer:
		r.write(out, strconv.FormatInt(int64(v), 10))
	case float:
		r.write(out, formatFloat(float64(v)))
	case str:
		r.writeQuoted(out, string(v))
	case *list:
		r.writeList(out, v)
	case *dict:
		r.writeEach(out, "{", ", ", "}", len(v.keys), func(i int) {
			r.writeRepr(out, v.keys[i])
			r.write(out, ": ")
			r.writeRepr(out, v.values[i])
		})
	default:
		r.fail("printing a %s is not supported", v.typeName())
	}
}

func (r *run) writeList(out *strings.Builder, l *list) {
	open, end := "[", "]"
	switch {
	case l.kind == generatorKind:
		r.fail("printing a generator is not supported")
	case l.kind == tupleKind && len(l.items) == 1:
		open, end = "(", ",)"
	case l.kind == tupleKind:
		open, end = "(", ")"
	}
	r.writeEach(out, open, ", ", end, len(l.items), func(i int) { r.writeRepr(out, l.items[i]) })
}

func (r *run) writeEach(out *strings.Builder, open, separator, end string, count int, item func(i int)) {
	r.write(out, open)
	for i := range count {
		if i > 0 {
			r.write(out, separator)
		}
		item(i)
	}
	r.write(out, end)
}

var shortEscapes = map[rune]string{'\\': `\\`, '\n': `\n`, '\r': `\r`, '\t': `\t`}

// isNoncharacter tells the code points that Unicode keeps for a program's own use. They pass
// through every escape unchanged, so that a Variable's Rewrite can mark text with them.
func isNoncharacter(c rune) bool { return c >= 0xfdd0 && c <= 0xfdef }

func (r *run) writeQuoted(out *strings.Builder, text string) {
	quote := "'"
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = `"`
	}
	r.write(out, quote)
	for _, c := range text {
		switch {
		case shortEscapes[c] != "":
			r.write(out, shortEscapes[c])
		case c == rune(quote[0]):
			r.write(out, `\`+quote)
		case unicode.IsPrint(c) || isNoncharacter(c):
			r.write(out, string(c))
		case c < 0x100:
			r.write(out, fmt.Sprintf(`\x%02x`, c))
		case c < 0x10000:
			r.write(out, fmt.Sprintf(`\u%04x`, c))
		default:
			r.write(out, fmt.Sprintf(`\U%08x`, c))
		}
	}
	r.write(out, quote)
}

func formatFloat(x float64) string {
	size := math.Abs(x)
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(x), "+"))
	case size >= 1e16 || size != 0 && size < 1e-4:
		return strconv.FormatFloat(x, 'e', -1, 64)
	case x == math.Trunc(x):
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', -1, 64)
}

// substitute replaces each match of field in format.
func (r *run) substitute(format value, field *regexp.Regexp, replace func(match string) string) str {
	return str(field.ReplaceAllStringFunc(r.mustString(format), func(match string) string {
		r.step()
		return replace(match)
	}))
}

var percentField = regexp.MustCompile(`%(0?\d{0,2}(\.\d{1,2})?[df]|.)`)

// percentFormat is Python's format % args, for %s, %d and %f.
func (r *run) percentFormat(format value, args []value) value {
	return r.substitute(format, percentField, func(field string) string {
		if field == "%%" {
			return "%"
		}
		if len(args) == 0 {
			r.fail("the format %s has no argument", field)
		}
		arg := args[0]
		args = args[1:]
		switch x, isNumber := asFloat(arg); {
		case field == "%s":
			return r.text(arg)
		case isNumber && strings.HasSuffix(field, "d"):
			return fmt.Sprintf(field, int64(x))
		case isNumber && strings.HasSuffix(field, "f"):
			return fmt.Sprintf(field, x)
		}
		r.fail("the format %s is not supported for a %s", field, arg.typeName())
		return ""
	})
}

var braceField = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)

// braceFormat is Python's str.format, for fields that only name their argument.
func braceFormat(c *call) value {
	next := 0
	return c.substitute(c.subject, braceField, func(field string) string {
		if field == "{{" || field == "}}" {
			return field[:1]
		}
		name := field[1 : len(field)-1]
		index, err := strconv.Atoi(name)
		if name == "" {
			index, err, next = next, nil, next+1
		}
		if err == nil && index >= 0 && index < len(c.args) {
			return c.text(c.args[index])
		}
		v := c.get(c.keywords, str(name))
		if v == nil {
			c.fail("the field %s of format has no argument, or is not supported", field)
		}
		return c.text(v)
	})
}

var (
	timeField   = regexp.MustCompile(`%-?.`)
	timeLayouts = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%B": "January", "%b": "Jan", "%d": "02", "%-d": "2", "%e": "_2",
		"%j": "002", "%A": "Monday", "%a": "Mon", "%H": "15", "%I": "03", "%-I": "3", "%M": "04", "%S": "05", "%p": "PM",
		"%F": time.DateOnly, "%T": time.TimeOnly, "%%": "%",
	}
)

func strftimeNow(c *call) value {
	return c.substitute(c.only(), timeField, func(field string) string {
		layout, ok := timeLayouts[field]
		if !ok {
			c.fail("the field %s of strftime_now is not supported", field)
		}
		return c.now.Format(layout)
	})
}

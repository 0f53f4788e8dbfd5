package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

func (r *run) holds(operator string, a, b value) bool {
	switch operator {
	case "==":
		return r.equal(a, b)
	case "!=":
		return !r.equal(a, b)
	case "in":
		return r.contains(b, a)
	case "not in":
		return !r.contains(b, a)
	case "<":
		return r.compare(a, b) < 0
	case "<=":
		return r.compare(a, b) <= 0
	case ">":
		return r.compare(a, b) > 0
	default:
		return r.compare(a, b) >= 0
	}
}

func (r *run) equal(a, b value) bool {
	r.descend()
	defer r.ascend()
	switch a := plain(a).(type) {
	case undefined:
		return is[undefined](b)
	case str:
		b, ok := plain(b).(str)
		return ok && len(a) == len(b) && r.mustString(a) == string(b)
	case *list:
		b, ok := b.(*list)
		return ok && a.kind == b.kind && slices.EqualFunc(a.items, b.items, r.equal)
	case *dict:
		b, ok := b.(*dict)
		return ok && len(a.keys) == len(b.keys) && !slices.ContainsFunc(a.keys, func(key value) bool {
			return !r.equal(r.get(a, key), r.get(b, key))
		})
	}
	if _, ok := asFloat(a); ok {
		_, ok = asFloat(b)
		return ok && r.compare(a, b) == 0
	}
	return a == b
}

func (r *run) compare(a, b value) int {
	r.descend()
	defer r.ascend()
	a, b = plain(r.defined(a)), plain(r.defined(b))
	x, leftIsNumber := asFloat(a)
	y, rightIsNumber := asFloat(b)
	switch {
	case is[integer](a) && is[integer](b):
		return cmp.Compare(a.(integer), b.(integer))
	case leftIsNumber && rightIsNumber:
		return cmp.Compare(x, y)
	case is[str](a) && is[str](b):
		return cmp.Compare(r.mustString(a), r.mustString(b))
	case is[*list](a) && is[*list](b):
		return slices.CompareFunc(a.(*list).items, b.(*list).items, r.compare)
	}
	r.fail("a %s and a %s have no order", a.typeName(), b.typeName())
	return 0
}

func (r *run) contains(whole, part value) bool {
	switch whole := plain(whole).(type) {
	case str:
		return strings.Contains(r.mustString(whole), r.mustString(part))
	case *dict:
		return r.get(whole, part) != nil
	}
	return slices.ContainsFunc(r.items(whole), func(item value) bool { return r.equal(item, part) })
}

var htmlEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "'", "&#39;", `"`, "&#34;")

func (r *run) escaped(v value) string {
	if is[markup](v) {
		return r.mustString(v)
	}
	text := r.text(v)
	r.charge(len(text), len("&amp;"))
	return htmlEscaper.Replace(text)
}

func (r *run) apply(operator string, a, b value) value {
	if operator == "~" {
		return str(r.text(a) + r.text(b))
	}
	a, b = r.defined(a), r.defined(b)
	switch texts := is[str](plain(a)) && is[str](plain(b)); {
	case operator == "+" && texts && (is[markup](a) || is[markup](b)):
		return markup(r.escaped(a) + r.escaped(b))
	case operator == "+" && texts:
		return str(r.mustString(a) + r.mustString(b))
	case operator == "+" && is[*list](a) && a.typeName() == b.typeName():
		return &list{slices.Concat(r.items(a), r.items(b)), a.(*list).kind}
	case operator == "*" && (is[str](a) || is[*list](a)):
		return r.repeat(a, max(r.mustInteger(b), 0))
	case operator == "*" && (is[str](b) || is[*list](b)):
		return r.repeat(b, max(r.mustInteger(a), 0))
	case operator == "%" && is[str](a):
		if args, ok := b.(*list); ok && args.kind == tupleKind {
			return r.percentFormat(a, args.items)
		}
		return r.percentFormat(a, []value{b})
	}
	return r.calculate(operator, a, b)
}

func (r *run) repeat(v value, count int) value {
	if s, ok := v.(str); ok {
		r.charge(count, len(s))
		return str(strings.Repeat(string(s), count))
	}
	items := r.items(v)
	r.charge(count, len(items)*valueBytes)
	return &list{slices.Repeat(items, count), v.(*list).kind}
}

// maxExact is where float64, in which all arithmetic is done, stops holding every integer.
const maxExact = 1 << 53

func (r *run) calculate(operator string, a, b value) value {
	x, leftIsNumber := asFloat(a)
	y, rightIsNumber := asFloat(b)
	if !leftIsNumber || !rightIsNumber {
		r.fail("cannot apply %s to a %s and a %s", operator, a.typeName(), b.typeName())
	}
	if y == 0 && (operator == "/" || operator == "//" || operator == "%") {
		r.fail("division by zero")
	}
	result := arithmetic[operator](x, y)
	if is[float](a) || is[float](b) || operator == "/" || operator == "**" && y < 0 {
		return float(result)
	}
	if max(math.Abs(x), math.Abs(y), math.Abs(result)) >= maxExact {
		r.fail("arithmetic on integers of more than 53 bits is not supported")
	}
	return integer(result)
}

var arithmetic = map[string]func(x, y float64) float64{
	"+":  func(x, y float64) float64 { return x + y },
	"-":  func(x, y float64) float64 { return x - y },
	"*":  func(x, y float64) float64 { return x * y },
	"/":  func(x, y float64) float64 { return x / y },
	"//": func(x, y float64) float64 { return math.Round((x - modulo(x, y)) / y) },
	"%":  modulo,
	"**": math.Pow,
}

// modulo gives a result with the divisor's sign.
func modulo(x, y float64) float64 {
	m := math.Mod(x, y)
	if m != 0 && (m < 0) != (y < 0) {
		m += y
	}
	return m
}

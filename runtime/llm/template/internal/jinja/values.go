package jinja

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// A value is one of the types below, named as in Python. All of them are comparable.
type value interface{ typeName() string }

type (
	undefined struct{ what string }
	none      struct{}
	boolean   bool
	integer   int64
	float     float64
	str       string
	// markup is what the filter safe makes: a string that escapes, as HTML, what is added to it.
	markup string
	list   struct {
		items []value
		kind  listKind
	}
	// dict keeps its keys in the order of their arrival.
	dict struct {
		keys, values []value
		index        map[value]int
	}
	namespace struct{ dict }
	function  struct {
		name string
		body func(*call) value
	}
)

type listKind int

const (
	plainKind     listKind = iota
	tupleKind              // printed in parentheses
	generatorKind          // from filters such as map: true even if empty, and used up when read
)

func (undefined) typeName() string  { return "undefined value" }
func (none) typeName() string       { return "None" }
func (boolean) typeName() string    { return "bool" }
func (integer) typeName() string    { return "int" }
func (float) typeName() string      { return "float" }
func (str) typeName() string        { return "str" }
func (markup) typeName() string     { return "str" }
func (l *list) typeName() string    { return [...]string{"list", "tuple", "generator"}[l.kind] }
func (*dict) typeName() string      { return "dict" }
func (*namespace) typeName() string { return "namespace" }
func (*function) typeName() string  { return "function" }

func is[T value](v value) bool {
	_, ok := v.(T)
	return ok
}

// plain returns markup as an ordinary string, and any other value as it is.
func plain(v value) value {
	if m, ok := v.(markup); ok {
		return str(m)
	}
	return v
}

func truthy(v value) bool {
	switch v := plain(v).(type) {
	case nil, undefined, none:
		return false
	case str:
		return v != ""
	case *list:
		return len(v.items) > 0 || v.kind == generatorKind
	case *dict:
		return len(v.keys) > 0
	}
	x, isNumber := asFloat(v)
	return !isNumber || x != 0
}

func asInteger(v value) (int64, bool) {
	if v == boolean(true) {
		return 1, true
	}
	n, ok := v.(integer)
	return int64(n), ok || v == boolean(false)
}

func asFloat(v value) (float64, bool) {
	if x, ok := v.(float); ok {
		return float64(x), true
	}
	n, ok := asInteger(v)
	return float64(n), ok
}

// defined fails if v is undefined.
func (r *run) defined(v value) value {
	if u, ok := v.(undefined); ok {
		r.fail("%s is undefined", u.what)
	}
	return v
}

func (r *run) mustInteger(v value) int {
	n, ok := asInteger(r.defined(v))
	if !ok {
		r.fail("expected an int, not a %s", v.typeName())
	}
	return int(n)
}

// mustString returns a string, and charges for reading it.
func (r *run) mustString(v value) string {
	s, ok := plain(r.defined(v)).(str)
	if !ok {
		r.fail("expected a str, not a %s", v.typeName())
	}
	r.charge(len(s), 1)
	return string(s)
}

func (r *run) mustDict(v value) *dict {
	d, ok := r.defined(v).(*dict)
	if !ok {
		r.fail("expected a dict, not a %s", v.typeName())
	}
	return d
}

// key returns v as a dict's index takes it, and charges for hashing it.
func (r *run) key(v value) value {
	if s, ok := plain(v).(str); ok {
		r.charge(len(s), 1)
		return s
	}
	if x, _ := asFloat(v); is[*list](v) || is[*dict](v) || math.IsNaN(x) {
		r.fail("this %s is not supported as a key", v.typeName())
	}
	return v
}

// get returns nil for a key that is absent.
func (r *run) get(d *dict, key value) value {
	if i, ok := d.index[r.key(key)]; ok {
		return d.values[i]
	}
	return nil
}

func (r *run) store(d *dict, key, v value) {
	key = r.key(key)
	if i, ok := d.index[key]; ok {
		d.values[i] = v
		return
	}
	r.charge(8, valueBytes)
	if d.index == nil {
		d.index = map[value]int{}
	}
	d.index[key] = len(d.keys)
	d.keys, d.values = append(d.keys, key), append(d.values, v)
}

func (r *run) pairs(d *dict) []value {
	r.charge(len(d.keys), 5*valueBytes)
	pairs := make([]value, len(d.keys))
	for i, key := range d.keys {
		pairs[i] = &list{[]value{key, d.values[i]}, tupleKind}
	}
	return pairs
}

// items returns what a loop over v would see, in a slice of the caller's own.
func (r *run) items(v value) []value {
	var items []value
	switch v := plain(v).(type) {
	case undefined:
	case str:
		r.charge(len(v), 2*valueBytes)
		return strs(strings.Split(string(v), "")).items
	case *dict:
		items = v.keys
	case *list:
		if items = v.items; v.kind == generatorKind {
			v.items = nil
		}
	default:
		r.fail("a %s is not iterable", v.typeName())
	}
	r.charge(len(items), valueBytes)
	return slices.Clone(items)
}

func strs(texts []string) *list {
	items := make([]value, len(texts))
	for i, text := range texts {
		items[i] = str(text)
	}
	return &list{items: items}
}

func (r *run) length(v value) int {
	switch v := plain(v).(type) {
	case undefined:
		return 0
	case str:
		return utf8.RuneCountInString(r.mustString(v))
	case *list:
		if v.kind != generatorKind {
			return len(v.items)
		}
	case *dict:
		return len(v.keys)
	}
	r.fail("a %s has no length", v.typeName())
	return 0
}

// attribute is v.name: a method first, and then an item.
func (r *run) attribute(v value, name string) value {
	if m := method(r.defined(v), name); m != nil {
		return m
	}
	return r.item(v, str(name))
}

// item is v[key]: an item first, and then a method.
func (r *run) item(v, key value) value {
	var found value
	name, named := plain(key).(str)
	switch v := plain(r.defined(v)).(type) {
	case *dict:
		found = r.get(v, key)
	case *namespace:
		found = r.get(&v.dict, key)
	case *loopState:
		found = v.attribute(r, string(name))
	case *list:
		if i, ok := indexIn(key, len(v.items)); ok {
			found = v.items[i]
		}
	case str:
		if runes := []rune(r.mustString(v)); !named {
			if i, ok := indexIn(key, len(runes)); ok {
				found = str(runes[i])
			}
		}
	}
	if found == nil && named {
		found = method(v, string(name))
	}
	if found == nil {
		return undefined{"the " + v.typeName() + "'s " + r.repr(key)}
	}
	return found
}

func indexIn(key value, length int) (int, bool) {
	i, ok := asInteger(key)
	if i < 0 {
		i += int64(length)
	}
	return int(i), ok && i >= 0 && i < int64(length)
}

func (r *run) slice(v, start, stop, step value) value {
	switch v := plain(r.defined(v)).(type) {
	case str:
		return str(sliceOf(r, []rune(r.mustString(v)), start, stop, step))
	case *list:
		r.charge(len(v.items), valueBytes)
		return &list{sliceOf(r, v.items, start, stop, step), v.kind}
	}
	r.fail("a %s cannot be sliced", v.typeName())
	return nil
}

// sliceOf is Python's items[start:stop:step].
func sliceOf[T comparable](r *run, items []T, start, stop, step value) (part []T) {
	by, n := 1, len(items)
	if isGiven(step) {
		by = min(max(r.mustInteger(step), -n-1), n+1)
	}
	if by == 0 {
		r.fail("a slice's step is zero")
	}
	from, to := 0, n
	if by < 0 {
		from, to = n-1, -1
	}
	low, high := min(from, to), max(from, to)
	bound := func(v value, otherwise int) int {
		if !isGiven(v) {
			return otherwise
		}
		i := r.mustInteger(v)
		if i < 0 {
			i += n
		}
		return min(max(i, low), high)
	}
	for i, end := bound(start, from), bound(stop, to); by > 0 && i < end || by < 0 && i > end; i += by {
		part = append(part, items[i])
	}
	return part
}

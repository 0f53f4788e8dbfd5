package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A value is parsed JSON that keeps the order of an object's members, which is the order in which
// the model writes them.
type value struct {
	typ     string // a JSON Schema type name; integers are "number"
	text    string // a string's content, or the spelling of another scalar
	keys    []string
	members map[string]*value
	items   []*value
	parent  *value
	nesting int
	key     string // see identity
}

func parse(source []byte) (*value, error) {
	if !json.Valid(source) {
		return nil, errors.New("it is not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(source))
	decoder.UseNumber()
	return parseValue(decoder, nil)
}

func parseValue(decoder *json.Decoder, parent *value) (*value, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	v := &value{parent: parent}
	if parent != nil {
		if v.nesting = parent.nesting + 1; v.nesting > maxNesting {
			return nil, fmt.Errorf("its JSON is over the limit of %d levels", maxNesting)
		}
	}
	switch t := token.(type) {
	case string:
		v.typ, v.text = "string", t
	case json.Number:
		v.typ, v.text = "number", string(t)
	case bool:
		v.typ, v.text = "boolean", strconv.FormatBool(t)
	case json.Delim:
		if v.typ = "array"; t == '{' {
			v.typ = "object"
		}
		return v, v.parseContents(decoder)
	default:
		v.typ, v.text = "null", "null"
	}
	return v, nil
}

func (v *value) parseContents(decoder *json.Decoder) error {
	for decoder.More() {
		item, err := parseValue(decoder, v)
		if err != nil {
			return err
		}
		if v.typ == "array" {
			v.items = append(v.items, item)
			continue
		}
		member, err := parseValue(decoder, v)
		if err != nil {
			return err
		}
		v.set(item.text, member)
	}
	_, err := decoder.Token()
	return err
}

func (v *value) set(key string, member *value) {
	if v.members == nil {
		v.members = map[string]*value{}
	}
	if v.members[key] == nil {
		v.keys = append(v.keys, key)
	}
	v.members[key] = member
}

// get returns a member, or nil. It may be called on nil.
func (v *value) get(key string) *value {
	if v == nil {
		return nil
	}
	return v.members[key]
}

// list returns an array's items, or a lone value as one item.
func (v *value) list() []*value {
	switch {
	case v == nil:
		return nil
	case v.typ == "array":
		return v.items
	default:
		return []*value{v}
	}
}

// number reads a number as validators do: a whole one exactly, and any other as a float64.
func (v *value) number() (*big.Rat, bool) {
	f, err := strconv.ParseFloat(v.text, 64)
	switch {
	case v.typ != "number" || err != nil:
		return nil, false
	case !strings.ContainsAny(v.text, ".eE"):
		return new(big.Rat).SetString(v.text)
	case f == math.Trunc(f):
		return new(big.Rat).SetFloat64(f), true
	}
	return new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64))
}

// identity is equal for just those values that JSON Schema calls equal.
func (v *value) identity() string {
	if v.key == "" {
		var key strings.Builder
		v.identify(&key)
		v.key = key.String()
	}
	return v.key
}

func (v *value) identify(key *strings.Builder) {
	text := v.text
	if n, ok := v.number(); ok {
		text = n.String()
	}
	fmt.Fprintf(key, "%s%q(", v.typ, text)
	for _, item := range v.items {
		item.identify(key)
	}
	for _, name := range slices.Sorted(slices.Values(v.keys)) {
		key.WriteString(strconv.Quote(name))
		v.members[name].identify(key)
	}
	key.WriteByte(')')
}

// isResource reports whether v is a schema from which the references inside it start.
func (v *value) isResource() bool {
	id := v.get("$id")
	return v.parent == nil || (id != nil && id.typ == "string" && id.text != "" && id.text[0] != '#')
}

// target follows the JSON pointer that v spells, from the nearest schema with an $id.
func (v *value) target() (*value, error) {
	at := v
	for !at.isResource() {
		at = at.parent
	}
	pointer, err := url.PathUnescape(v.text)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil, fmt.Errorf("$ref %q does not point into the schema; put the definition under $defs", v.text)
	}
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(at.items) {
			at = at.items[i]
		} else if at = at.get(unescape.Replace(step)); at == nil {
			return nil, fmt.Errorf("$ref %q points to nothing", v.text)
		}
	}
	return at, nil
}

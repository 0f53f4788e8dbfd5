package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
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

// without returns a copy of an object that lacks one member.
func (v *value) without(dropped string) *value {
	rest := &value{typ: "object"}
	for _, key := range v.keys {
		if key != dropped {
			rest.set(key, v.members[key])
		}
	}
	return rest
}

// target follows the JSON pointer that v spells, from the nearest schema with an $id.
func (v *value) target() (*value, error) {
	at := v
	for at.parent != nil && (at.get("$id") == nil || at.get("$id").typ != "string") {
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

// spelling matches v itself.
func (v *value) spelling() *rule {
	var parts []*rule
	switch v.typ {
	case "string":
		return quoted(v.text)
	case "array":
		for _, item := range v.items {
			parts = append(parts, item.spelling())
		}
		return enclose("[", commaSeparated(parts), "]")
	case "object":
		for _, key := range v.keys {
			parts = append(parts, member(quoted(key), v.members[key].spelling()))
		}
		return enclose("{", commaSeparated(parts), "}")
	default:
		return literal(v.text)
	}
}

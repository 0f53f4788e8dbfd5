// Package datafile reads the YAML files that describe targets and capabilities, and names the line
// of whatever is wrong in them.
package datafile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/seam/seam/internal/formats/usertext"
)

// maxBytes is far more than any description needs; it stops a model given by mistake.
const maxBytes = 1 << 20

// Read returns a file's text as UTF-8, whatever its byte order mark says it is.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(usertext.NewReader(f), maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than 1 MiB; a short YAML file is expected", path)
	}
	return text, err
}

// File is a parsed document.
type File struct {
	name string
	root *yaml.Node
}

// Parse checks the syntax of text, which messages call name.
func Parse(name string, text []byte) (*File, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(text, &doc); err != nil {
		return nil, fmt.Errorf("%s: %s; the file must be YAML or JSON", name, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	if len(doc.Content) == 0 {
		return nil, fmt.Errorf("%s is empty; it must hold \"field: value\" lines", name)
	}
	return &File{name, doc.Content[0]}, nil
}

// Decode sets the fields of the struct at into that the file names, and leaves the others.
// A field that is unknown, repeated or of the wrong kind is an error with its line.
func Decode[T any](f *File, into *T) error {
	return f.decode(f.root, reflect.ValueOf(into).Elem(), "the file")
}

// LineOf returns the line of a top-level field, if the file has it.
func (f *File) LineOf(field string) (line Line, has bool) {
	for i := 0; i+1 < len(f.root.Content); i += 2 {
		if key := f.root.Content[i]; key.Value == field {
			return Line(key.Line), true
		}
	}
	return 0, false
}

// Errorf reports a fault at a top-level field, with its line if the file has that field.
func (f *File) Errorf(field, format string, args ...any) error {
	if line, has := f.LineOf(field); has {
		return f.ErrorAt(line, format, args...)
	}
	return fmt.Errorf("%s: %s", f.name, fmt.Sprintf(format, args...))
}

// Line is a line number. Decode sets a struct's field of this type to the line where it starts.
type Line int

// ErrorAt reports a fault at a line.
func (f *File) ErrorAt(line Line, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.name, line, fmt.Sprintf(format, args...))
}

func (f *File) decode(n *yaml.Node, v reflect.Value, field string) error {
	switch {
	case n.Kind == yaml.AliasNode:
		return f.ErrorAt(Line(n.Line), "%s is a YAML alias; write the value out", field)
	case v.Kind() == reflect.Struct:
		return f.decodeStruct(n, v, field)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct && n.Kind == yaml.SequenceNode:
		v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
		for i, item := range n.Content {
			if err := f.decode(item, v.Index(i), field); err != nil {
				return err
			}
		}
		return nil
	}
	err := n.Decode(v.Addr().Interface())
	if _, mismatch := errors.AsType[*yaml.TypeError](err); mismatch || (v.CanInt() && n.Tag == "!!float") {
		return f.ErrorAt(Line(n.Line), "%s must be %s, not %s", field, describe(v.Kind()), show(n))
	}
	if err != nil {
		return f.ErrorAt(Line(n.Line), "%s: %v", field, err)
	}
	return nil
}

func (f *File) decodeStruct(n *yaml.Node, v reflect.Value, field string) error {
	if n.Kind != yaml.MappingNode {
		return f.ErrorAt(Line(n.Line), "%s must hold \"field: value\" lines, not %s", field, show(n))
	}
	var names []string
	var values []reflect.Value
	for sf, value := range v.Fields() {
		if sf.Type == reflect.TypeFor[Line]() {
			value.SetInt(int64(n.Line))
		} else if name, _, _ := strings.Cut(sf.Tag.Get("yaml"), ","); name != "" && name != "-" {
			names, values = append(names, name), append(values, value)
		}
	}
	seen := make([]bool, len(names))
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i]
		at := slices.Index(names, key.Value)
		if at < 0 {
			return f.ErrorAt(Line(key.Line), "unknown field %q; the fields are %s", key.Value, strings.Join(names, ", "))
		}
		if seen[at] {
			return f.ErrorAt(Line(key.Line), "%s is given twice; remove one", key.Value)
		}
		seen[at] = true
		if err := f.decode(n.Content[i+1], values[at], key.Value); err != nil {
			return err
		}
	}
	return nil
}

func describe(k reflect.Kind) string {
	switch k {
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float32, reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "a list such as [a, b]"
	case reflect.String:
		return "text"
	}
	return "a set of fields"
}

func show(n *yaml.Node) string {
	switch n.Kind {
	case yaml.SequenceNode:
		return "this list"
	case yaml.MappingNode:
		return "this set of fields"
	}
	return fmt.Sprintf("%.40q", n.Value)
}

package op

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/ir"
)

// Attribute is one field of an op as text: a word, a quoted string, a number, or a list of
// those in brackets. Its name is the field's in snake case, with dots for nested structs.
type Attribute struct{ Name, Value string }

// Attributes lists the fields of o that are not at their zero values, subgraphs aside.
func Attributes(o ir.Op) (list []Attribute) {
	eachField(reflect.ValueOf(o), "", func(name string, field reflect.Value) {
		if !field.IsZero() && (field.Kind() != reflect.Slice || field.Len() > 0) {
			list = append(list, Attribute{name, formatField(field)})
		}
	})
	return list
}

// AttributeNames lists the attributes that o can have.
func AttributeNames(o ir.Op) (names []string) {
	eachField(reflect.ValueOf(o), "", func(name string, _ reflect.Value) { names = append(names, name) })
	return names
}

// New is the inverse of an op's Name, its Attributes and its subgraphs.
func New(name string, attributes []Attribute, subgraphs []*ir.Graph) (ir.Op, error) {
	prototype, ok := prototypes[name]
	if !ok {
		return nil, fmt.Errorf("unknown op %q", name)
	}
	o := reflect.New(reflect.TypeOf(prototype)).Elem()
	o.Set(reflect.ValueOf(prototype))
	if len(attributes) > 0 {
		fields := map[string]reflect.Value{}
		eachField(o, "", func(name string, field reflect.Value) { fields[name] = field })
		for _, a := range attributes {
			field, ok := fields[a.Name]
			if !ok {
				return nil, fmt.Errorf("op %s has no attribute %q", name, a.Name)
			}
			if err := parseField(field, a.Value); err != nil {
				return nil, fmt.Errorf("attribute %s of op %s: %w", a.Name, name, err)
			}
		}
	}
	control, isControl := o.Interface().(ir.Control)
	switch {
	case isControl && len(subgraphs) == len(control.Subgraphs()):
		return control.WithSubgraphs(subgraphs), nil
	case isControl || len(subgraphs) > 0:
		return nil, fmt.Errorf("op %s cannot have %d subgraphs", name, len(subgraphs))
	}
	return o.Interface().(ir.Op), nil
}

func eachField(v reflect.Value, prefix string, visit func(name string, field reflect.Value)) {
	if v.Kind() != reflect.Struct {
		return
	}
	for field, value := range v.Fields() {
		switch {
		case !field.IsExported(), prefix == "" && field.Tag.Get("json") == "-":
		case field.Anonymous:
			eachField(value, prefix, visit)
		case value.Kind() == reflect.Struct:
			eachField(value, prefix+snakeCase(field.Name)+".", visit)
		default:
			visit(prefix+snakeCase(field.Name), value)
		}
	}
}

func snakeCase(name string) string {
	isUpper := func(i int) bool { return i < len(name) && name[i] >= 'A' && name[i] <= 'Z' }
	var out []byte
	for i := range len(name) {
		if i > 0 && isUpper(i) && (!isUpper(i-1) || (i > 1 && i+1 < len(name) && !isUpper(i+1))) {
			out = append(out, '_')
		}
		out = append(out, name[i])
	}
	return strings.ToLower(string(out))
}

var bareWord = regexp.MustCompile(`^\w+$`)

func formatField(field reflect.Value) string {
	switch field.Kind() {
	case reflect.Slice:
		items := make([]string, field.Len())
		for i := range items {
			items[i] = formatField(field.Index(i))
		}
		return "[" + strings.Join(items, ",") + "]"
	case reflect.String:
		if !bareWord.MatchString(field.String()) {
			return strconv.Quote(field.String())
		}
	}
	return fmt.Sprint(field.Interface())
}

func parseField(field reflect.Value, text string) (err error) {
	if d, ok := field.Addr().Interface().(*ir.DType); ok {
		return d.UnmarshalText([]byte(text))
	}
	switch field.Kind() {
	case reflect.Slice:
		items := strings.Split(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), ",")
		items = slices.DeleteFunc(items, func(item string) bool { return item == "" })
		field.Set(reflect.MakeSlice(field.Type(), len(items), len(items)))
		for i := 0; err == nil && i < len(items); i++ {
			err = parseField(field.Index(i), items[i])
		}
	case reflect.String:
		if strings.HasPrefix(text, `"`) {
			text, err = strconv.Unquote(text)
		}
		field.SetString(text)
	default:
		_, err = fmt.Sscan(text, field.Addr().Interface())
	}
	return err
}

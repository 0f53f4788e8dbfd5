package reply

import (
	"encoding/json"
	"strings"
)

// typed returns as JSON an argument that was written without quotes. Only the function's schema
// tells whether 12 is a number or a string; where it is silent, what reads as a value is one.
func typed(written string, parameters any, key string) string {
	s := scanner{rest: written + ","}
	value := s.value()
	if s.expect(","); s.failed || s.rest != "" || value[0] == '"' {
		return jsonString(written)
	}
	declared := map[string]bool{}
	for _, object := range branches(parameters, parameters) {
		properties, _ := object["properties"].(map[string]any)
		property, found := properties[key]
		if !found {
			property = object["additionalProperties"]
		}
		for _, schema := range branches(property, parameters) {
			addTypes(declared, schema)
		}
	}
	var decoded any
	_ = json.Unmarshal([]byte(value), &decoded) // the scanner writes only JSON
	whole := !strings.ContainsAny(value, ".eE")
	if kind := typeOf(decoded); declared["string"] && !declared[kind] && (kind != "number" || !whole || !declared["integer"]) {
		return jsonString(written)
	}
	return value
}

// branches returns a schema with those that it refers to or combines.
func branches(schema, root any) (all []map[string]any) {
	const most = 256 // references may form a cycle
	for pending := []any{schema}; len(pending) > 0 && len(all) < most; pending = pending[1:] {
		object, isObject := pending[0].(map[string]any)
		if !isObject {
			continue
		}
		all = append(all, object)
		for _, keyword := range []string{"anyOf", "oneOf", "allOf"} {
			listed, _ := object[keyword].([]any)
			pending = append(pending, listed[:min(len(listed), most)]...)
		}
		if pointer, refers := object["$ref"].(string); refers {
			target := root
			for _, step := range strings.Split(pointer, "/")[1:] {
				parent, _ := target.(map[string]any)
				target = parent[step]
			}
			pending = append(pending, target)
		}
	}
	return all
}

func addTypes(types map[string]bool, schema map[string]any) {
	names, _ := schema["type"].([]any)
	for _, name := range append([]any{schema["type"]}, names...) {
		if name, isName := name.(string); isName {
			types[name] = true
		}
	}
	listed, _ := schema["enum"].([]any)
	for _, value := range listed {
		types[typeOf(value)] = true
	}
	if value, given := schema["const"]; given {
		types[typeOf(value)] = true
	}
}

func typeOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case float64:
		return "number"
	case bool:
		return "boolean"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	default:
		return "null"
	}
}

package reply

import (
	"encoding/json"
	"slices"
	"strings"
)

// scanCalls reads the calls after marker, if they are in a form other than JSON.
func (r *Reader) scanCalls(s *scanner, marker string) (calls []Call, found bool) {
	if marker == CallsTag && s.take(CallTag) {
		marker = CallTag
	}
	switch {
	case s.quote != "":
		s.expect(GemmaCall)
		name := s.word("{")
		s.expect("{")
		return []Call{{name, s.object(":", "}")}}, true
	case marker == PythonCallsTag:
		return s.pythonCalls()
	case marker != CallTag || s.sees("{") || s.sees("["):
		return nil, false
	case s.take(FunctionTag):
		return []Call{r.xmlCall(s)}, true
	}
	return []Call{r.fencedCall(s)}, true
}

// pythonCalls reads [f(a=1), g()], whose brackets may be left out around one call.
func (s *scanner) pythonCalls() (calls []Call, found bool) {
	call := func() string {
		name := s.word("(<")
		s.expect("(")
		calls = append(calls, Call{name, s.object("=", ")")})
		return ""
	}
	start := s.rest
	switch listed := s.take("["); {
	case s.sees("{"):
		s.rest = start
		return nil, false
	case listed:
		s.list("]", call)
	default:
		call()
	}
	return calls, true
}

// xmlCall reads NAME><parameter=KEY>VALUE</parameter>...</function>.
func (r *Reader) xmlCall(s *scanner) Call {
	name := s.word(">")
	s.expect(">")
	var keys, values []string
	for s.take(ParameterTag) {
		key := s.word(">")
		s.expect(">")
		keys, values = append(keys, key), append(values, s.parameter())
	}
	if s.expect(FunctionEndTag); s.failed {
		return Call{}
	}
	var parameters any
	_ = json.Unmarshal(r.options.Functions[name].Parameters, &parameters) // without a schema, nothing is declared
	for i, key := range keys {
		values[i] = jsonString(key) + ": " + typed(values[i], parameters, key)
	}
	return Call{name, "{" + strings.Join(values, ", ") + "}"}
}

// parameter reads a value, in which nothing is escaped. It ends at the first closing tag that the
// rest of a call follows, and the line breaks next to its tags are not part of it.
func (s *scanner) parameter() string {
	for start := s.rest; ; {
		if s.cut(strings.Index(s.rest, ParameterEndTag), len(ParameterEndTag)); s.failed {
			return ""
		}
		value := start[:len(start)-len(s.rest)-len(ParameterEndTag)]
		if s.sees(ParameterTag) || s.sees(FunctionEndTag) {
			return strings.TrimSuffix(strings.TrimPrefix(value, "\n"), "\n")
		}
	}
}

// fencedCall reads a function's name, and its arguments in JSON, which a Markdown fence may enclose.
func (r *Reader) fencedCall(s *scanner) (call Call) {
	for name := range r.options.Functions {
		if s.sees(name) && len(name) > len(call.Name) {
			call.Name = name
		}
	}
	s.failed = call.Name == "" || !s.take(call.Name)
	fenced := s.take(Fence)
	if fenced {
		s.take("json")
	}
	s.expect("{")
	if call.Arguments = s.object(":", "}"); fenced {
		s.expect(Fence)
	}
	return call
}

// Write spells calls as a model with those habits does, for a chat template that shows none.
func Write(calls []Call, habits []string) string {
	each := make([]string, len(calls))
	for i, call := range calls {
		each[i] = `{"name": ` + jsonString(call.Name) + `, "arguments": ` + call.Arguments + "}"
	}
	switch {
	case slices.Contains(habits, PythonCallsTag):
		for i, call := range calls {
			each[i] = call.Name + "(" + keywordArguments(call.Arguments) + ")"
		}
		return PythonCallsTag + "[" + strings.Join(each, ", ") + "]" + CallEnds[PythonCallsTag]
	case slices.Contains(habits, GraniteTag):
		return GraniteTag + "[" + strings.Join(each, ", ") + "]"
	}
	return CallTag + strings.Join(each, CallEndTag+CallTag) + CallEndTag
}

func keywordArguments(object string) string {
	decoder := json.NewDecoder(strings.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return object
	}
	var all []string
	for decoder.More() {
		var value json.RawMessage
		token, _ := decoder.Token()
		key, isKey := token.(string)
		if !isKey || decoder.Decode(&value) != nil {
			return object
		}
		for python, keyword := range keywords {
			if string(value) == keyword {
				value = []byte(python)
			}
		}
		all = append(all, key+"="+string(value))
	}
	return strings.Join(all, ", ")
}

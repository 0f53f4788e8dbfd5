package reply

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// A Call names a function, and has its arguments as a JSON object.
type Call struct{ Name, Arguments string }

// mayBeCall reports whether text, which follows no marker, begins as a call in JSON does.
func (r *Reader) mayBeCall(text string) bool {
	const longestHead = 1024
	if len(r.options.Functions) == 0 || (text[0] != '{' && text[0] != '[') {
		return false
	}
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	text = strings.TrimPrefix(squeeze(text[:min(len(text), longestHead)]), "[")
	agrees := func(head string) bool { return strings.HasPrefix(text, head) || strings.HasPrefix(head, text) }
	for name := range r.options.Functions {
		if agrees(`{"name":` + squeeze(strconv.Quote(name))) {
			return true
		}
	}
	return agrees(`{"type":"function"`) || agrees(`{"arguments":`) || agrees(`{"parameters":`)
}

// readCall reads the calls that follow marker at the start of what is held, and reports whether
// it has got past them. Whatever turns out to be no call of a known function is text.
func (r *Reader) readCall(marker string, end ending) bool {
	s := &scanner{rest: r.held[len(marker):], quote: Quotes[marker]}
	calls, found := r.scanCalls(s, marker)
	if !found {
		calls = r.jsonCalls(s, marker)
	}
	length := len(r.held) - len(s.rest)
	switch {
	case s.short && end != ended:
		r.waiting = len(r.held) > 256 // a short text may soon prove to be no call
		return false
	case s.failed:
		r.pass(max(len(marker), 1))
	case !r.callable(calls):
		r.pass(length)
	default:
		if r.options.Single {
			calls = calls[:1]
		}
		r.out.Calls, r.calls = append(r.out.Calls, calls...), r.calls+len(calls)
		r.held, r.gap, r.marked, r.called = r.held[length:], "", true, true
	}
	return true
}

// jsonCalls reads the calls after marker in JSON, or in Mistral's form.
func (r *Reader) jsonCalls(s *scanner, marker string) []Call {
	s.skipSpace()
	name, named := "", marker == CallsMark && !s.sees("[") && !s.sees("{")
	if named {
		name, s.rest = cutName(s.rest)
	}
	if s.failed = !s.sees("{") && !s.sees("["); s.failed {
		return nil
	}
	var written json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(s.rest))
	if err := decoder.Decode(&written); err != nil {
		s.failed, s.short = true, errors.Is(err, io.ErrUnexpectedEOF)
		return nil
	}
	if s.rest = s.rest[decoder.InputOffset():]; named {
		return []Call{{name, string(written)}}
	}
	return r.parseCalls(written, marker == "")
}

// cutName divides Mistral's NAME[CALL_ID]ID[ARGS]{...} into the name and the arguments.
func cutName(text string) (name, arguments string) {
	at := strings.IndexAny(text, "{<\n")
	if at < 0 {
		return "", ""
	}
	name = strings.TrimSuffix(strings.TrimSpace(text[:at]), Arguments)
	name, _, _ = strings.Cut(name, CallID)
	return strings.TrimSpace(name), strings.TrimLeftFunc(text[at:], unicode.IsSpace)
}

// parseCalls reads one call or an array of them. Without a marker, an object that has other
// members than a call's is only data.
func (r *Reader) parseCalls(written json.RawMessage, unmarked bool) (calls []Call) {
	if written[0] != '[' {
		written = json.RawMessage("[" + string(written) + "]")
	}
	var objects []map[string]json.RawMessage
	if json.Unmarshal(written, &objects) != nil {
		return nil
	}
	for _, members := range objects {
		arguments, given := members["arguments"]
		if !given {
			arguments, given = members["parameters"]
		}
		call := Call{Arguments: argumentsText(arguments)}
		err := json.Unmarshal(members["name"], &call.Name)
		for _, known := range []string{"name", "arguments", "parameters", "type", "id"} {
			delete(members, known)
		}
		if err != nil || (unmarked && (len(members) > 0 || (r.options.Value && !given))) {
			return nil
		}
		calls = append(calls, call)
	}
	return calls
}

// argumentsText takes arguments as an object, as a string that holds one, or left out.
func argumentsText(written json.RawMessage) string {
	text := "{}"
	if len(written) > 0 && json.Unmarshal(written, &text) != nil {
		return string(written)
	}
	return strings.TrimSpace(text)
}

func (r *Reader) callable(calls []Call) bool {
	for _, call := range calls {
		function, known := r.options.Functions[call.Name]
		if !known || !strings.HasPrefix(call.Arguments, "{") || !json.Valid([]byte(call.Arguments)) {
			return false
		}
		if function.Accepts != nil && !function.Accepts(call.Arguments) {
			return false
		}
	}
	return len(calls) > 0
}

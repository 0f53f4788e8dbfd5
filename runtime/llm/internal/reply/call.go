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
	body := strings.TrimLeftFunc(r.held[len(marker):], unicode.IsSpace)
	name, named := "", marker == CallsMark && body != "" && body[0] != '[' && body[0] != '{'
	if named {
		name, body = cutName(body)
	}
	if body != "" && body[0] != '{' && body[0] != '[' {
		r.pass(len(marker))
		return true
	}
	var written json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(body))
	err := decoder.Decode(&written)
	if unfinished := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); unfinished && end != ended {
		r.waiting = marker != "" || len(r.held) > 256 // a short text may soon prove to be no call
		return false
	}
	if err != nil {
		r.pass(max(len(marker), 1))
		return true
	}
	length := len(r.held) - len(body) + int(decoder.InputOffset())
	calls := []Call{{name, string(written)}}
	if !named {
		calls = r.parseCalls(written, marker == "")
	}
	if !r.callable(calls) {
		r.pass(length)
		return true
	}
	r.calls, r.held, r.gap, r.marked, r.called = append(r.calls, calls...), r.held[length:], "", true, true
	return true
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
		accepts, known := r.options.Functions[call.Name]
		if !known || !strings.HasPrefix(call.Arguments, "{") || !json.Valid([]byte(call.Arguments)) {
			return false
		}
		if accepts != nil && !accepts(call.Arguments) {
			return false
		}
	}
	return len(calls) > 0
}

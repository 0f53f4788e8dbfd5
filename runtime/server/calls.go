package server

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"slices"
	"strings"
)

const callOpening, callClosing = "<tool_call>", "</tool_call>"

type toolCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// A callReader separates tool calls from an answer's text. It knows calls between <tool_call> tags
// (Hermes, Qwen, SmolLM), and an answer that is nothing but calls in JSON (Llama 3, Mistral).
type callReader struct {
	tools   []string
	held    strings.Builder
	spoken  bool // text has been passed on, so the answer is not just JSON
	holding bool // a call may have begun, so all waits for the end
}

// read returns the text that is certainly no part of a call.
func (c *callReader) read(text string) string {
	if len(c.tools) == 0 {
		return text
	}
	if c.held.WriteString(text); c.holding {
		return ""
	}
	text = c.held.String()
	if start := strings.TrimSpace(text); !c.spoken && (start == "" || start[0] == '{' || start[0] == '[') {
		c.holding = start != ""
		return ""
	}
	end := strings.Index(text, callOpening)
	if c.holding = end >= 0; !c.holding {
		if end = strings.LastIndex(text, "<"); end < 0 || !strings.HasPrefix(callOpening, text[end:]) {
			end = len(text)
		}
	}
	c.spoken = c.spoken || end > 0
	c.held.Reset()
	c.held.WriteString(text[end:])
	return text[:end]
}

// finish returns the calls in what was held back. If any is malformed, or names no tool, all of it
// is text after all.
func (c *callReader) finish() (text string, calls []toolCall) {
	held := c.held.String()
	for rest := held; ; {
		rest = skipPunctuation(rest)
		if !strings.HasPrefix(rest, "{") && !strings.HasPrefix(rest, "[") {
			if len(calls) == 0 {
				return held, nil
			}
			return rest, calls
		}
		found, length := c.parse(strings.NewReader(rest))
		if len(found) == 0 {
			return held, nil
		}
		calls, rest = append(calls, found...), rest[length:]
	}
}

func skipPunctuation(text string) string {
	for {
		shorter := strings.TrimPrefix(strings.TrimPrefix(strings.TrimLeft(text, " \t\r\n;,"), callOpening), callClosing)
		if shorter == text {
			return text
		}
		text = shorter
	}
}

// parse reads one call or an array of them, and returns how many bytes that took.
func (c *callReader) parse(r io.Reader) (calls []toolCall, length int64) {
	var written oneOrMany[struct {
		Name                  string
		Arguments, Parameters json.RawMessage
	}]
	decoder := json.NewDecoder(r)
	if decoder.Decode(&written) != nil {
		return nil, 0
	}
	for _, w := range written {
		call := toolCall{ID: rand.Text()[:9], Type: "function"} // Mistral's templates demand nine letters or digits
		call.Function.Name, call.Function.Arguments = w.Name, argumentsText(slices.Concat(w.Arguments, w.Parameters))
		if !slices.Contains(c.tools, w.Name) || !isObject([]byte(call.Function.Arguments)) {
			return nil, 0
		}
		calls = append(calls, call)
	}
	return calls, decoder.InputOffset()
}

// argumentsText takes arguments as an object, as a string that holds one, or left out.
func argumentsText(written json.RawMessage) string {
	text := "{}"
	if len(written) > 0 && json.Unmarshal(written, &text) != nil {
		return string(written)
	}
	return text
}

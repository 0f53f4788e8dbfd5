package llm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/seam/seam/runtime/llm/internal/reply"
	"github.com/seam/seam/runtime/llm/internal/schema"
)

// Calls says which tool calls an answer may make. Prompt.Tools is what tells the model of them.
type Calls struct {
	Functions []Function
	// Required makes the answer nothing but calls, after any reasoning.
	Required bool
	// Single ends the answer at its first call.
	Single bool
}

// A Function is a tool that an answer may call.
type Function struct {
	Name string
	// Parameters, if set, is a JSON schema to which the arguments of every call are held.
	Parameters json.RawMessage
}

const maxFunctions = 128

// functionName leaves out what would end a name in one of the forms of a call.
var functionName = regexp.MustCompile(`^[^\pC\pZ"\\{<\[\]]+( [^\pC\pZ"\\{<\[\]]+)*$`)

func (c *Calls) validate() error {
	const maxNameBytes = 128
	if len(c.Functions) > maxFunctions {
		return fmt.Errorf("there are %d functions; the limit is %d", len(c.Functions), maxFunctions)
	}
	if c.Required && len(c.Functions) == 0 {
		return errors.New("a call is required, but there is no function to call")
	}
	for i, f := range c.Functions {
		if len(f.Name) > maxNameBytes || !functionName.MatchString(f.Name) {
			return fmt.Errorf("%.*q cannot name a function; use up to 64 letters, digits, dashes and underscores", maxNameBytes, f.Name)
		}
		if slices.ContainsFunc(c.Functions[:i], func(other Function) bool { return other.Name == f.Name }) {
			return fmt.Errorf("two functions are named %q; give each a name of its own", f.Name)
		}
	}
	return nil
}

// splits reports whether the answer is taken apart into reasoning, text and calls.
func (r *Request) splits() bool { return r.SplitReasoning || len(r.Calls.Functions) > 0 }

// fixed reports whether the answer, but for its reasoning, has no free text.
func (r *Request) fixed() bool { return len(r.Schema) > 0 || r.Calls.Required }

// held reports whether a grammar has a say in the answer.
func (r *Request) held() bool {
	return r.fixed() || slices.ContainsFunc(r.Calls.Functions, func(f Function) bool { return len(f.Parameters) > 0 })
}

// form describes the answer that r asks for, after that prompt.
func (r *Request) form(prompt []int32, v *vocabulary) schema.Answer {
	form := schema.Answer{Required: r.Calls.Required}
	if !form.Required {
		form.Schema = r.Schema
	}
	for _, f := range r.Calls.Functions {
		form.Functions = append(form.Functions, schema.Function{Name: f.Name, Parameters: f.Parameters})
	}
	if !r.splits() {
		return form
	}
	// Some templates open the reasoning themselves, and some switch it off by closing it.
	tail := v.tail(prompt)
	form.Habits = slices.DeleteFunc(slices.Clone(v.habits), func(marker string) bool {
		return reply.Thoughts[marker] != "" && strings.HasSuffix(tail, reply.Thoughts[marker])
	})
	for opening, closing := range reply.Thoughts {
		if strings.HasSuffix(tail, opening) {
			form.Thinking = closing
		}
	}
	if form.Thinking == "" && r.Continue {
		form.Thinking = reply.OpenThought(r.Messages[len(r.Messages)-1].Content)
	}
	return form
}

// tail returns the end of a prompt with its control tokens spelt, and without trailing space.
func (v *vocabulary) tail(prompt []int32) string {
	const tokens = 16
	var text strings.Builder
	for _, id := range prompt[max(0, len(prompt)-tokens):] {
		text.WriteString(cmp.Or(v.pieces[id], v.Piece(id)))
	}
	return strings.TrimRightFunc(text.String(), unicode.IsSpace)
}

func (r *Request) newReader(form schema.Answer, tail string, accepts map[string]func(string) bool) *reply.Reader {
	o := reply.Options{
		Functions: map[string]reply.Function{}, Habits: form.Habits, Single: r.Calls.Single, Value: r.fixed(), Thinking: form.Thinking,
		Continued: r.Continue && r.Messages[len(r.Messages)-1].Content != "",
	}
	for _, closing := range reply.Thoughts {
		o.Thought = o.Thought || strings.HasSuffix(tail, closing)
	}
	shown := r.toolSchemas()
	for _, f := range r.Calls.Functions {
		parameters := shown[f.Name]
		if len(f.Parameters) > 0 {
			parameters = f.Parameters
		}
		// A call in a spelling that the grammar did not foresee is tested afterwards.
		o.Functions[f.Name] = reply.Function{Parameters: parameters, Accepts: accepts[f.Name]}
	}
	return reply.NewReader(o)
}

// toolSchemas returns the schema of each tool's parameters, by its name.
func (p *Prompt) toolSchemas() map[string]json.RawMessage {
	schemas := map[string]json.RawMessage{}
	for _, raw := range p.Tools {
		var tool struct{ Function Function }
		if json.Unmarshal(raw, &tool) == nil {
			schemas[tool.Function.Name] = tool.Function.Parameters
		}
	}
	return schemas
}

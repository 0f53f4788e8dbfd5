package template

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/runtime/llm/template/internal/jinja"
)

// Names lists the built-in templates. They have the names that llama.cpp gives them, and a GGUF
// file may hold such a name in place of a template.
func Names() []string { return slices.Sorted(maps.Keys(formats)) }

// Supply returns a copy of data with another chat template: Jinja source, or one of Names.
// For an empty source it returns data itself.
func Supply(data *model.Tokenizer, source string) (*model.Tokenizer, error) {
	if source == "" {
		return data, nil
	}
	if data == nil {
		return nil, option.Errorf("‹chat-template› cannot apply: the model has no tokenizer")
	}
	if _, err := parse(source); err != nil {
		return nil, fmt.Errorf("the supplied chat template: %w", err)
	}
	supplied := *data
	supplied.ChatTemplate, supplied.ToolTemplate = source, ""
	return &supplied, nil
}

// parse takes Jinja source or a name. Other text would be the whole prompt of every conversation.
func parse(source string) (*jinja.Template, error) {
	if f, ok := formats[strings.TrimSpace(source)]; ok {
		return jinja.Parse(f.source())
	}
	parsed, err := jinja.Parse(source)
	if err == nil && !strings.Contains(source, "{{") && !strings.Contains(source, "{%") {
		return nil, option.Errorf("%.40q is neither Jinja nor a name that Seam knows: ‹chat-template› takes a file, or one of %s",
			source, strings.Join(Names(), ", "))
	}
	return parsed, err
}

// A format is a built-in template, in pieces of Jinja.
//
// A turn sees its message's role and text, and opens, which says that no user or system message
// comes just before it. held.text is for a system message that a later turn shows.
type format struct {
	start                         string
	system, user, assistant, tool string
	turn                          string // for a role that has none of its own; without it, that is refused
	prompt                        string // opens the assistant's turn
	trims                         bool   // text loses the white space around it
}

func (f format) source() string {
	// A block would swallow the white space beside it.
	exactly := func(piece string) string { return "{{ '' }}" + piece + "{{ '' }}" }
	turn := cmp.Or(f.turn, "{{ raise_exception('it has no turn for the role ' ~ role) }}")
	text := "message.content"
	if f.trims {
		text += " | trim"
	}
	return exactly(f.start) + "{% set held = namespace(text='') %}{% for message in messages %}" +
		"{% set role = message.role %}{% set text = " + text + " %}" +
		"{% set opens = loop.first or messages[loop.index0 - 1].role not in ['system', 'user'] %}" +
		"{% if role == 'system' %}" + exactly(cmp.Or(f.system, turn)) +
		"{% elif role == 'user' %}" + exactly(cmp.Or(f.user, turn)) +
		"{% elif role == 'assistant' %}" + exactly(cmp.Or(f.assistant, turn)) +
		"{% elif role == 'tool' %}" + exactly(cmp.Or(f.tool, turn)) +
		"{% else %}" + exactly(turn) + "{% endif %}{% endfor %}" +
		"{% if add_generation_prompt %}" + exactly(f.prompt) + "{% endif %}"
}

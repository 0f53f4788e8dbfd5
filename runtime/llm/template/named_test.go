package template_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/template"
)

func TestANamedTemplateRendersAsInLlamaCpp(t *testing.T) {
	text := testkit.ReadFile(t, "testdata/named.json")
	var expected map[string][]string
	require.NoError(t, json.Unmarshal(text, &expected))
	require.Greater(t, len(expected), 50)

	turns := []template.Message{
		{Role: "user", Content: " U1 "}, {Role: "assistant", Content: " A1\n"}, {Role: "user", Content: "U2"}, {Role: "user", Content: "U3"},
	}
	chats := []template.Chat{
		{Messages: turns[:1], AddGenerationPrompt: true},
		{Messages: slices.Concat([]template.Message{{Role: "system", Content: " S\n"}}, turns), AddGenerationPrompt: true},
		{Messages: turns[:2]},
	}
	for name, wants := range expected {
		for i, want := range wants {
			got, err := render(t, name, chats[i])
			if name == "yandex" && i == 1 { // llama.cpp drops the message
				assert.ErrorContains(t, err, "no turn for the role system")
			} else if assert.NoError(t, err, name) {
				assert.Equal(t, want, got, name)
			}
		}
	}
}

func TestTextThatIsNoTemplateIsRefused(t *testing.T) {
	_, err := parse(t, "mistral-v99")
	assert.ErrorContains(t, err, `"mistral-v99" is neither Jinja nor a name that Seam knows: ‹chat-template›`)
}

func TestASuppliedTemplateReplacesBothOfTheModels(t *testing.T) {
	own := &model.Tokenizer{ChatTemplate: "{{ 1 }}", ToolTemplate: "{{ 2 }}"}
	supplied, err := template.Supply(own, "chatml")
	require.NoError(t, err)
	assert.Equal(t, &model.Tokenizer{ChatTemplate: "chatml"}, supplied)
	assert.Equal(t, "{{ 1 }}", own.ChatTemplate)
	_, err = template.Supply(own, "{% if %}")
	assert.ErrorContains(t, err, "line 1")
}

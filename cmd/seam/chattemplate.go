package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/template"
)

const chatTemplateFlag = "chat-template"

func addChatTemplateFlag(set *pflag.FlagSet, value *string) {
	set.StringVar(value, chatTemplateFlag, "", "use this chat `template` in place of the model's: a Jinja file, or a name such as chatml")
}

func completeChatTemplates(cmd *cobra.Command) {
	_ = cmd.RegisterFlagCompletionFunc(chatTemplateFlag, cobra.FixedCompletions(template.Names(), cobra.ShellCompDirectiveDefault))
}

// readChatTemplate returns the name or the Jinja source that the flag's value is, or that its file holds.
func readChatTemplate(value string) (string, error) {
	if value == "" || slices.Contains(template.Names(), value) || strings.Contains(value, "{{") || strings.Contains(value, "{%") {
		return value, nil
	}
	if _, err := os.Stat(value); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("--chat-template %s is neither a file nor one of %s", value, strings.Join(template.Names(), ", "))
	}
	text, err := usertext.ReadFile(value)
	if err != nil {
		return "", fmt.Errorf("--chat-template: %w", err)
	}
	source := strings.ReplaceAll(string(text), "\r\n", "\n")
	if json.Valid(text) { // a tokenizer_config.json or a chat_template.json
		var settings struct {
			Source string `json:"chat_template"`
		}
		_ = json.Unmarshal(text, &settings) // any other JSON holds no template
		source = settings.Source
	}
	if source == "" {
		return "", fmt.Errorf("--chat-template %s holds no template: give a Jinja file, or JSON whose chat_template is one", value)
	}
	return source, nil
}

// supplyChatTemplate applies the flag to a model that is already compiled.
func (f *compileFlags) supplyChatTemplate(m *model.Model) error {
	source, err := readChatTemplate(f.chatTemplate)
	if err == nil {
		m.Tokenizer, err = template.Supply(m.Tokenizer, source)
	}
	return err
}

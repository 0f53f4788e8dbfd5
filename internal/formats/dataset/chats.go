package dataset

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"time"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/runtime/llm/template"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

//go:embed builtin/chats.json
var builtinChats []byte

// AddChats adds a few short conversations in the model's own chat format, if it has one that
// takes them. Its markers cause activations that running text never does.
func (s *Set) AddChats(m *model.Model) error {
	t, err := tokenizer.New(m.Tokenizer)
	if err != nil {
		return err
	}
	var chats [][]string
	if err := json.Unmarshal(builtinChats, &chats); err != nil {
		return err
	}
	format, unusable := template.New(t)
	for i := 0; i < len(chats) && unusable == nil; i++ {
		var chat template.Chat
		for turn, text := range chats[i] {
			chat.Messages = append(chat.Messages, template.Message{Role: []string{"user", "assistant"}[turn%2], Content: text})
		}
		chat.Now = chatDate
		if tokens, refused := format.Encode(chat); refused == nil && len(tokens) > 1 {
			s.add(quantize.Sample{Name: fmt.Sprintf("built-in conversation %d", i+1), Tokens: tokens[:min(len(tokens), m.Language.Context)]})
		}
	}
	return nil
}

// chatDate is for templates that print the date, so that the same input gives the same artifact.
var chatDate = time.Date(2025, time.March, 14, 12, 0, 0, 0, time.UTC)

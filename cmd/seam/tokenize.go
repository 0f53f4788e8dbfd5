package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/frontend"
	"github.com/seam/seam/frontend/transformer"
	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm/template"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

func init() { register(tokenizeCommand) }

type tokenizeFlags struct {
	prompt, promptFile, system, preTokenizer, chatTemplate string
	raw, noSpecial                                         bool
}

func tokenizeCommand() *cobra.Command {
	f := &tokenizeFlags{}
	cmd := &cobra.Command{
		Use:   "tokenize FILE",
		Short: "Show the token ids that a prompt becomes",
		Example: `  seam tokenize model.gguf --prompt "What is the capital of France?"
  seam tokenize hf:HuggingFaceTB/SmolLM2-135M-Instruct --prompt-file story.txt --raw --json`,
		Args: oneArgument("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	cmd.Flags().StringVar(&f.prompt, "prompt", "", "the `text` to tokenize")
	cmd.Flags().StringVar(&f.promptFile, "prompt-file", "", "take the text from this `file` as it is; - is standard input")
	cmd.Flags().StringVar(&f.system, "system", "", "the system prompt's `text`")
	cmd.Flags().BoolVar(&f.raw, "raw", false, "skip the chat template")
	cmd.Flags().BoolVar(&f.noSpecial, "no-special", false, "as --raw, but add no BOS or EOS, and read markers as plain text")
	cmd.Flags().StringVar(&f.preTokenizer, "pre-tokenizer", "", "use this pre-tokenizer's `name` in place of a GGUF file's")
	addChatTemplateFlag(cmd.Flags(), &f.chatTemplate)
	completeChatTemplates(cmd)
	return cmd
}

func (f *tokenizeFlags) run(cmd *cobra.Command, file string) error {
	text, err := f.readText(cmd)
	if err != nil {
		return err
	}
	data, notes, err := f.importTokenizer(cmd.Context(), file)
	if err != nil {
		return err
	}
	sayWarnings(cmd, &model.Model{Notes: notes})
	t, err := tokenizer.New(data)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	ids, err := f.encode(cmd, t, text)
	if err != nil {
		return err
	}
	clearProgress()
	out := bufio.NewWriter(cmd.OutOrStdout())
	if wantsJSON(cmd) {
		writeTokensAsJSON(out, ids)
	} else {
		listTokens(out, t, ids)
		defer say(cmd, "%d tokens", len(ids))
	}
	return out.Flush()
}

// importTokenizer reads only the tokenizer of an artifact or a model, with the warnings about it. The
// architecture need not be one that Seam knows, and a GGUF file needs only its vocabulary.
func (f *tokenizeFlags) importTokenizer(ctx context.Context, source string) (t *model.Tokenizer, notes []model.Note, err error) {
	chatTemplate, err := readChatTemplate(f.chatTemplate)
	if err != nil {
		return nil, nil, err
	}
	path, err := frontend.Options{Progress: display.Report}.LocateTokenizer(ctx, source)
	switch {
	case err != nil:
	case f.preTokenizer != "" && !transformer.Recognizes(path):
		err = fmt.Errorf("--pre-tokenizer is for GGUF files, and %s is none", path)
	case artifacts.Is(path):
		var m *model.Model
		if m, err = artifacts.Open(path); err == nil {
			t, notes, err = m.Tokenizer, m.Notes, m.Close()
		}
	default:
		t, notes, err = frontend.Tokenizer(path, f.preTokenizer)
	}
	if t == nil && err == nil {
		err = fmt.Errorf("%s has no tokenizer: it takes a GGUF file with a vocabulary, or a tokenizer.json in or beside the model", source)
	}
	if err == nil {
		t, err = template.Supply(t, chatTemplate)
	}
	return t, notes, err
}

// writeTokensAsJSON streams, since encoding/json would hold the document several times over.
func writeTokensAsJSON(out *bufio.Writer, ids []int32) {
	_, _ = out.WriteString("{\n  \"tokens\": [")
	before, end := "\n    ", "]\n}\n"
	for _, id := range ids {
		_, _ = out.Write(strconv.AppendInt(append(out.AvailableBuffer(), before...), int64(id), 10))
		before, end = ",\n    ", "\n  ]\n}\n"
	}
	_, _ = out.WriteString(end)
}

func listTokens(out *bufio.Writer, t *tokenizer.Tokenizer, ids []int32) {
	lines := make([]string, t.Size())
	for _, id := range ids {
		if lines[id] == "" {
			lines[id] = fmt.Sprintf("%7d  %q\n", id, t.Piece(id))
		}
		_, _ = out.WriteString(lines[id])
	}
}

func (f *tokenizeFlags) readText(cmd *cobra.Command) (string, error) {
	switch {
	case cmd.Flags().Changed("prompt") == (f.promptFile != ""):
		return "", errors.New("give the text with either --prompt or --prompt-file")
	case f.system != "" && (f.raw || f.noSpecial):
		return "", errors.New("--system needs the chat template, which --raw and --no-special skip")
	case f.chatTemplate != "" && (f.raw || f.noSpecial):
		return "", errors.New("--raw and --no-special skip the chat template: leave them out, or --chat-template")
	case f.promptFile == "":
		return f.prompt, nil
	}
	return readPromptFile(cmd, f.promptFile)
}

// readPromptFile returns a file's text as it is, or for "-" that of standard input.
func readPromptFile(cmd *cobra.Command, path string) (string, error) {
	if path == "-" {
		text, err := usertext.ReadAll(cmd.InOrStdin(), "standard input")
		return string(text), err
	}
	text, err := usertext.ReadFile(path)
	return string(text), err
}

func (f *tokenizeFlags) encode(cmd *cobra.Command, t *tokenizer.Tokenizer, text string) ([]int32, error) {
	if !f.raw && !f.noSpecial {
		chat := template.Chat{Messages: []template.Message{{Role: "user", Content: text}}, AddGenerationPrompt: true}
		if f.system != "" {
			chat.Messages = slices.Insert(chat.Messages, 0, template.Message{Role: "system", Content: f.system})
		}
		switch parsed, err := template.New(t); {
		case err == nil:
			return parsed.Encode(chat)
		case !errors.Is(err, template.ErrNoTemplate) || f.system != "":
			return nil, fmt.Errorf("%w; --raw does without it", err)
		}
		say(cmd, "note: the model has no chat template, so the text is taken as with --raw")
	}
	return t.Encode(text, tokenizer.Options{AddSpecial: !f.noSpecial, ParseSpecial: !f.noSpecial})
}

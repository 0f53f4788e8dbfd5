package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/atomicfile"
	"github.com/seam/seam/internal/usertext"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm"
)

// textFlags are the flags of every command that generates text.
type textFlags struct {
	options   llm.Options
	draft     string
	cacheFile string
}

func addTextFlags(cmd *cobra.Command) *textFlags {
	f := &textFlags{}
	cmd.Flags().StringVar(&f.draft, "draft", "", "speculate: `lookup` copies from the prompt; or name a smaller model's file")
	cmd.Flags().StringVar(&f.cacheFile, "cache-file", "", "restore the KV cache's prefixes from this `file`, and save them there at the end")
	return f
}

// with loads FILE as a text model, with its draft model and saved cache, and calls use.
func (f *textFlags) with(cmd *cobra.Command, file string, compile *compileFlags, engine *engineFlags, use func(*llm.Model) error) (err error) {
	if err := engine.check(); err != nil {
		return err
	}
	loader, o := &textLoader{cmd: cmd, engine: engine}, f.options
	defer loader.close()
	if o.Drafter, err = f.drafter(loader); err != nil {
		return fmt.Errorf("--draft takes `lookup` or a model: %w", err)
	}
	source, err := compile.load(cmd, file)
	if err != nil {
		return err
	}
	m, err := loader.start(source, engine, o)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return f.withCache(m, use)
}

func (f *textFlags) drafter(loader *textLoader) (llm.Drafter, error) {
	switch f.draft {
	case "":
		return nil, nil
	case "lookup":
		return llm.PromptLookup{}, nil
	}
	small, err := loader.second(f.draft)
	if err != nil {
		return nil, err
	}
	return llm.NewDraftModel(small)
}

func (f *textFlags) withCache(m *llm.Model, use func(*llm.Model) error) error {
	if f.cacheFile == "" {
		return use(m)
	}
	saved, err := os.Open(f.cacheFile)
	if err == nil {
		err = errors.Join(m.LoadCache(saved), saved.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--cache-file %s: %w; delete it, or name another file", f.cacheFile, err)
	}
	if err := use(m); err != nil {
		return err
	}
	return atomicfile.Write(f.cacheFile, m.SaveCache)
}

// A textLoader starts text models, and closes them in the reverse order.
type textLoader struct {
	cmd    *cobra.Command
	engine *engineFlags
	opened []io.Closer
}

// start takes over source.
func (l *textLoader) start(source *model.Model, engine *engineFlags, o llm.Options) (*llm.Model, error) {
	defer clearProgress()
	l.opened = append(l.opened, source)
	e, err := engine.start(l.cmd, source)
	if err != nil {
		return nil, err
	}
	l.opened = append(l.opened, e)
	m, err := llm.New(source, e, o)
	if err == nil {
		l.opened = append(l.opened, m)
	}
	return m, err
}

// second starts a model beside FILE. The compile flags are not for it, so it runs on the native
// engine, and a MODEL is compiled for the CPU.
func (l *textLoader) second(file string) (_ *llm.Model, err error) {
	var source *model.Model
	if artifacts.Is(file) {
		source, err = artifacts.Open(file)
	} else {
		source, err = seam.Compile(l.cmd.Context(), file, seam.Options{Progress: display.Report})
	}
	if err != nil {
		return nil, err
	}
	return l.start(source, &engineFlags{name: "native", options: l.engine.options}, llm.Options{})
}

func (l *textLoader) close() {
	for _, c := range slices.Backward(l.opened) {
		_ = c.Close()
	}
}

// describeText names a text model for a greeting.
func describeText(m *llm.Model) string {
	if m.Context() == 0 {
		return fmt.Sprintf("%s (%s engine, embeddings only)", usertext.Line(m.Name()), m.Engine())
	}
	return fmt.Sprintf("%s (%s engine, context %d)", usertext.Line(m.Name()), m.Engine(), m.Context())
}

// answerFlags shape the answers of run and chat.
type answerFlags struct {
	request    llm.Request
	system     string
	schemaFile string
}

func addAnswerFlags(cmd *cobra.Command, temperature float64) *answerFlags {
	f := &answerFlags{}
	set, sampling := cmd.Flags(), &f.request.Sampling
	set.StringVar(&f.system, "system", "", "the system prompt's `text`")
	set.IntVar(&f.request.MaxTokens, "max-tokens", 0, "the most tokens in an answer (default: as many as the context holds)")
	set.Float64Var(&sampling.Temperature, "temperature", temperature, "how freely tokens are drawn; 0 always takes the likeliest")
	set.IntVar(&sampling.TopK, "top-k", 0, "draw among the `K` likeliest tokens")
	set.Float64Var(&sampling.TopP, "top-p", 1, "draw among the likeliest tokens whose probabilities sum to `P`")
	set.Float64Var(&sampling.MinP, "min-p", 0, "skip tokens less than `P` times as likely as the best")
	set.Float64Var(&sampling.RepetitionPenalty, "repeat-penalty", 1, "divide the logits of tokens already seen by this")
	set.Float64Var(&sampling.PresencePenalty, "presence-penalty", 0, "subtract this from the logits of tokens in the answer")
	set.Float64Var(&sampling.FrequencyPenalty, "frequency-penalty", 0, "subtract this for each use of a token in the answer")
	set.Uint64Var(&sampling.Seed, "seed", 0, "fix the random choices (default: a new seed each time)")
	set.StringArrayVar(&f.request.Stop, "stop", nil, "end the answer before this `text`; repeatable")
	set.BoolVar(&f.request.IgnoreEOS, "ignore-eos", false, "go on past the end of the model's turn")
	set.StringVar(&f.schemaFile, "schema", "", "hold the answer to the JSON schema in this `file`")
	return f
}

// settings returns a request without its prompt.
func (f *answerFlags) settings(cmd *cobra.Command) (r llm.Request, err error) {
	r = f.request
	if cmd.Flags().Changed("max-tokens") && r.MaxTokens < 1 {
		return r, errors.New("--max-tokens must be at least 1")
	}
	if !cmd.Flags().Changed("seed") {
		r.Sampling.Seed = uint64(rand.Uint32()) // short enough to type again
	}
	if f.schemaFile != "" {
		if r.Schema, err = usertext.ReadFile(f.schemaFile); err == nil && len(r.Schema) == 0 {
			err = fmt.Errorf("--schema %s is empty; write a JSON schema in it, or {} for any JSON", f.schemaFile)
		}
	}
	return r, err
}

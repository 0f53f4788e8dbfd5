package hf

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/sentence"
)

const sentenceModelFile = "config_sentence_transformers.json"

// transformerFiles are the names that the Transformer module's settings have had.
var transformerFiles = strings.Fields(`sentence_bert_config.json sentence_roberta_config.json sentence_distilbert_config.json
	sentence_camembert_config.json sentence_albert_config.json sentence_xlm-roberta_config.json sentence_xlnet_config.json`)

// idleTransformer has the Transformer module's settings that Seam does not apply, each with the
// value at which it does nothing.
var idleTransformer = map[string]any{
	"transformer_task": "feature-extraction", "module_output_name": "token_embeddings",
	"modality_config": map[string]any{"text": map[string]any{"method": "forward", "method_output_name": "last_hidden_state"}},
	"config_args":     nil, "config_kwargs": nil, "tokenizer_args": nil, "processor_kwargs": nil, "processing_kwargs": nil,
	"tokenizer_name_or_path": nil, "query_expansion": nil,
}

// ReadRecipe reads how sentence-transformers embeds a text with the model in dir. It returns nil
// if dir does not say. isPooled is for a graph that has the modules inside it.
func ReadRecipe(files *checkpoint.Files, dir string, isPooled bool) (*sentence.Recipe, error) {
	f := folder{dir, files}
	var modules []module
	if _, err := readJSON(f, modulesFile, &modules); err != nil || len(modules) == 0 {
		return nil, err
	}
	r, err := f.readSentenceModel()
	if err != nil || isPooled {
		return r, err
	}
	if modules[0].kind() == "Transformer" && path.Clean(modules[0].Path) == "." {
		modules = modules[1:]
	}
	if err := cmp.Or(f.checkModules(modules), f.checkTransformer()); err != nil || len(modules) == 0 {
		return nil, err
	}
	if r.Head.Poolings, err = f.readPoolings(modules[0], r); err != nil {
		return nil, err
	}
	r.Head.Layers, err = f.readLayers(modules[1:])
	return r, err
}

func (f folder) readSentenceModel() (*sentence.Recipe, error) {
	var s struct {
		Prompts    map[string]string `json:"prompts"`
		Default    string            `json:"default_prompt_name"`
		Dimensions int               `json:"truncate_dim"`
	}
	if _, err := readJSON(f, sentenceModelFile, &s); err != nil {
		return nil, err
	}
	prompt, found := s.Prompts[s.Default]
	// These two names always exist.
	if !found && !slices.Contains([]string{"", "query", "document"}, s.Default) {
		return nil, fmt.Errorf("%s: default_prompt_name %q is none of its prompts", f.path(sentenceModelFile), s.Default)
	}
	return &sentence.Recipe{Prompt: prompt, Prompts: s.Prompts, Head: sentence.Head{Dimensions: s.Dimensions}}, nil
}

func (f folder) transformerFile() string {
	return transformerFiles[max(slices.IndexFunc(transformerFiles, f.has), 0)]
}

func (f folder) checkTransformer() error {
	var settings map[string]any
	if err := f.reread(f.transformerFile(), &settings); err != nil {
		return err
	}
	if keys := activeKeys(settings, idleTransformer); keys != nil {
		return fmt.Errorf("%s: its %s is not supported", f.path(f.transformerFile()), strings.Join(keys, " and "))
	}
	return nil
}

// applyTransformerSettings changes the tokenizer as the Transformer module does.
func (f folder) applyTransformerSettings(t *model.Tokenizer) error {
	var s struct {
		MaxLength int  `json:"max_seq_length"`
		Lowercase bool `json:"do_lower_case"`
	}
	if !f.has(modulesFile) {
		return nil
	}
	if _, err := readJSON(f, f.transformerFile(), &s); err != nil {
		return err
	}
	if s.MaxLength > 0 {
		t.MaxLength = s.MaxLength
	}
	if s.Lowercase && !slices.ContainsFunc(t.Normalizers, func(step model.TextStep) bool { return step.Op == model.Lowercase }) {
		t.Normalizers = slices.Insert(t.Normalizers, 0, model.TextStep{Op: model.Lowercase})
	}
	return nil
}

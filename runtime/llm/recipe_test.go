package llm_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/seam/seam"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/runtime/llm"
)

const tinyModels = "../../frontend/transformer/testdata"

// sentenceFolder lays a variant's side files over a tiny model, as make_sentences.py does.
func sentenceFolder(t *testing.T, base, variant string) string {
	dir := t.TempDir()
	for _, layer := range []string{base, "sentences/common", "sentences/" + variant} {
		require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(tinyModels, layer))))
	}
	return dir
}

// openCompiled takes a model through an artifact.
func openCompiled(t *testing.T, source string, o seam.Options) *llm.Model {
	compiled, err := seam.Compile(t.Context(), source, o)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "m.seam")
	require.NoError(t, artifacts.Save(path, compiled, nil))
	require.NoError(t, compiled.Close())
	m, err := llm.Open(path, llm.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

func TestEmbeddingsAreThoseOfSentenceTransformers(t *testing.T) {
	text := testkit.ReadFile(t, filepath.Join(tinyModels, "sentences/expected.json"))
	var expected map[string][][]float64
	require.NoError(t, json.Unmarshal(text, &expected))
	check := func(variant, source string, o seam.Options) {
		m := openCompiled(t, source, o)
		for i, text := range []string{"a B c d e", "d a"} {
			got, err := m.Embed(t.Context(), text)
			require.NoError(t, err)
			assert.InDeltaSlice(t, expected[variant][i], got, 1e-3, "%s from %s", variant, filepath.Base(source))
		}
	}
	padded := seam.Options{Dims: map[string][]int{"batch_size": {2}, "sequence_length": {8}}}
	for _, variant := range []string{"cls", "all-poolings", "layers", "texts"} {
		dir := sentenceFolder(t, "bert", variant)
		for _, o := range []seam.Options{{}, padded} {
			check(variant, dir, o)
			check(variant, filepath.Join(dir, "onnx", "model.onnx"), o)
		}
	}
	check("decoder", sentenceFolder(t, "qwen3", "decoder"), seam.Options{})
}

func TestATextThatTheEncoderCannotHoldIsRefusedNotCut(t *testing.T) {
	m := openCompiled(t, sentenceFolder(t, "bert", "texts"), seam.Options{})
	for words, want := range map[int]string{6: "has 9 tokens but the encoder takes 8", 1 << 20: "has over 16384 tokens"} {
		_, err := m.Embed(t.Context(), strings.Repeat("a ", words))
		assert.ErrorContains(t, err, want)
	}
}

func TestASideFileThatCannotBeAppliedIsRefusedByName(t *testing.T) {
	for want, change := range map[string][3]string{
		"include_prompt":      {"texts", "1_Pooling/config.json", `{"include_prompt": false}`},
		"default_prompt_name": {"texts", "config_sentence_transformers.json", `{"default_prompt_name": "absent"}`},
		"processing_kwargs":   {"cls", "sentence_bert_config.json", `{"processing_kwargs": {"text": {"add_special_tokens": false}}}`},
		"the module my.Own":   {"cls", "modules.json", `[{"type": "my.Own"}]`},
		"activation_function": {"layers", "2_Dense/config.json", `{"activation_function": "torch.nn.Mish"}`},
		"the model's width":   {"layers", "1_Pooling/config.json", `{"pooling_mode": ["cls", "mean"]}`},
	} {
		dir := sentenceFolder(t, "bert", change[0])
		require.NoError(t, os.WriteFile(filepath.Join(dir, change[1]), []byte(change[2]), 0o666))
		_, err := seam.Import(t.Context(), dir, seam.Options{})
		assert.ErrorContains(t, err, want)
		_, err = openCompiled(t, filepath.Join(dir, "onnx", "model.onnx"), seam.Options{}).Embed(t.Context(), "a")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), dir)
	}
}

func TestAChatTemplateCanBeSuppliedToAnArtifact(t *testing.T) {
	m := open(t, artifact(), llm.Options{ChatTemplate: "mistral-v7-tekken"})
	got, err := m.Tokenize(llm.Prompt{Messages: []llm.Message{{Role: "user", Content: "hi"}}})
	require.NoError(t, err)
	assert.Equal(t, "[INST]hi[/INST]", m.Tokenizer().Decode(got))
}

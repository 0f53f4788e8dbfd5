// Package peft reads the settings and the tensors' names of a LoRA adapter that PEFT saved.
package peft

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/seam/seam/internal/formats/usertext"
)

// The files of a folder.
const (
	ConfigFile  = "adapter_config.json"
	WeightsFile = "adapter_model.safetensors"
)

// Config is what an adapter's ConfigFile says.
type Config struct {
	Type           string             `json:"peft_type"`
	Alpha          float64            `json:"lora_alpha"`
	AlphaByPattern map[string]float64 `json:"alpha_pattern"`
	RankStabilized bool               `json:"use_rslora"`
	Init           json.RawMessage    `json:"init_lora_weights"`
}

// adapterVariants are the keys that make an adapter more than a sum of matrices.
var adapterVariants = []string{
	"fan_in_fan_out", "lora_bias", "layer_replication", "target_parameters", "trainable_token_indices",
	"alora_invocation_tokens", "use_qalora", "use_bdlora", "arrow_config",
}

// changesBase matches the initializations that subtract the first adapter from the base model.
var changesBase = regexp.MustCompile(`^"(pissa|olora|corda|loftq|lora_ga)`)

var adapterTensor = regexp.MustCompile(`^(.*)\.(lora_A|lora_B|lora_embedding_A|lora_embedding_B|lora_magnitude_vector)(\.weight)?$`)

var (
	wrappers = regexp.MustCompile(`^((model|language_model|text_model|backbone|bert|roberta|nomic_bert)\.)*`)
	// Buffers, heads for pre-training and the halves for pictures and sound have no part in the result.
	unneeded = regexp.MustCompile(`(^|\.)(vision_tower|vision_model|visual|audio_tower|multi_modal_projector|connector|embed_vision|embed_audio|` +
		`mtp|pooler|cls|rotary_emb)\.|(^|\.)(position_ids|token_type_ids|image_newline)$`)
)

// Unwrap returns one of transformers' names without the modules that only wrap the language model.
func Unwrap(name string) string { return wrappers.ReplaceAllString(name, "") }

// Unneeded reports whether a tensor, by transformers' name, has no part in what is made of a text.
func Unneeded(name string) bool { return unneeded.MatchString(name) }

// Split returns the module that a tensor adapts, and its role, such as lora_A. A tensor that was
// trained whole has no role, and keeps its name in the base model.
func Split(name string) (module, role string) {
	name = strings.TrimPrefix(name, "base_model.model.")
	if parts := adapterTensor.FindStringSubmatch(name); parts != nil {
		return parts[1], parts[2]
	}
	return name, ""
}

// ParseConfig reads a ConfigFile, and refuses the variants that do not just add to a model's weights.
func ParseConfig(text []byte) (*Config, error) {
	c, keys := &Config{Alpha: 8}, map[string]json.RawMessage{}
	if err := cmp.Or(json.Unmarshal(text, c), json.Unmarshal(text, &keys)); err != nil {
		return nil, usertext.ExplainJSON(err)
	}
	if c.Type != "LORA" {
		return nil, fmt.Errorf("peft_type %q is not supported; Seam knows LORA", c.Type)
	}
	const remedy = "merge the adapter with PEFT's merge_and_unload, and compile the result"
	for _, key := range adapterVariants {
		if !slices.Contains([]string{"", "null", "false", "[]", "{}"}, string(keys[key])) {
			return nil, fmt.Errorf("%s is not supported: %s", key, remedy)
		}
	}
	if changesBase.Match(c.Init) {
		return nil, fmt.Errorf("init_lora_weights %s changes the base model too: %s", c.Init, remedy)
	}
	return c, nil
}

// Scale returns the factor on the product of a module's two matrices.
func (c *Config) Scale(module string, rank int) (float64, error) {
	alpha, err := c.alphaOf(module)
	if c.RankStabilized {
		return alpha / math.Sqrt(float64(rank)), err
	}
	return alpha / float64(rank), err
}

// alphaOf returns the alpha of the longest pattern that the module's name ends in.
func (c *Config) alphaOf(module string) (float64, error) {
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }
	for _, pattern := range slices.SortedFunc(maps.Keys(c.AlphaByPattern), longestFirst) {
		matches, err := regexp.MatchString(`^(.*\.)?(`+pattern+`)$`, module)
		if err != nil {
			return 0, fmt.Errorf("alpha_pattern: %w", err)
		}
		if matches {
			return c.AlphaByPattern[pattern], nil
		}
	}
	return c.Alpha, nil
}

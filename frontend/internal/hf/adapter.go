package hf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir/option"
)

const (
	adapterConfigFile  = "adapter_config.json"
	adapterWeightsFile = "adapter_model.safetensors"
)

type adapterConfig struct {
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

// OpenAdapter reads a PEFT LoRA adapter for the given model.
func (types ModelTypes) OpenAdapter(files *checkpoint.Files, dir string, base *checkpoint.Config) (*checkpoint.Adapter, error) {
	f := folder{dir, files}
	config, err := f.readAdapterConfig()
	if err != nil {
		return nil, err
	}
	found, err := f.openSafetensors(adapterWeightsFile)
	if err != nil {
		return nil, err
	}
	a := &checkpoint.Adapter{Updates: map[string]*checkpoint.Update{}, Replacements: map[string]*checkpoint.Tensor{}}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if unneeded.MatchString(name) {
			continue
		}
		t, err := found[name].weight(name)
		if err == nil {
			err = config.add(a, t, types.of(base))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
	}
	return a, nil
}

// of returns the type of a model, which may have come from a GGUF file. The types of one family name their modules alike.
func (types ModelTypes) of(base *checkpoint.Config) ModelType {
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if types[name].Family == base.Family {
			return types[name]
		}
	}
	return ModelType{}
}

func (f folder) readAdapterConfig() (*adapterConfig, error) {
	var text json.RawMessage
	if found, err := readJSON(f, adapterConfigFile, &text); err != nil {
		return nil, err
	} else if !found {
		return nil, option.Errorf("%s has no %s: give ‹lora› a PEFT folder or a GGUF adapter", f.dir, adapterConfigFile)
	}
	c, keys, path := &adapterConfig{Alpha: 8}, map[string]json.RawMessage{}, f.path(adapterConfigFile)
	if err := cmp.Or(json.Unmarshal(text, c), json.Unmarshal(text, &keys)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, explainJSON(err))
	}
	if c.Type != "LORA" {
		return nil, fmt.Errorf("%s: peft_type %q is not supported; Seam knows LORA", path, c.Type)
	}
	const remedy = "merge the adapter with PEFT's merge_and_unload, and compile the result"
	for _, key := range adapterVariants {
		if !slices.Contains([]string{"", "null", "false", "[]", "{}"}, string(keys[key])) {
			return nil, fmt.Errorf("%s: %s is not supported: %s", path, key, remedy)
		}
	}
	if changesBase.Match(c.Init) {
		return nil, fmt.Errorf("%s: init_lora_weights %s changes the base model too: %s", path, c.Init, remedy)
	}
	return c, nil
}

// add files one of the adapter's tensors under the weight that it changes.
func (c *adapterConfig) add(a *checkpoint.Adapter, t *checkpoint.Tensor, kind ModelType) error {
	name := strings.TrimPrefix(t.Name, "base_model.model.")
	parts := adapterTensor.FindStringSubmatch(name)
	if parts == nil {
		key := kind.canonicalName(strings.Replace(name, ".base_layer.", ".", 1))
		a.Replacements[key] = kind.canonicalTensor(key, t)
		return nil
	}
	module, role := parts[1], parts[2]
	u := a.Update(kind.canonicalName(module + ".weight"))
	switch role {
	case "lora_A":
		u.Down = t
	case "lora_B":
		u.Up = t
	case "lora_embedding_A":
		u.Up = t.Transposed()
	case "lora_embedding_B":
		u.Down = t.Transposed()
	default:
		if u.Magnitude = t; strings.Contains(module, "embed") {
			return fmt.Errorf("use_dora on %s is not supported: merge the adapter with PEFT's merge_and_unload", module)
		}
	}
	if u.Up == nil {
		return nil
	}
	alpha, err := c.alphaOf(module)
	if u.Scale = alpha / float64(u.Up.Cols()); c.RankStabilized {
		u.Scale = alpha / math.Sqrt(float64(u.Up.Cols()))
	}
	return err
}

// alphaOf returns the alpha of the longest pattern that the module's name ends in.
func (c *adapterConfig) alphaOf(module string) (float64, error) {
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

package arch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir/op"
)

func init() {
	modules := map[string]string{
		"embed_tokens_per_layer": "per_layer_token_embd", "per_layer_model_projection": "per_layer_model_proj",
		"per_layer_projection_norm": "per_layer_proj_norm", "per_layer_input_gate": "inp_gate", "per_layer_projection": "proj",
		"post_per_layer_input_norm": "post_norm", "layer_scalar": "layer_output_scale",
	}
	maps.Copy(modules, sandwichModules)
	register("gemma4", family{
		build: gemma4,
		gguf:  gguf.Architectures{"gemma4": {Prepare: prepareGemma4, Finish: finishGemma4}},
		hf: hf.ModelTypes{"gemma4_text": {
			Keys: hf.LlamaKeys + "attention_bias sliding_window layer_types final_logit_softcapping bidirectional_for global_head_dim " +
				"num_global_key_value_heads attention_k_eq_v num_kv_shared_layers hidden_size_per_layer_input enable_moe_block",
			Aliases: map[string]string{"hidden_activation": "hidden_act", "use_bidirectional_attention": "bidirectional_for"},
			Defaults: `"num_hidden_layers": 30, "hidden_size": 2304, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
				"hidden_act": "gelu_pytorch_tanh", "max_position_embeddings": 131072, "tie_word_embeddings": true, "sliding_window": 512,
				"global_head_dim": 512, "hidden_size_per_layer_input": 256`,
			Inside: []string{"gemma4"}, RoPEByLayer: true, Modules: modules, Prepare: prepareGemma4Folder, Finish: finishGemma4Folder,
		}},
	})
}

// applyGemma4 gives the layers without a window their heads, and checks the settings.
func applyGemma4(r *checkpoint.Config, own gemma4Settings, slides []bool, full gemma4Heads) error {
	r.Own, r.AttentionScale, r.EmbeddingScale = own, 1, math.Sqrt(float64(r.Width))
	sizes := checkpoint.Layer{HeadDim: cmp.Or(full.HeadDim, r.HeadDim), KVHeads: full.KVHeads}
	for i := range r.Layers {
		if !slides[i] {
			r.Layers[i].HeadDim, r.Layers[i].KVHeads = sizes.HeadDim, sizes.KVHeads
		}
	}
	return cmp.Or(r.Of(sizes).Check(),
		checkpoint.InRange("the number of layers that share keys and values", own.sharing, 0, len(r.Layers)-1),
		checkpoint.InRange("the width of each layer's input", own.inputWidth, 0, checkpoint.MaxWidth))
}

// gemma4Heads is what the layers without a window have of their own. 0 means the model's.
type gemma4Heads struct {
	HeadDim int `json:"head_dim"`
	KVHeads int `json:"num_key_value_heads"`
}

// gemma4Kinds holds a GGUF file's key and value heads, between Prepare and Finish.
type gemma4Kinds []float64

// prepareGemma4 sets the list of key and value heads aside, since it may differ from layer to layer.
func prepareGemma4(s gguf.Settings, c *checkpoint.Checkpoint) {
	if counts := s.Numbers("attention.head_count_kv"); len(counts) > 1 {
		c.Config.Own = gemma4Kinds(counts)
		s.Set("attention.head_count_kv", counts[len(counts)-1])
	}
}

// finishGemma4 starts from the sizes and the RoPE of the layers without a window, which the usual keys state.
func finishGemma4(s gguf.Settings, c *checkpoint.Checkpoint) {
	r := &c.Config
	s.Expect("expert_count", 0)
	full, slides := gemma4Heads{r.HeadDim, r.KVHeads}, s.LayerFlags("attention.sliding_window_pattern", len(r.Layers), 0)
	r.HeadDim, r.Activation, r.LogitSoftcap = s.Required("attention.key_length_swa"), op.GeluTanh, s.Optional("final_logit_softcapping")
	local := &checkpoint.RoPE{Dims: s.Integer("rope.dimension_count_swa", r.HeadDim), Base: s.Number("rope.freq_base_swa", gguf.DefaultRoPEBase), Gain: 1}
	counts, _ := r.Own.(gemma4Kinds)
	if first := slices.Index(slides, true); first >= 0 && first < len(counts) {
		r.KVHeads = int(counts[first])
	}
	for i := range r.Layers {
		heads := full.KVHeads
		if slides[i] {
			r.Layers[i].RoPE, heads = local, r.KVHeads
		}
		if counts != nil && (len(counts) != len(r.Layers) || counts[i] != float64(heads)) {
			s.Fail(errors.New("the key gemma4.attention.head_count_kv must have one number for the layers with a window, and one for the others"))
		}
	}
	own := gemma4Settings{s.Integer("attention.shared_kv_layers", 0), s.Integer("embedding_length_per_layer_input", 0), true}
	s.Fail(applyGemma4(r, own, slides, full))
}

type gemma4Keys struct {
	Bidirectional string          `json:"bidirectional_for"`
	FullHeadDim   int             `json:"global_head_dim"`
	FullKVHeads   int             `json:"num_global_key_value_heads"`
	KeysAreValues bool            `json:"attention_k_eq_v"`
	Sharing       int             `json:"num_kv_shared_layers"`
	InputWidth    int             `json:"hidden_size_per_layer_input"`
	HasExperts    bool            `json:"enable_moe_block"`
	ByLayer       json.RawMessage `json:"per_layer_config"`
}

const fullAttention, slidingAttention = "full_attention", "sliding_attention"

func prepareGemma4Folder(c *hf.Config) error {
	var own gemma4Keys
	switch err := cmp.Or(c.Decode(&own), checkpoint.InRange("num_hidden_layers", c.Layers, 1, checkpoint.MaxLayers)); {
	case err != nil:
		return err
	case own.HasExperts:
		return errors.New("enable_moe_block is not supported: use a dense Gemma 4, such as E2B or E4B")
	case len(c.Scaling) > 0:
		return errors.New("rope_scaling is not supported for Gemma 4: state it in rope_parameters")
	}
	c.Bidirectional = own.Bidirectional != "" && own.Bidirectional != "vision" // text is causal even then
	if c.LayerTypes == nil {
		period := append(slices.Repeat([]string{slidingAttention}, 5), fullAttention)
		c.LayerTypes = slices.Repeat(period, c.Layers)[:c.Layers]
	}
	if n := len(c.LayerTypes); n > 0 {
		c.LayerTypes[n-1] = fullAttention // whatever the file says
	}
	full, err := own.fullHeads(c.LayerTypes)
	if c.FullHeadDim, c.ByLayer = full.HeadDim, nil; err == nil && c.Parameters == nil {
		err = json.Unmarshal([]byte(`{"sliding_attention": {"rope_theta": 1e4},
			"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}`), &c.Parameters)
	}
	return cmp.Or(err, checkpoint.InRange("global_head_dim", full.HeadDim, 0, checkpoint.MaxWidth))
}

// fullHeads reads per_layer_config, or else the keys that it replaced.
func (own gemma4Keys) fullHeads(layerTypes []string) (full gemma4Heads, _ error) {
	if own.ByLayer == nil {
		if full.HeadDim = own.FullHeadDim; own.KeysAreValues {
			full.KVHeads = own.FullKVHeads
		}
		return full, nil
	}
	refusal := fmt.Errorf("per_layer_config may only give all the %s layers one head_dim and one num_key_value_heads", fullAttention)
	var listed map[string]gemma4Heads
	decoder := json.NewDecoder(bytes.NewReader(own.ByLayer))
	if decoder.DisallowUnknownFields(); decoder.Decode(&listed) != nil {
		return full, refusal
	}
	heads := make([]gemma4Heads, len(layerTypes))
	for key, h := range listed {
		layer, err := strconv.Atoi(key)
		if err != nil || layer < 0 || layer >= len(heads) {
			return full, refusal
		}
		heads[layer] = h
	}
	for layer, h := range heads {
		if full = heads[len(heads)-1]; h != (map[string]gemma4Heads{fullAttention: full})[layerTypes[layer]] {
			return full, refusal
		}
	}
	return full, nil
}

func finishGemma4Folder(c *hf.Config, r *checkpoint.Config) error {
	var own gemma4Keys
	_ = c.Decode(&own) // Prepare has checked both
	full, _ := own.fullHeads(c.LayerTypes)
	slides := make([]bool, len(r.Layers))
	for i, kind := range c.LayerTypes {
		slides[i] = kind == slidingAttention
	}
	return applyGemma4(r, gemma4Settings{own.Sharing, own.InputWidth, own.KeysAreValues}, slides, full)
}

package hf

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/option"
)

const configFile = "config.json"

// config holds the keys of config.json that bear on the result, as far as the model's type
// applies them. A pointer's nil is JSON's null.
type config struct {
	ModelType string `json:"model_type"`

	Layers    int  `json:"num_hidden_layers"`
	Width     int  `json:"hidden_size"`
	Heads     int  `json:"num_attention_heads"`
	KVHeads   *int `json:"num_key_value_heads"`
	HeadDim   *int `json:"head_dim"`
	Positions int  `json:"max_position_embeddings"`
	Tied      bool `json:"tie_word_embeddings"`

	RMSEps           float64  `json:"rms_norm_eps"`
	LayerNormEps     float64  `json:"layer_norm_eps"`
	Activation       string   `json:"hidden_act"`
	GemmaActivation  string   `json:"hidden_activation"`
	QueryScalar      float64  `json:"query_pre_attn_scalar"`
	AttentionSoftcap *float64 `json:"attn_logit_softcapping"`
	LogitSoftcap     *float64 `json:"final_logit_softcapping"`
	Bidirectional    bool     `json:"use_bidirectional_attention"`
	Causal           *bool    `json:"is_causal"`
	AttentionBias    bool     `json:"attention_bias"`
	MLPBias          bool     `json:"mlp_bias"`
	ByLayer          any      `json:"per_layer_config"`

	Window        *int     `json:"sliding_window"`
	UsesWindow    bool     `json:"use_sliding_window"`
	FirstWindowed int      `json:"max_window_layers"`
	GlobalEvery   int      `json:"sliding_window_pattern"`
	LayerTypes    []string `json:"layer_types"`
	HasRoPE       []int    `json:"no_rope_layers"` // despite its name, 1 for a layer with RoPE
	NoRoPEEvery   int      `json:"no_rope_layer_interval"`
	ropeKeys

	Experts          int  `json:"num_experts"`
	LocalExperts     int  `json:"num_local_experts"`
	ExpertsUsed      int  `json:"num_experts_per_tok"`
	NormalizeExperts bool `json:"norm_topk_prob"`

	IsDecoder    bool   `json:"is_decoder"`
	PositionKind string `json:"position_embedding_type"`
	Pad          int    `json:"pad_token_id"`
}

func (c *config) rotates(layer int) bool {
	if layer < len(c.HasRoPE) {
		return c.HasRoPE[layer] != 0
	}
	return !endsPeriod(layer, c.NoRoPEEvery)
}

// hasBias reports whether the model has a place for a bias, given its name in a checkpoint.
func (c *config) hasBias(name string) bool {
	switch {
	case modelTypes[c.ModelType].family == checkpoint.BERT:
		return true
	case c.ModelType == "qwen2":
		return strings.Contains(name, ".attn_") && !strings.Contains(name, ".attn_output.")
	}
	return c.AttentionBias && strings.Contains(name, ".attn_") || c.MLPBias && strings.Contains(name, ".ffn_")
}

// reservedPositions counts the rows of the position table that RoBERTa skips.
func (c *config) reservedPositions() int {
	if c.ModelType == "bert" || modelTypes[c.ModelType].family != checkpoint.BERT {
		return 0
	}
	return max(c.Pad+1, 0)
}

var activations = map[string]op.Unary{
	"silu": op.SiLU, "swish": op.SiLU, "relu": op.Relu, "gelu": op.Gelu,
	"gelu_new": op.GeluTanh, "gelu_fast": op.GeluTanh, "gelu_pytorch_tanh": op.GeluTanh,
}

func (f folder) readConfig() (*config, error) {
	var text json.RawMessage
	switch found, err := readJSON(f, configFile, &text); {
	case err != nil:
		return nil, err
	case !found && f.has(adapterConfigFile):
		return nil, option.Errorf("%s is a LoRA adapter: name its base model, and give this folder to ‹lora›", f.dir)
	case !found:
		return nil, fmt.Errorf("%s has no %s: name a Hugging Face model's folder, or a GGUF or ONNX file itself", f.dir, configFile)
	}
	c, err := parseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path(configFile), explainJSON(err))
	}
	return c, nil
}

func parseConfig(text []byte) (*config, error) {
	var head struct {
		ModelType    string                     `json:"model_type"`
		Text         map[string]json.RawMessage `json:"text_config"`
		Quantization *struct {
			Method string `json:"quant_method"`
		} `json:"quantization_config"`
	}
	var given map[string]json.RawMessage
	if err := cmp.Or(json.Unmarshal(text, &head), json.Unmarshal(text, &given)); err != nil {
		return nil, err
	}
	if head.ModelType == "gemma3" && head.Text != nil { // the text half of the model that also takes pictures
		head.ModelType, given = "gemma3_text", head.Text
		delete(given, "final_logit_softcapping") // the head belongs to the whole, which has no cap
	}
	t, ok := modelTypes[head.ModelType]
	if !ok {
		return nil, fmt.Errorf("the architecture (model_type) %q is not supported; Seam knows %s. Export other models to ONNX",
			head.ModelType, checkpoint.Known(modelTypes))
	}
	if head.Quantization != nil {
		return nil, option.Errorf("quantization_config (%q) is not supported: use the unquantized model with ‹precision›, or a GGUF file",
			head.Quantization.Method)
	}
	keys := strings.Fields(commonKeys + t.keys)
	maps.DeleteFunc(given, func(key string, _ json.RawMessage) bool { return !slices.Contains(keys, key) })
	text, err := json.Marshal(given)
	c := &config{}
	err = errors.Join(err, json.Unmarshal([]byte(llamaDefaults), c), json.Unmarshal([]byte("{"+t.defaults+"}"), c), json.Unmarshal(text, c))
	c.ModelType = head.ModelType
	return c, err
}

// or returns what p points to, or otherwise for JSON's null.
func or[T any](p *T, otherwise T) T {
	if p == nil {
		return otherwise
	}
	return *p
}

func (c *config) resolve() (checkpoint.Config, error) {
	t := modelTypes[c.ModelType]
	r := checkpoint.Config{
		Family: t.family, Architecture: c.ModelType,
		Width: c.Width, Heads: c.Heads, KVHeads: or(c.KVHeads, c.Heads), HeadDim: or(c.HeadDim, c.Width/max(c.Heads, 1)),
		TrainedContext: c.Positions - c.reservedPositions(), Eps: c.RMSEps,
		AttentionSoftcap: or(c.AttentionSoftcap, 0), LogitSoftcap: or(c.LogitSoftcap, 0),
		Experts: cmp.Or(c.LocalExperts, c.Experts), ExpertsUsed: c.ExpertsUsed, NormalizeExperts: c.NormalizeExperts,
	}
	activation := c.Activation
	if t.family == checkpoint.Gemma {
		activation, r.AttentionScale = c.GemmaActivation, 1/math.Sqrt(c.QueryScalar)
	}
	var ok bool
	if r.Activation, ok = activations[activation]; !ok {
		return r, fmt.Errorf("the activation (hidden_act) %q is not supported; Seam knows %s", activation, checkpoint.Known(activations))
	}
	if err := cmp.Or(checkpoint.InRange("num_hidden_layers", c.Layers, 1, checkpoint.MaxLayers), r.Check(), c.checkVariant()); err != nil {
		return r, err
	}
	r.Layers = make([]checkpoint.Layer, c.Layers)
	if t.family == checkpoint.BERT {
		r.Eps = c.LayerNormEps
		return r, nil
	}
	err := c.resolveLayers(t, &r)
	return r, err
}

func (c *config) checkVariant() error {
	switch isEncoder := modelTypes[c.ModelType].family == checkpoint.BERT; {
	case c.Bidirectional:
		return errors.New("use_bidirectional_attention is not supported: export the model to ONNX")
	case or(c.Causal, !isEncoder) == isEncoder:
		return fmt.Errorf("is_causal: %t is not supported for %s: export the model to ONNX", isEncoder, c.ModelType)
	case !isEmpty(c.ByLayer):
		return errors.New("per_layer_config is not supported: export the model to ONNX")
	case isEncoder && c.IsDecoder:
		return errors.New("is_decoder is not supported: export the model to ONNX")
	case isEncoder && cmp.Or(c.PositionKind, "absolute") != "absolute":
		return fmt.Errorf("position_embedding_type %q is not supported; Seam knows absolute", c.PositionKind)
	case c.LayerTypes != nil && len(c.LayerTypes) != c.Layers:
		return fmt.Errorf("layer_types has %d entries for %d layers", len(c.LayerTypes), c.Layers)
	}
	return nil
}

// The values of layer_types.
const fullAttention, slidingAttention = "full_attention", "sliding_attention"

func (c *config) resolveLayers(t modelType, r *checkpoint.Config) error {
	global, local, err := c.resolveRoPE(r)
	if err != nil {
		return err
	}
	for i := range r.Layers {
		slides := t.slides != nil && t.slides(c, i)
		if c.LayerTypes != nil {
			if slides = c.LayerTypes[i] == slidingAttention; !slides && c.LayerTypes[i] != fullAttention {
				return fmt.Errorf("layer_types has %q; Seam knows %s and %s", c.LayerTypes[i], fullAttention, slidingAttention)
			}
		}
		r.Layers[i] = checkpoint.Layer{RoPE: global}
		if slides {
			r.Layers[i] = checkpoint.Layer{RoPE: local, Window: or(c.Window, 0)}
		}
		if !c.rotates(i) {
			r.Layers[i].RoPE = nil
		}
	}
	return nil
}

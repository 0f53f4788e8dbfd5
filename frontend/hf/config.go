package hf

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir/op"
)

const configFile = "config.json"

// config holds the keys of config.json that bear on the result. transformers ignores keys
// that it does not know, so the others change nothing. A pointer's nil is JSON's null.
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

// A modelType is what a value of model_type implies.
type modelType struct {
	family checkpoint.Family
	// defaults are those of transformers' class, where they differ from Llama's. Files may
	// leave out any key that has its default.
	defaults string
	// slides tells the layers that have a sliding window, unless layer_types does. It is nil
	// for a type that never has one.
	slides func(c *config, layer int) bool
}

const (
	llamaDefaults = `{"num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32, "max_position_embeddings": 2048,
		"rms_norm_eps": 1e-6, "hidden_act": "silu", "rope_theta": 10000}`
	qwenDefaults  = `"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28`
	gemmaDefaults = `"num_hidden_layers": 26, "hidden_size": 2304, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
		"hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true, "query_pre_attn_scalar": 256, "sliding_window": 4096`
	bertDefaults = `"num_hidden_layers": 12, "hidden_size": 768, "num_attention_heads": 12, "max_position_embeddings": 512,
		"layer_norm_eps": 1e-12, "hidden_act": "gelu"`
)

var modelTypes = map[string]modelType{
	"llama":   {checkpoint.Llama, ``, nil},
	"mistral": {checkpoint.Llama, `"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096`, always},
	"mixtral": {checkpoint.Llama, `"num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
		"rope_theta": 1e6, "num_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true`, always},
	"smollm3": {checkpoint.Llama, `"num_hidden_layers": 36, "hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 4,
		"max_position_embeddings": 32768, "rope_theta": 2e6, "tie_word_embeddings": true, "no_rope_layer_interval": 4`, slidesWithoutRoPE},
	"qwen2": {checkpoint.Llama, qwenDefaults, slidesLate},
	"qwen3": {checkpoint.Qwen3, qwenDefaults + `, "head_dim": 128`, slidesLate},
	"qwen3_moe": {checkpoint.Qwen3, `"num_hidden_layers": 24, "hidden_size": 2048, "num_key_value_heads": 4, "sliding_window": 4096,
		"max_position_embeddings": 32768, "num_experts": 128, "num_experts_per_tok": 8`, slidesIfAsked},
	"gemma2": {checkpoint.Gemma, gemmaDefaults + `, "max_position_embeddings": 8192, "sliding_window_pattern": 2,
		"attn_logit_softcapping": 50, "final_logit_softcapping": 30`, slidesBetweenGlobals},
	"gemma3_text": {checkpoint.Gemma, gemmaDefaults + `, "max_position_embeddings": 131072, "sliding_window_pattern": 6,
		"rope_theta": 1e6, "rope_local_base_freq": 10000`, slidesBetweenGlobals},
	"phi3": {checkpoint.Phi3, `"hidden_size": 3072, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
		"rms_norm_eps": 1e-5`, always},
	"bert":        {checkpoint.BERT, bertDefaults, nil},
	"roberta":     {checkpoint.BERT, bertDefaults + `, "pad_token_id": 1`, nil},
	"xlm-roberta": {checkpoint.BERT, bertDefaults + `, "pad_token_id": 1`, nil},
}

func always(*config, int) bool                       { return true }
func slidesIfAsked(c *config, _ int) bool            { return c.UsesWindow }
func slidesLate(c *config, layer int) bool           { return c.UsesWindow && layer >= c.FirstWindowed }
func slidesWithoutRoPE(c *config, layer int) bool    { return c.UsesWindow && !c.rotates(layer) }
func slidesBetweenGlobals(c *config, layer int) bool { return !endsPeriod(layer, c.GlobalEvery) }
func endsPeriod(layer, period int) bool              { return period > 0 && (layer+1)%period == 0 }

func (c *config) rotates(layer int) bool {
	if layer < len(c.HasRoPE) {
		return c.HasRoPE[layer] != 0
	}
	return !endsPeriod(layer, c.NoRoPEEvery)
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
		return nil, fmt.Errorf("%s is a LoRA adapter: name its base model, and give this folder to --lora", f.dir)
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
		ModelType    string          `json:"model_type"`
		Text         json.RawMessage `json:"text_config"`
		Quantization *struct {
			Method string `json:"quant_method"`
		} `json:"quantization_config"`
	}
	if err := json.Unmarshal(text, &head); err != nil {
		return nil, err
	}
	if head.ModelType == "gemma3" && head.Text != nil { // the text half of the model that also takes pictures
		head.ModelType, text = "gemma3_text", head.Text
	}
	t, ok := modelTypes[head.ModelType]
	if !ok {
		return nil, fmt.Errorf("the architecture (model_type) %q is not supported; Seam knows %s. Export other models to ONNX",
			head.ModelType, checkpoint.Known(modelTypes))
	}
	if head.Quantization != nil {
		return nil, fmt.Errorf("quantization_config (%q) is not supported: use the unquantized model with --precision, or a GGUF file",
			head.Quantization.Method)
	}
	c := &config{}
	err := errors.Join(json.Unmarshal([]byte(llamaDefaults), c), json.Unmarshal([]byte("{"+t.defaults+"}"), c), json.Unmarshal(text, c))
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
		if t.slides != nil && c.LayerTypes != nil {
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

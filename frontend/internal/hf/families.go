package hf

import "github.com/seam/seam/frontend/internal/checkpoint"

// A modelType is what a value of model_type implies.
type modelType struct {
	family checkpoint.Family
	// keys are those of config.json that transformers applies to this type, beside commonKeys.
	// It passes over any other, even one that a related type applies.
	keys string
	// defaults are those of transformers' class, where they differ from Llama's. Files may
	// leave out any key that has its default.
	defaults string
	// slides tells the layers that have a sliding window, unless layer_types does. It is nil
	// for a type that never has one.
	slides func(c *config, layer int) bool
}

const (
	commonKeys  = "num_hidden_layers hidden_size num_attention_heads max_position_embeddings is_causal per_layer_config "
	decoderKeys = "num_key_value_heads head_dim tie_word_embeddings rms_norm_eps " +
		"rope_parameters rope_scaling rope_theta partial_rotary_factor original_max_position_embeddings "
	llamaKeys  = decoderKeys + "hidden_act "
	expertKeys = "num_experts num_local_experts num_experts_per_tok "
	windowKeys = "use_sliding_window sliding_window layer_types "
	gemmaKeys  = decoderKeys + "hidden_activation query_pre_attn_scalar attention_bias sliding_window layer_types " +
		"final_logit_softcapping use_bidirectional_attention "
	bertKeys = "hidden_act layer_norm_eps is_decoder position_embedding_type pad_token_id"
)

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
	"llama": {checkpoint.Llama, llamaKeys + "attention_bias mlp_bias", ``, nil},
	"mistral": {checkpoint.Llama, llamaKeys + "sliding_window layer_types",
		`"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096`, always},
	"mixtral": {checkpoint.Llama, llamaKeys + expertKeys + "sliding_window",
		`"num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
		"rope_theta": 1e6, "num_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true`, always},
	"smollm3": {checkpoint.Llama, llamaKeys + windowKeys + "no_rope_layers no_rope_layer_interval attention_bias mlp_bias",
		`"num_hidden_layers": 36, "hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 4,
		"max_position_embeddings": 32768, "rope_theta": 2e6, "tie_word_embeddings": true, "no_rope_layer_interval": 4`, slidesWithoutRoPE},
	"qwen2": {checkpoint.Llama, llamaKeys + windowKeys + "max_window_layers", qwenDefaults, slidesLate},
	"qwen3": {checkpoint.Qwen3, llamaKeys + windowKeys + "max_window_layers attention_bias", qwenDefaults + `, "head_dim": 128`, slidesLate},
	"qwen3_moe": {checkpoint.Qwen3, llamaKeys + expertKeys + "norm_topk_prob use_sliding_window sliding_window attention_bias",
		`"num_hidden_layers": 24, "hidden_size": 2048, "num_key_value_heads": 4, "sliding_window": 4096,
		"max_position_embeddings": 32768, "num_experts": 128, "num_experts_per_tok": 8`, slidesIfAsked},
	"gemma2": {checkpoint.Gemma, gemmaKeys + "attn_logit_softcapping",
		gemmaDefaults + `, "max_position_embeddings": 8192, "sliding_window_pattern": 2,
		"attn_logit_softcapping": 50, "final_logit_softcapping": 30`, slidesBetweenGlobals},
	"gemma3_text": {checkpoint.Gemma, gemmaKeys + "sliding_window_pattern rope_local_base_freq",
		gemmaDefaults + `, "max_position_embeddings": 131072, "sliding_window_pattern": 6,
		"rope_theta": 1e6, "rope_local_base_freq": 10000`, slidesBetweenGlobals},
	"phi3": {checkpoint.Phi3, llamaKeys + "sliding_window",
		`"hidden_size": 3072, "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
		"rms_norm_eps": 1e-5`, always},
	"bert":        {checkpoint.BERT, bertKeys, bertDefaults, nil},
	"roberta":     {checkpoint.BERT, bertKeys, bertDefaults + `, "pad_token_id": 1`, nil},
	"xlm-roberta": {checkpoint.BERT, bertKeys, bertDefaults + `, "pad_token_id": 1`, nil},
}

func always(*config, int) bool                       { return true }
func slidesIfAsked(c *config, _ int) bool            { return c.UsesWindow }
func slidesLate(c *config, layer int) bool           { return c.UsesWindow && layer >= c.FirstWindowed }
func slidesWithoutRoPE(c *config, layer int) bool    { return c.UsesWindow && !c.rotates(layer) }
func slidesBetweenGlobals(c *config, layer int) bool { return !endsPeriod(layer, c.GlobalEvery) }
func endsPeriod(layer, period int) bool              { return period > 0 && (layer+1)%period == 0 }

// Package quantized reads the weights of Hugging Face folders that were quantized by AWQ, GPTQ,
// compressed-tensors or to FP8, into layouts that hold their values exactly.
package quantized

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/seam/seam/ir/option"
)

// Config is a folder's quantization_config.
type Config struct {
	method  string
	schemes []scheme // a weight has the first that fits its tensors
	// zeroBias is what the first format of GPTQ takes from each zero point that it stores.
	zeroBias int
	// Unapplied lists the settings that round activations or the KV cache.
	Unapplied []string
}

type number uint8

const (
	integer number = iota
	fp8
	nvfp4
	mxfp4
)

// A scheme is one way to quantize a weight.
type scheme struct {
	number     number
	bits       int
	rows, cols int // that share a scale; 0 for all
	hasZeros   bool
}

// settings has the keys of all methods that bear on the values. The others tell how they were found.
type settings struct {
	Method string `json:"quant_method"`
	Format string `json:"format"`

	Bits             *int   `json:"bits"`
	GroupSize        *int   `json:"group_size"`
	Version          string `json:"version"`
	ZeroPoint        *bool  `json:"zero_point"`
	CheckpointFormat string `json:"checkpoint_format"`
	PackType         string `json:"pack_dtype"`

	Block          []int  `json:"weight_block_size"`
	FloatFormat    string `json:"fmt"`
	ActivationsFP8 string `json:"activation_scheme"`

	Groups   map[string]configGroup `json:"config_groups"`
	Status   string                 `json:"quantization_status"`
	Cache    any                    `json:"kv_cache_scheme"`
	Sparsity struct {
		Format string `json:"format"`
	} `json:"sparsity_config"`
}

type configGroup struct {
	Format  string `json:"format"`
	Inputs  any    `json:"input_activations"`
	Outputs any    `json:"output_activations"`
	Weights *struct {
		Bits      *int   `json:"num_bits"`
		Type      string `json:"type"`
		Symmetric *bool  `json:"symmetric"`
		Strategy  string `json:"strategy"`
		GroupSize int    `json:"group_size"`
		Block     []int  `json:"block_structure"`
		SubBlock  []int  `json:"sub_block_structure"`
	} `json:"weights"`
}

// refusedKeys change the values or the arithmetic, unless they are empty.
var refusedKeys = []string{"adapter", "dynamic", "is_marlin_format", "moe_sparsity_config", "rotation", "transform_config"}

func refuse(key string, value any, supported string) error {
	text, _ := json.Marshal(value)
	return option.Errorf("quantization_config: %s %s is not supported (Seam reads %s): "+
		"use the unquantized model with ‹precision›, or a GGUF file", key, text, supported)
}

// oneOf refuses a key that is given and has none of the values.
func oneOf(key, value string, values ...string) error {
	if value == "" || slices.Contains(values, strings.ToLower(value)) {
		return nil
	}
	return refuse(key, value, strings.Join(values, ", "))
}

func or[T any](p *T, otherwise T) T { return *cmp.Or(p, &otherwise) }

// Parse reads a quantization_config. It returns nil if there is none.
func Parse(text json.RawMessage) (*Config, error) {
	if text == nil || string(text) == "null" {
		return nil, nil
	}
	var s settings
	var all map[string]json.RawMessage
	if err := json.Unmarshal(text, &all); err != nil {
		return nil, errors.New("quantization_config is not a JSON object")
	}
	wrongType := json.Unmarshal(text, &s)
	c := &Config{method: strings.ToLower(s.Method)}
	read := map[string]func(*settings) error{
		"awq": c.readAWQ, "gptq": c.readGPTQ, "fp8": c.readFP8, "fbgemm_fp8": c.readChannelFP8, "compressed-tensors": c.readGroups,
	}
	if read[c.method] == nil {
		return nil, refuse("quant_method", s.Method, strings.Join(slices.Sorted(maps.Keys(read)), ", "))
	}
	if wrongType != nil {
		return nil, wrongType
	}
	for _, key := range refusedKeys {
		if value := bytes.Join(bytes.Fields(all[key]), nil); !slices.Contains([]string{"", "null", "false", "{}", "[]"}, string(value)) {
			return nil, refuse("the setting", key, "folders without it")
		}
	}
	return c, read[c.method](&s)
}

func (c *Config) addGrouped(s *settings) error {
	group := or(s.GroupSize, 128)
	if group != -1 && (group < 1 || group%16 != 0) {
		return refuse("group_size", group, "-1 and multiples of 16")
	}
	c.schemes = []scheme{{number: integer, bits: or(s.Bits, 4), rows: 1, cols: max(group, 0), hasZeros: true}}
	return oneOf("pack_dtype", s.PackType, "int32")
}

func (c *Config) readAWQ(s *settings) error {
	if bits := or(s.Bits, 4); bits != 4 {
		return refuse("bits", bits, "4 for AWQ")
	}
	if !or(s.ZeroPoint, true) {
		return refuse("zero_point", false, "true")
	}
	return cmp.Or(oneOf("version", s.Version, "gemm"), oneOf("format", s.Format, "gemm"),
		oneOf("checkpoint_format", s.CheckpointFormat, "gemm"), c.addGrouped(s))
}

func (c *Config) readGPTQ(s *settings) error {
	if !slices.Contains([]int{2, 3, 4, 8}, or(s.Bits, 0)) {
		return refuse("bits", s.Bits, "2, 3, 4 and 8")
	}
	if !strings.EqualFold(cmp.Or(s.CheckpointFormat, s.Format), "gptq_v2") {
		c.zeroBias = 1
	}
	return cmp.Or(oneOf("checkpoint_format", s.CheckpointFormat, "gptq", "gptq_v2"), oneOf("format", s.Format, "gptq", "gptq_v2"), c.addGrouped(s))
}

func inBlocks(key string, block []int, s scheme) (scheme, error) {
	if len(block) != 2 || slices.Min(block) < 1 || block[1]%32 != 0 {
		return s, refuse(key, block, "blocks whose width is a multiple of 32")
	}
	s.rows, s.cols = block[0], block[1]
	return s, nil
}

func (c *Config) readFP8(s *settings) error {
	c.Unapplied = []string{"activation_scheme"}
	c.schemes = []scheme{{number: fp8, bits: 8}, {number: fp8, bits: 8, rows: 1}}
	if s.Block == nil {
		s.Block = []int{128, 128} // transformers' default
	}
	blocks, err := inBlocks("weight_block_size", s.Block, c.schemes[0])
	c.schemes = append(c.schemes, blocks)
	return cmp.Or(err, oneOf("fmt", s.FloatFormat, "e4m3"), oneOf("activation_scheme", s.ActivationsFP8, "dynamic", "static"))
}

func (c *Config) readChannelFP8(*settings) error {
	c.Unapplied, c.schemes = []string{"activation_scale_ub"}, []scheme{{number: fp8, bits: 8, rows: 1}}
	return nil
}

var compressedFormats = []string{
	"pack-quantized", "int-quantized", "float-quantized", "naive-quantized",
	"nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision",
}

func (c *Config) readGroups(s *settings) error {
	err := cmp.Or(oneOf("format", s.Format, compressedFormats...), oneOf("sparsity_config.format", s.Sparsity.Format, "dense"),
		oneOf("quantization_status", s.Status, "compressed", "frozen"))
	unapplied := map[string]bool{"kv_cache_scheme": s.Cache != nil}
	for _, name := range slices.Sorted(maps.Keys(s.Groups)) {
		g := s.Groups[name]
		unapplied["input_activations"] = unapplied["input_activations"] || g.Inputs != nil
		unapplied["output_activations"] = unapplied["output_activations"] || g.Outputs != nil
		if g.Weights != nil {
			scheme, refused := g.scheme()
			c.schemes, err = append(c.schemes, scheme), cmp.Or(err, oneOf("format", g.Format, compressedFormats...), refused)
		}
	}
	maps.DeleteFunc(unapplied, func(_ string, given bool) bool { return !given })
	c.Unapplied = slices.Sorted(maps.Keys(unapplied))
	// Narrow integers that are stored as bytes also fit a wider scheme, but not the other way round.
	slices.SortStableFunc(c.schemes, func(a, b scheme) int { return b.bits - a.bits })
	return err
}

func (g configGroup) scheme() (s scheme, err error) {
	w := g.Weights
	s.bits, s.hasZeros = or(w.Bits, 8), !or(w.Symmetric, true)
	strategy := cmp.Or(w.Strategy, map[int]string{0: "tensor", -1: "channel"}[w.GroupSize], "group")
	switch strategy {
	case "tensor":
	case "channel":
		s.rows = 1
	case "group", "tensor_group":
		if s.rows, s.cols = 1, w.GroupSize; s.cols < 1 || s.cols%16 != 0 {
			err = refuse("group_size", s.cols, "multiples of 16")
		}
	case "block":
		s, err = inBlocks("block_structure", w.Block, s)
	default:
		err = refuse("strategy", strategy, "tensor, channel, group, tensor_group, block")
	}
	switch kind := cmp.Or(w.Type, "int"); {
	case w.SubBlock != nil:
		return s, refuse("sub_block_structure", w.SubBlock, "folders without it")
	case kind == "int" && s.bits >= 1 && s.bits <= 8:
	case kind == "float" && s.hasZeros:
		return s, refuse("symmetric", false, "symmetric floats")
	case kind == "float" && s.bits == 8 && s.cols%32 == 0:
		s.number = fp8
	case kind == "float" && s.bits == 4 && s.rows == 1 && s.cols == 16:
		s.number = nvfp4
	case kind == "float" && s.bits == 4 && s.rows == 1 && s.cols == 32:
		s.number = mxfp4
	default:
		return s, cmp.Or(err, refuse("type", fmt.Sprintf("%s of %d bits, group_size %d", kind, s.bits, w.GroupSize),
			"integers of up to 8 bits, FP8, NVFP4 and MXFP4"))
	}
	return s, err
}

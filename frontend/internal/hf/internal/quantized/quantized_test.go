package quantized

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/internal/formats/safetensors"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir/layout"
)

type tensors = map[string]*safetensors.Tensor

type fixture struct {
	Config json.RawMessage
	SHA256 string
}

func fixtures(t testing.TB) (all map[string]fixture) {
	require.NoError(t, json.Unmarshal(testkit.ReadFile(t, "testdata/decoded.json"), &all))
	return all
}

// layer returns the tensors of a fixture, as those of the module "w".
func layer(t testing.TB, name string) tensors {
	all, err := safetensors.Parse(testkit.ReadFile(t, "testdata/layers.safetensors"))
	require.NoError(t, err)
	own := tensors{}
	for key, tensor := range all {
		if part, ok := strings.CutPrefix(key, name+"."); ok {
			own["w."+part] = tensor
		}
	}
	return own
}

func decode(config []byte, found tensors) (*checkpoint.Tensor, []float32, error) {
	c, err := Parse(config)
	if err != nil {
		return nil, nil, err
	}
	weights, err := c.Take(found)
	if weights["w.weight"] == nil {
		return nil, nil, err
	}
	values, err := weights["w.weight"].Floats()
	return weights["w.weight"], values, err
}

func TestEveryFormatDecodesAsItsLibraryDoes(t *testing.T) {
	layouts := map[string]layout.Name{
		"awq": layout.Q5F32, "gptq": layout.Q4F32, "gptq-act-order": layout.Q5F32, "gptq-2": layout.Q4F32, "gptq-3": layout.Q4F32, "gptq-8": layout.Q8F32Min,
		"fp8-tensor": layout.FP8, "fp8-block": layout.FP8, "w4": layout.Q4F32, "w4-zeros": layout.Q5F32, "w3-group-16": layout.Q4G16F32,
		"w8a8": layout.Q8F32, "fp8-channel": layout.FP8, "nvfp4": layout.NVFP4F32, "mxfp4": layout.MXFP4, "mxfp8": layout.FP8,
	}
	all := fixtures(t)
	require.Len(t, all, len(layouts))
	for name, f := range all {
		t.Run(name, func(t *testing.T) {
			found := layer(t, name)
			weight, values, err := decode(f.Config, found)
			require.NoError(t, err)
			assert.Empty(t, found)
			assert.Equal(t, layouts[name], weight.Format.Layout)
			for i, v := range values {
				if v == 0 {
					values[i] = 0 // of either sign
				}
			}
			hash := sha256.New()
			require.NoError(t, binary.Write(hash, binary.LittleEndian, values))
			assert.Equal(t, f.SHA256, hex.EncodeToString(hash.Sum(nil)))

			picked, err := weight.Pick(1, func(int) int { return 3 }).Floats()
			require.NoError(t, err)
			assert.Equal(t, values[3*weight.Cols():4*weight.Cols()], picked)
		})
	}
}

func TestSettingsAreRefusedByName(t *testing.T) {
	group := func(weights string) string {
		return `"compressed-tensors", "config_groups": {"a": {"weights": {` + weights + `}}}`
	}
	for want, config := range map[string]string{
		`quant_method "hqq"`:                  `"hqq"`,
		`version "gemv"`:                      `"awq", "version": "gemv"`,
		`zero_point false`:                    `"awq", "zero_point": false`,
		`bits 5`:                              `"gptq", "bits": 5`,
		`group_size 24`:                       `"gptq", "bits": 4, "group_size": 24`,
		`checkpoint_format "marlin"`:          `"gptq", "bits": 4, "checkpoint_format": "marlin"`,
		`"dynamic"`:                           `"gptq", "bits": 4, "dynamic": {"+:mlp": {"bits": 8}}`,
		`fmt "e5m2"`:                          `"fp8", "fmt": "e5m2"`,
		`weight_block_size [128]`:             `"fp8", "weight_block_size": [128]`,
		`"transform_config"`:                  `"compressed-tensors", "transform_config": {"config_groups": {}}`,
		`sparsity_config.format "sparse-bitm`: `"compressed-tensors", "sparsity_config": {"format": "sparse-bitmask"}`,
		`strategy "token"`:                    group(`"strategy": "token"`),
		`type "float of 6 bits`:               group(`"type": "float", "num_bits": 6`),
	} {
		_, err := Parse([]byte(`{"quant_method": ` + config + `}`))
		assert.ErrorContains(t, err, want)
	}
}

func TestDamageIsNamed(t *testing.T) {
	all := fixtures(t)
	set := func(name, bytes string) func(tensors) { return func(found tensors) { copy(found[name].Data, bytes) } }
	for want, c := range map[string]struct {
		fixture, config string
		damage          func(tensors)
	}{
		"w.qzeros is missing":                   {"awq", "awq", func(found tensors) { delete(found, "w.qzeros") }},
		"w.qweight has the shape":               {"gptq", "gptq-8", func(tensors) {}},
		"no scheme of quantization_config fits": {"w4", "w4-zeros", func(tensors) {}},
		"w.g_idx does not put the columns":      {"gptq", "gptq", set("w.g_idx", "\x07")},
		"not finite in row 0":                   {"fp8-block", "fp8-block", set("w.weight", "\xff")},
		"a scale that is not finite":            {"awq", "awq", set("w.scales", "\x00\x7c")},
		"has the type F8_E5M2":                  {"fp8-block", "fp8-block", func(found tensors) { found["w.weight"].DType = "F8_E5M2" }},
	} {
		found := layer(t, c.fixture)
		c.damage(found)
		_, _, err := decode(all[c.config].Config, found)
		assert.ErrorContains(t, err, want)
	}
}

func TestNoShapeOrSchemeMakesItPanic(t *testing.T) {
	all := fixtures(t)
	for name, f := range all {
		whole := layer(t, name)
		for _, other := range all {
			assert.NotPanics(t, func() { _, _, _ = decode(other.Config, maps.Clone(whole)) }, name)
		}
		for key, tensor := range whole {
			reversed, count := slices.Clone(tensor.Shape), len(tensor.Data)/elementBytes[tensor.DType]
			slices.Reverse(reversed)
			for _, shape := range [][]int{nil, reversed, {count}, {1, count}, {count, 1}, {1, 1, count}, {-1, -count}} {
				found := maps.Clone(whole)
				found[key] = &safetensors.Tensor{DType: tensor.DType, Shape: shape, Data: tensor.Data}
				assert.NotPanics(t, func() { _, _, _ = decode(f.Config, found) }, "%s: %s as %v", name, key, shape)
			}
		}
	}
}

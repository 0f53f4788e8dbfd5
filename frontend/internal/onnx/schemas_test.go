package onnx

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/text"
)

// passedOver lists the attributes that change no graph, as "attribute" on any op, "Op.attribute" or
// "Op-opset.attribute".
var passedOver = []struct{ names, reason string }{
	{"consumed_inputs", "It is a hint for reusing memory."},
	{"Attention.softmax_precision GroupNormalization.stash_type RMSNormalization.stash_type Range.stash_type",
		"Seam computes these in single precision or more."},
	{"com.microsoft.MatMulNBits.accuracy_level", "It permits rounding, and does not ask for it."},
	{"Gemm.broadcast Optional.type output_sequence com.microsoft.EmbedLayerNormalization.mask_index_type",
		"The node's inputs and outputs say the same."},
	{"is_test Dropout-1.ratio Dropout-6.ratio Dropout-7.ratio BatchNormalization-1.momentum BatchNormalization-6.momentum " +
		"BatchNormalization-7.momentum BatchNormalization-9.momentum", "They serve training, which these opsets leave to the runtime."},
	{"TopK.sorted", "The result is always sorted, which both values allow."},
	{"com.microsoft.RotaryEmbedding.scale", "ONNX Runtime does not apply it."},
	{"com.microsoft.Attention.rotary_embedding_dim com.microsoft.FusedMatMulActivation.activation_axis " +
		"q_norm_epsilon k_norm_epsilon qk_norm_epsilon", "They belong to features that are refused."},
}

// refused lists the attributes that are refused at any value but their default, and the optional
// inputs that are refused.
var refused = strings.Fields(`pool_strings value_string value_strings Scan.sequence_lens
	com.microsoft.Attention.do_rotary com.microsoft.QAttention.do_rotary past_present_share_buffer
	past_sequence_length cache_indirection is_packed_batching g_idx weight_prepacked
	gather_axis quantize_axis causal smooth_softmax qk_output sliding_window_cache kv_cache_bit_width
	k_quant_type v_quant_type head_sink k_scale v_scale q_norm_weight k_norm_weight query_seqlens`)

// oddDefaults are those that the schemas cut to five digits, misspell, or give as the largest float.
var oddDefaults = strings.Fields("Selu-1.alpha Selu-1.gamma GRU-1.direction Clip-6.min Clip-6.max")

// schema is a line of testdata/schemas.txt.
type schema struct {
	op         string
	opset      int
	inputs     []string
	optional   map[string]bool
	attributes []attributeSchema
}

func (s schema) String() string { return s.op + "-" + strconv.Itoa(s.opset) }

type attributeSchema struct {
	name, kind, otherwise string
	required              bool
}

func readSchemas(t *testing.T) (schemas []schema) {
	table, err := os.ReadFile("testdata/schemas.txt")
	require.NoError(t, err)
	for line := range strings.Lines(string(table)) {
		head, attributes, _ := strings.Cut(line, "|")
		words := strings.Fields(head)
		s := schema{op: words[0], optional: map[string]bool{}}
		s.opset, err = strconv.Atoi(words[1])
		require.NoError(t, err)
		for _, word := range words[2:] {
			name, optional := strings.CutSuffix(word, "?")
			s.inputs, s.optional[name] = append(s.inputs, name), optional
		}
		for word := range strings.FieldsSeq(attributes) {
			var a attributeSchema
			word, a.otherwise, _ = strings.Cut(word, "=")
			word, a.required = strings.CutSuffix(word, "!")
			a.name, a.kind, _ = strings.Cut(word, ":")
			s.attributes = append(s.attributes, a)
		}
		schemas = append(schemas, s)
	}
	return schemas
}

// outcome is what importing one node gives: one of the three.
type outcome struct{ graph, refusal, fault string }

func (s sample) outcome(t *testing.T) (o outcome) {
	entries, err := newFile("model.onnx").entries(s.encode(t), nil)
	if err != nil {
		return outcome{fault: err.Error()}
	}
	g := entries[0].Graph
	for _, n := range g.Nodes {
		if unsupported, ok := n.Op.(op.Unsupported); ok {
			return outcome{refusal: unsupported.Reason}
		}
	}
	o.graph = text.Print(g)
	for _, use := range uses(g) { // the text leaves out the elements of large constants
		if (*use).IsConst() {
			data, err := (*use).Const.Load()
			require.NoError(t, err)
			o.graph += string(data.Data)
		}
	}
	return o
}

// TestEveryAttributeIsReadOrRefused makes a valid node for each schema, and changes one attribute or
// optional input at a time. The import must change with it, or name it in a refusal, unless it is
// listed as passed over. An attribute that spells out its default must change nothing.
func TestEveryAttributeIsReadOrRefused(t *testing.T) {
	var ignored []string
	for _, group := range passedOver {
		ignored = append(ignored, strings.Fields(group.names)...)
	}
	unmet, withSchema := map[string]bool{}, map[string]bool{}
	for _, name := range slices.Concat(ignored, refused, oddDefaults) {
		unmet[name] = true
	}
	for _, s := range readSchemas(t) {
		withSchema[s.op] = true
		t.Run(s.String(), func(t *testing.T) {
			plain := sampleOf(s)
			usual := plain.outcome(t)
			require.NotEmpty(t, usual.graph, usual.refusal+usual.fault)
			listed := func(list []string, name string) bool {
				return slices.ContainsFunc(list, func(entry string) bool {
					matches := entry == name || entry == s.op+"."+name || entry == s.String()+"."+name
					unmet[entry] = unmet[entry] && !matches
					return matches
				})
			}
			check := func(name string, usual outcome, changed sample) {
				switch got := changed.outcome(t); {
				case listed(ignored, name):
					assert.Equal(t, usual, got, "%s is listed as passed over", name)
				case listed(refused, name):
					assert.Contains(t, got.refusal, strconv.Quote(name), got.fault)
				default:
					assert.NotContains(t, got.refusal, strconv.Quote(name))
					assert.False(t, usual == got, "%s is ignored", name)
				}
			}
			for _, name := range s.inputs {
				if s.optional[name] {
					check(name, usual, plain.toggled(name))
				}
			}
			for _, a := range s.attributes {
				if a.name == "activation_gamma" { // no activation has all three parameters
					selu := plain.with(attributeSchema{name: "activation", kind: "string"}, "Selu")
					check(a.name, selu.outcome(t), selu.with(a, "3"))
					continue
				}
				check(a.name, usual, plain.with(a, plain.another(a)))
				if _, set := plain.attributes[a.name]; !set && a.otherwise != "" && !listed(oddDefaults, a.name) {
					assert.Equal(t, usual, plain.with(a, a.otherwise).outcome(t), "the default of %s", a.name)
				}
				if got := plain.with(a, "unheard_of"); a.kind == "string" && !listed(ignored, a.name) {
					assert.Empty(t, got.outcome(t).graph, "an unknown value of %s", a.name)
				}
			}
			future := plain.with(attributeSchema{name: "from_the_future", kind: "int"}, "1").outcome(t)
			assert.Contains(t, future.refusal, `attribute "from_the_future"`)
		})
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(lowerings)), slices.Collect(maps.Keys(withSchema)), "run testdata/schemas.py")
	maps.DeleteFunc(unmet, func(_ string, is bool) bool { return !is })
	assert.Empty(t, unmet, "these are listed, but in no schema")
}

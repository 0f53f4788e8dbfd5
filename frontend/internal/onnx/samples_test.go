package onnx

import (
	"cmp"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/formats/onnxwire"
)

// recipes say how to make a valid node of the ops that match as "Op" or "Op-opset", on which every attribute
// matters. Later words win, and those that the schema lacks are skipped. A word is one of:
//
//	name=spelling   an input or attribute of the node
//	name>spelling   the one to try in its place, or in addition
//	outputs=N
//
// A tensor is a type (f, l, i, u, b or e: float, int64, int32, uint8, bool or e8m0) and a shape such as
// 2x3, or a colon and one number, or numbers in brackets. A capital type makes the shape a weight,
// and s is a sequence. A required input that no word names is f2x4x4x4.
var recipes = []struct{ ops, words string }{
	{"", `auto_pad>SAME_UPPER pads>1,1,1,1 strides>2,2 dilations>2,2 axes>1 axis>2 dtype>11 output_datatype>11
		to>6 output_dtype>10 stash_type>11 num_heads=2`},
	{"^(And|Or|Xor)$", "A=b2x4x4x4 B=b4x4"},
	{"^(Add|Sub|Mul|Div|Pow|Equal|Less|Greater)$", "B=f4x4 Y=f4x4"},
	{"^(Add|Sub|Mul|Div|Pow|Equal|Less|Greater|And|Or|Xor)$", "broadcast=1 axis=1"},
	{"^Bit", "A=u4 B=u4 X=u4 Y=u4 direction=LEFT direction>RIGHT to=6 to>12"},
	{"^(Not|Where|Compress|If)$|QLinearWhere", "condition=b4 cond=b then_branch=Neg else_branch=Neg"},
	{"^Not$", "X=b4"},
	{"^Cast", "to=24 target_type=e4 round_mode>down"},
	{"^Cast-1$", "to=INT32 to>DOUBLE"},
	{"^(Gelu|GeGLU)$", "approximate>tanh"},
	{"^Clip$", "min>f max>f"},
	{"^AffineGrid$", "theta=f1x2x3 size=l[1,1,2,2]"},
	{"^Attention$", "Q=f1x3x8 K=f1x3x8 V=f1x3x8 q_num_heads=2 kv_num_heads=2 left_window_size>1 right_window_size>1 " +
		"qk_matmul_output_mode>3 outputs=4"},
	{"Pool$|^MaxUnpool$", "kernel_shape=2,2 kernel_shape>3,3"},
	{"^(Average|Lp)Pool$|QLinearAveragePool", "strides=3,3"},
	{"^MaxPool$", "outputs=2"},
	{"^MaxUnpool$", "I=l2x4x4x4"},
	{"^MaxRoiPool$", "rois=f3x5 pooled_shape=2,2"},
	{"Norm(alization)?$", "scale=f4 Scale=f4 gamma=f4 beta=f4 bias=f4 B=f4 mean=f4 var=f4 input_mean=f4 input_var=f4 num_groups=2 groups=2"},
	{"^(Simplified)?LayerNormalization$", "outputs=2"},
	{"^BatchNormalization-[167]$", "spatial=0 (scale|B|mean|var)=f4x4x4"},
	{"BatchNormalization-14", "training_mode=1 outputs=3"},
	{"^com.microsoft.GroupNorm$", "activation=0"},
	{"^com.microsoft.Skip", "input=f2x3x4 skip=f2x3x4"},
	{"^LRN$", "size=3"},
	{"^MeanVarianceNormalization$", "axes>1,2"},
	{"Window$", "size=l:8"},
	{"^CenterCropPad$", "shape=l[2,2] axes=2,3 axes>1,2"},
	{"^Col2Im$", "input=f1x4x9 image_shape=l[4,4] block_shape=l[2,2]"},
	{"^Concat", "axis=1 inputs=f2x2x2,f2x2x2"},
	{"Sequence", "input_sequence=s position=l:0 split=l[1,1] body=Neg additional_inputs=-"},
	{"^SplitToSequence$", "split=- split>l[2]"},
	{"^ReverseSequence$", "sequence_lens=l4 batch_axis>2 time_axis>2"},
	{"^Constant$", "value=1"},
	{"^(ConstantOfShape|Expand|Reshape)$", "shape=l[2,4,4,4]"},
	{"^ConstantOfShape$", "input=l2"},
	{"Conv", "W=f4x4x2x2 w=u4x4x2x2 x=u2x4x4x4 offset=f2x8x3x3 kernel_shape>3,3 output_padding>1,1 output_shape>4,4"},
	{"^Cum", "axis=l:1"},
	{"^DFT$", "input=f2x4x4x1"},
	{"^STFT$", "signal=f1x16x1 frame_step=l:4 frame_length=l:8"},
	{"^MelWeightMatrix$", "num_mel_bins=l:2 dft_length=l:8 sample_rate=l:800 lower_edge_hertz=f:0 upper_edge_hertz=f:400"},
	{"Space", "blocksize=2 mode>CRD"},
	{"Q|Dequantize|Integer", `x=u2x4x4x4 X=u2x4x4x4 Y=u2x4x4x4 A=u4x4 B=u4x4 a=u4x4 b=u4x4 data=u2x4x4x4
		.*_scale=f .*_zero_point=u output_dtype>3 opset=13 opset>11 keepdims=1 keepdims>0 inputs=u2x2x2,f,u,u2x2x2,f,u`},
	{"^(com.microsoft.)?QuantizeLinear$", "x=f2x4x4x4 y_scale=f4 y_zero_point=- output_dtype=17 precision>10"},
	{"QuantizeLinear-19", "y_zero_point=e4"},
	{"DequantizeLinear$", "x_scale=f4 x_zero_point=- output_dtype>10"},
	{"QLinearConv$", "B=-"},
	{"QLinear(Concat|ReduceMean)$", "axis=1 axes=2"},
	{"QuickGelu", "X=f4"},
	{"^Dropout$", "training_mode=b"},
	{"^Einsum$", "equation=abcd->ab equation>abcd->ba"},
	{"^(EyeLike|Multinomial)$", "input=f4x4"},
	{"^(RNN|GRU|LSTM)$|QuantizeLSTM", `X=f2x2x3 direction>reverse layout>1 hidden_size>5 activation_alpha>0.3 activation_beta>0.3
		activations=HardSigmoid,HardSigmoid,HardSigmoid activations>Relu,Relu,Relu B=- sequence_lens>i2`},
	{"^RNN$", "W=f1x2x3 R=f1x2x2"},
	{"^GRU$", "W=f1x6x3 R=f1x6x2"},
	{"^LSTM$", "W=f1x8x3 R=f1x8x2"},
	{"QuantizeLSTM", "W=u1x3x8 R=u1x2x8 .*_scale=f1 .*_zero_point=u1"},
	{"^(Gather|Scatter)|ArrayFeature", "indices=l2x4x4x4 Y=l2 reduction>add"},
	{"ND$", "indices=l2x1 updates=f2x4x4x4"},
	{"^(com.microsoft.Fused)?Gemm$", "A=f4x4 B=f4x4 C=f4"},
	{"QGemm", "C=i4"},
	{"Fused(Conv|Gemm|MatMulActivation)", "activation=HardSigmoid activation>Relu activation_params>0.1,0.2"},
	{"GridSample", "grid=f2x3x3x2 Grid=f2x3x3x2 mode>nearest padding_mode>border"},
	{"^Loop$", "M=l cond=b body=carryNeg body>carryAbs"},
	{"^Scan$", "sequence_lens=- body=Neg num_scan_inputs=1 .*directions>1 scan_.*_axes>1"},
	{"Loss$", "target=l2x4x4 labels=l2x4x4 reduction>sum"},
	{"^NonMaxSuppression$", "boxes=f1x3x4 scores=f1x1x3"},
	{"^OneHot$", "indices=l2x3 depth=l:4 values=f2 axis>1"},
	{"^Optional", "input=f4"},
	{"^Pad$", "pads=l[0,0,1,1,0,0,1,1] paddings=0,0,1,1,0,0,1,1 mode>edge"},
	{"^Random", "shape=2,2"},
	{"^Range$", "start=f limit=f delta=f"},
	{"^(Resize|Upsample)$", `scales=f[1,1,2,2] roi=f8 height_scale=2 width_scale=2 mode>linear sizes>l[2,4,3,3]
		coordinate_transformation_mode=tf_crop_and_resize coordinate_transformation_mode>asymmetric
		nearest_mode>ceil keep_aspect_ratio_policy>not_larger`},
	{"^RoiAlign$", "rois=f3x4 batch_indices=l3 mode>max coordinate_transformation_mode>output_half_pixel"},
	{"RotaryEmbedding", "X=f1x3x8 input=f1x3x8 cos_cache=f9x2 sin_cache=f9x2 position_ids=l1x3 num_heads>1 rotary_embedding_dim>2"},
	{"^Slice$", "starts=l[1] ends=l[3] starts>0 ends>1"},
	{"^Split$", "outputs=2 split>2,0"},
	{"^Unsqueeze$", "axes=l[0]"},
	{"^Squeeze$", "data=f1x1x4"},
	{"^TensorScatter$", "write_indices=l2 mode>circular axis>1"},
	{"^TfIdfVectorizer$", `X=l6 mode=TFIDF mode>IDF min_gram_length=1 max_gram_length=2 max_gram_length>1 max_skip_count=0
		ngram_counts=0,2 ngram_indexes=0,1,2 pool_int64s=1,2,1,2`},
	{"^Tile$", "repeats=l[1,1,2,1] tiles=f:2 axis=f:1"},
	{"^TopK$", "K=l[2] k=2"},
	{"^Transpose$", "perm>0,2,1,3"},
	{"Scaler", "offset=1 scale=2"},
	{"BiasSplitGelu", "bias=f4"},
	{"DynamicQuantize(MatMul|Linear)", "A=f4x4 x=f4"},
	{"microsoft.Q?Attention", "input=f1x3x4 weights=f4x12 bias=f12 mask_index=i1x3 qkv_hidden_sizes>2,2,8"},
	{"QAttention", "input=u1x3x4 weight=u4x12"},
	{"MultiHeadAttention", "query=f1x3x4 key=f1x3x4 value=f1x3x4 key_padding_mask=i1x3"},
	{"GroupQueryAttention", `query=f1x3x8 key=f1x3x4 value=f1x3x4 kv_num_heads=1 seqlens_k=i1 total_sequence_length=i
		do_rotary=1 cos_cache=f9x2 sin_cache=f9x2 local_window_size>2 smooth_softmax>1 [kv]_quant_type>PER_TENSOR
		[kv]_scale=- [kv]_scale>f`},
	{"EmbedLayerNormalization", ".*_ids=i1x3 .*_embedding=f9x4 .*_embedding_quant=u9x4 (gamma|beta)_quant=u4 outputs=2"},
	{"QEmbedLayerNormalization", "segment_embedding=u9x4"},
	{"MatMulNBits", "A=f2x32 B=U2x1x16 scales=F2 K=32 N=2 block_size=32 bias>f2 zero_points>U2x1 bits>8 block_size>16"},
	{"GatherBlockQuantized", "data=U2x64 indices=l3 scales=F2x1 zero_points>U2x1 bits>8 block_size>64 quantize_axis>0"},
}

// sample is a node in the spellings of the recipes. An input spelt "-" is absent.
type sample struct {
	schema
	given, tried map[string]string
	attributes   map[string]string
	kinds        map[string]string
	outputs      int
}

func sampleOf(s schema) sample {
	x := sample{schema: s, given: map[string]string{}, tried: map[string]string{}, kinds: map[string]string{}, outputs: 1}
	names := append([]string{"outputs"}, s.inputs...)
	for _, a := range s.attributes {
		names, x.kinds[a.name] = append(names, a.name), a.kind
	}
	for _, recipe := range recipes {
		if ops := regexp.MustCompile(recipe.ops); !ops.MatchString(s.op) && !ops.MatchString(s.String()) {
			continue
		}
		for word := range strings.FieldsSeq(recipe.words) {
			at := strings.IndexAny(word, "=>")
			pattern, into := regexp.MustCompile("^"+word[:at]+"$"), map[byte]map[string]string{'=': x.given, '>': x.tried}[word[at]]
			for _, name := range names {
				if pattern.MatchString(name) {
					into[name] = word[at+1:]
				}
			}
		}
	}
	x.outputs, _ = strconv.Atoi(cmp.Or(x.given["outputs"], "1"))
	x.attributes = maps.Clone(x.given)
	maps.DeleteFunc(x.attributes, func(name, spelling string) bool { return x.kinds[name] == "" || spelling == "-" })
	return x
}

func (s sample) with(a attributeSchema, spelling string) sample {
	s.attributes, s.kinds = maps.Clone(s.attributes), maps.Clone(s.kinds)
	if strings.HasPrefix(a.name, "value") || a.name == "sparse_value" { // a Constant has just one
		delete(s.attributes, "value")
	}
	s.attributes[a.name], s.kinds[a.name] = spelling, a.kind
	return s
}

// another returns a value that the attribute does not have yet.
func (s sample) another(a attributeSchema) string {
	present := cmp.Or(s.attributes[a.name], a.otherwise, "0")
	if tried := s.tried[a.name]; tried != "" && tried != present {
		return tried
	}
	switch number, _ := strconv.Atoi(present); {
	case a.kind == "int" && present == "1" && !strings.Contains(a.name, "group") && !a.required:
		return "0"
	case a.kind == "int":
		return strconv.Itoa(number + 1)
	case a.kind == "graph":
		return "Abs"
	}
	return "3"
}

// toggled adds an optional input, or takes it away.
func (s sample) toggled(name string) sample {
	s.given = maps.Clone(s.given)
	if s.input(name) != "-" {
		s.given[name] = "-"
	} else {
		s.given[name] = cmp.Or(tensorSpelling.FindString(s.tried[name]), "l[1]")
	}
	return s
}

func (s sample) input(name string) string {
	if s.optional[name] {
		return cmp.Or(s.given[name], "-")
	}
	return cmp.Or(s.given[name], "f2x4x4x4")
}

func (s sample) encode(t *testing.T) []byte {
	n, g := &onnxwire.Node{Op: s.op}, &onnxwire.Graph{}
	if dot := strings.LastIndex(s.op, "."); dot >= 0 {
		n.Domain, n.Op = s.op[:dot], s.op[dot+1:]
	}
	for _, name := range s.inputs {
		spellings := tensorSpelling.FindAllString(s.input(name), -1)
		if spellings == nil && s.optional[name] {
			n.Inputs = append(n.Inputs, "")
		}
		for i, spelling := range spellings {
			n.Inputs = append(n.Inputs, addTensor(g, name+strings.Repeat("'", i), spelling))
		}
	}
	for name, spelling := range s.attributes {
		n.Attributes = append(n.Attributes, attributeOf(name, s.kinds[name], spelling))
	}
	for i := range s.outputs {
		n.Outputs = append(n.Outputs, "result"+strconv.Itoa(i))
		g.Outputs = append(g.Outputs, &onnxwire.ValueInfo{Name: n.Outputs[i]})
	}
	g.Nodes = []*onnxwire.Node{n}
	data, err := onnxwire.Encode(&onnxwire.Model{IRVersion: 10, Graph: g, Opsets: []onnxwire.Opset{{Domain: n.Domain, Version: int64(s.opset)}}})
	require.NoError(t, err)
	return data
}

var (
	tensorSpelling = regexp.MustCompile(`[fliubesFU](\[.*\]|[:\dx]*)`)
	numberSpelling = regexp.MustCompile(`-?[\d.]+(e-\d+)?`)
)

func numbers[T int64 | float32](spelling string) (list []T) {
	for _, word := range numberSpelling.FindAllString(spelling, -1) {
		number, _ := strconv.ParseFloat(word, 64)
		list = append(list, T(number))
	}
	return list
}

func addTensor(g *onnxwire.Graph, name, spelling string) string {
	kind := map[string]onnxwire.DataType{
		"f": onnxwire.Float, "s": onnxwire.Float, "l": onnxwire.Int64, "i": onnxwire.Int32,
		"u": onnxwire.Uint8, "b": onnxwire.Bool, "e": onnxwire.Float8E8M0,
	}[strings.ToLower(spelling[:1])]
	listed, shape := numbers[int64](spelling), []int64(nil)
	if strings.Contains(spelling, "[") {
		shape = []int64{int64(len(listed))}
	}
	switch constant := strings.ContainsAny(spelling, "[:"); {
	case constant && kind == onnxwire.Float:
		g.Initializers = append(g.Initializers, onnxwire.FloatTensor(name, shape, numbers[float32](spelling)...))
	case constant:
		g.Initializers = append(g.Initializers, onnxwire.Int64Tensor(name, shape, listed...))
	case spelling[0] == 'F' || spelling[0] == 'U':
		weight := &onnxwire.Tensor{Name: name, DataType: kind, Dims: listed}
		size, _ := weight.Size()
		weight.Raw, g.Initializers = make([]byte, size), append(g.Initializers, weight)
	case spelling == "s":
		items := onnxwire.TensorInfo(name, kind).Type
		g.Inputs = append(g.Inputs, &onnxwire.ValueInfo{Name: name, Type: &onnxwire.Type{Kind: onnxwire.SequenceType, Elem: items}})
	default:
		g.Inputs = append(g.Inputs, onnxwire.TensorInfo(name, kind, listed...))
	}
	return name
}

func attributeOf(name, kind, spelling string) *onnxwire.Attribute {
	ints, floats := numbers[int64](spelling), numbers[float32](spelling)
	switch kind {
	case "int":
		return onnxwire.IntAttr(name, append(ints, 0)[0])
	case "float":
		return onnxwire.FloatAttr(name, append(floats, 0)[0])
	case "ints":
		return onnxwire.IntsAttr(name, ints...)
	case "floats":
		return &onnxwire.Attribute{Name: name, Kind: onnxwire.KindFloats, Floats: floats}
	case "strings":
		return &onnxwire.Attribute{Name: name, Kind: onnxwire.KindStrings, Strings: strings.Split(spelling, ",")}
	case "tensor":
		return onnxwire.TensorAttr(name, onnxwire.FloatTensor("", []int64{1}, append(floats, 0)[0]))
	case "sparse_tensor":
		return &onnxwire.Attribute{Name: name, Kind: onnxwire.KindSparseTensor, Sparse: &onnxwire.SparseTensor{
			Values: onnxwire.FloatTensor("", []int64{1}, 1), Indices: onnxwire.Int64Tensor("", []int64{1}, 0), Dims: []int64{2},
		}}
	case "graph":
		return onnxwire.GraphAttr(name, bodyOf(name, spelling))
	}
	return onnxwire.StringAttr(name, spelling)
}

// bodyOf returns a branch or a body that applies one op, or else the body of a Loop.
func bodyOf(attribute, function string) *onnxwire.Graph {
	value := func(name string) *onnxwire.ValueInfo { return onnxwire.TensorInfo(name, onnxwire.Float) }
	g := &onnxwire.Graph{Inputs: []*onnxwire.ValueInfo{value("in")}, Outputs: []*onnxwire.ValueInfo{value("out")}}
	if attribute != "body" {
		g.Inputs, g.Initializers = nil, []*onnxwire.Tensor{onnxwire.FloatTensor("in", nil, 2)}
	}
	if name, carries := strings.CutPrefix(function, "carry"); carries {
		function = name
		g.Inputs, g.Outputs = append([]*onnxwire.ValueInfo{value("trip"), value("more")}, g.Inputs...), append([]*onnxwire.ValueInfo{value("more")}, g.Outputs...)
	}
	g.Nodes = []*onnxwire.Node{{Op: function, Inputs: []string{"in"}, Outputs: []string{"out"}}}
	return g
}

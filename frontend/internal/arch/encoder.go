package arch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/sentence"
)

// An encoder's dimensions, named as ONNX exports of the same models name them.
const (
	batchDim    = "batch_size"
	sequenceDim = "sequence_length"
)

// paddingScore is added to the scores of padding. It gives a weight of exactly 0, and unlike
// infinity it survives fp16 and quantization.
const paddingScore = -10000

// encoder builds a graph from input_ids and attention_mask to embeddings.
type encoder struct {
	scope
	ids  *ir.Value
	mask *ir.Value // [batch, sequence]: 1 for a token and 0 for padding
	bias *ir.Value // the same for attention scores: 0 or paddingScore
}

func buildEncoder(m *model.Model, c *checkpoint.Checkpoint, w *weights, bindings []map[string]int) error {
	if len(bindings) == 0 {
		bindings = []map[string]int{nil}
	}
	for _, dims := range bindings {
		shape, name, err := bindEncoder(dims, c.Config.TrainedContext)
		if err != nil {
			return err
		}
		e := &encoder{scope: scope{b: &ir.Builder{}, config: &c.Config, weights: w}}
		e.declareInputs(ir.Type{DType: ir.I64, Shape: shape})
		e.declareOutputs(bert(e), c.Recipe)
		graph, err := e.b.Graph()
		if err != nil {
			return err
		}
		if len(bindings) == 1 {
			name = "main"
		}
		m.Entries = append(m.Entries, &model.Entry{Name: name, Graph: graph})
	}
	if c.Recipe == nil {
		return nil
	}
	return (&sentence.Recipe{Prompt: c.Recipe.Prompt}).Attach(m) // the graph has the head
}

// bindEncoder returns the shape of the inputs, and a name that tells this binding from others.
func bindEncoder(dims map[string]int, positions int) (ir.Shape, string, error) {
	shape := ir.Shape{ir.Named(batchDim, 0), ir.Named(sequenceDim, positions)}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(dims)) {
		axis := slices.Index([]string{batchDim, sequenceDim}, name)
		if axis < 0 {
			return nil, "", option.Errorf("‹dim› %s: the model's dimensions are %s and %s", name, batchDim, sequenceDim)
		}
		if err := checkpoint.InRange("‹dim› "+name, dims[name], 1, []int{checkpoint.MaxWidth, positions}[axis]); err != nil {
			return nil, "", err
		}
		shape[axis] = ir.Fixed(dims[name])
		names = append(names, fmt.Sprintf("%s=%d", name, dims[name]))
	}
	return shape, cmp.Or(strings.Join(names, ","), "main"), nil
}

func (e *encoder) declareInputs(t ir.Type) {
	e.ids = e.b.Input("input_ids", t)
	e.mask = e.emit("mask", op.Cast{To: ir.F32}, e.b.Input("attention_mask", t))
	padding := e.emit("mask_padding", op.Sub, scalar(1), e.mask)
	e.bias = e.emit("mask_bias", op.Mul, padding, scalar(paddingScore))
}

func (e *encoder) declareOutputs(h *ir.Value, recipe *sentence.Recipe) {
	if recipe == nil {
		e.b.Output("last_hidden_state", h)
	} else {
		e.b.Output(sentence.Output, recipe.Head.Emit(e.b, h, e.mask))
	}
}

func (e *encoder) layer(i int) *encoder {
	l := *e
	l.scope = e.block(i)
	return &l
}

// embed sums the embeddings of each token, of its position and of the first segment.
func (e *encoder) embed() *ir.Value {
	h := e.emit("token_embd", op.Gather{}, e.matrix("token_embd"), e.ids)
	if e.has("token_types.weight") {
		first := func(t *checkpoint.Tensor) *ir.Constant { return t.Slice(0, 1).Plain() }
		h = e.emit("token_types", op.Add, h, e.constant("token_types.weight", first))
	}
	var length *ir.Value
	if d := e.ids.Dim(1); d.Known() {
		length = op.Ints(d.Size)
	} else {
		length = e.emit("length", op.Gather{}, e.emit("shape", op.Shape{}, e.ids), op.Ints(1))
	}
	table := e.constant("position_embd.weight", (*checkpoint.Tensor).Plain)
	return e.emit("position_embd", op.Add, h, e.emit("positions", op.Slice{}, table, op.Ints(0), length))
}

func (e *encoder) layerNorm(name string, x *ir.Value) *ir.Value {
	width := ir.Fixed(e.config.Width)
	return e.emit(name, op.LayerNorm{Axis: -1, Eps: float32(e.config.Eps)}, x, e.vector(name+".weight", width), e.vector(name+".bias", width))
}

// attention lets every token see every other, and projects the result.
func (e *encoder) attention(q, k, v *ir.Value) *ir.Value {
	c, swap := e.config, op.Transpose{Perm: []int{0, 2, 1, 3}}
	heads := func(name string, x *ir.Value) *ir.Value {
		return e.emit(name+".heads", swap, e.emit(name+".split", op.Reshape{}, x, op.Ints(0, 0, c.Heads, c.HeadDim)))
	}
	bias := e.emit("attn_mask", op.Unsqueeze{}, e.bias, op.Ints(1, 2))
	x := e.emit("attn", op.Attention{Scale: e.attentionScale()}, heads("attn_q", q), heads("attn_k", k), heads("attn_v", v), bias)
	x = e.emit("attn.joined", op.Reshape{}, e.emit("attn.tokens", swap, x), op.Ints(0, 0, c.Heads*c.HeadDim))
	return e.linear("attn_output", x)
}

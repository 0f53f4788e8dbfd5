package arch

import (
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// gemma4Settings are Gemma 4's own.
type gemma4Settings struct {
	sharing       int  // the last layers, which attend to the keys and values of earlier ones
	inputWidth    int  // of each layer's own input; 0 if there is none
	keysAreValues bool // a layer without a window may lack a projection for its values
}

// gemma4 is Gemma 3 with larger heads in the layers without a window, an input of its own for each
// layer, and last layers that share the cache of earlier ones. Those leave nothing behind for
// later tokens, so they compute only the rows whose logits are wanted.
func gemma4(d *decoder) *ir.Value {
	own, layers := d.config.Own.(gemma4Settings), d.layers()
	storing := len(layers) - own.sharing
	h := d.embed()
	inputs := d.layerInputs(h, own.inputWidth, storing)
	last := map[*checkpoint.RoPE]*sharedLayer{} // each kind of layer has its own RoPE
	for i, l := range layers {
		var mixed *ir.Value
		if i < storing {
			mixed = l.attendNormalized(l.norm("attn_norm", h), own.keysAreValues && l.HeadDim != 0)
			last[l.RoPE] = &sharedLayer{attention: mixed.Def}
		} else {
			h = d.narrow(h)
			mixed = l.attendShared(l.norm("attn_norm", h), last[l.RoPE])
		}
		h = l.residual("attn_residual", h, l.norm("post_attention_norm", l.linear("attn_output", mixed)))
		h = l.residual("ffn_residual", h, l.norm("post_ffw_norm", l.feedForward(l.norm("ffn_norm", h))))
		if inputs != nil {
			gate := l.emit("inp_act", l.config.Activation, l.linear("inp_gate", h))
			h = l.residual("inp_residual", h, l.norm("post_norm", l.linear("proj", l.emit("inp_gated", op.Mul, gate, inputs[i]))))
		}
		if l.has("layer_output_scale.weight") {
			h = l.emit("layer_output_scale", op.Mul, h, l.shaped("layer_output_scale.weight", nil, 1))
		}
	}
	return d.logits(h)
}

// attendNormalized normalizes each head of the queries, of the keys, and without a gain of the values.
func (l layer) attendNormalized(x *ir.Value, mayLackValues bool) *ir.Value {
	var q, k, v *ir.Value
	if mayLackValues && l.has("attn_k.weight") && !l.has("attn_v.weight") {
		q, k = l.linear("attn_q", x), l.linear("attn_k", x)
		v = k
	} else {
		q, k, v = l.project(x)
	}
	return l.attend(l.headNorm("attn_q_norm", q), l.headNorm("attn_k_norm", k), l.groupNorm("attn_v_norm", v, l.config.KVHeads))
}

// A sharedLayer is a layer of the cache that later ones attend to.
type sharedLayer struct {
	attention *ir.Node
	tables    []*ir.Value // RoPE's, for the wanted rows
}

// attendShared lets the wanted rows, which are all that x has, attend to an earlier layer's keys and values.
func (l layer) attendShared(x *ir.Value, earlier *sharedLayer) *ir.Value {
	d := l.decoder
	if earlier == nil {
		l.b.Fail(fmt.Errorf("%sattn is to share the keys and values of an earlier layer of its kind, and there is none", l.prefix))
	}
	if l.b.Err() != nil {
		return x
	}
	for _, name := range []string{"attn_k.weight", "attn_k.bias", "attn_v.weight", "attn_v.bias", "attn_k_norm.weight"} {
		if l.has(name) {
			l.take(name) // published files have these, and nothing reads them
		}
	}
	for _, table := range d.tables[l.RoPE].queries[len(earlier.tables):] {
		earlier.tables = append(earlier.tables, d.wanted(table.Name+".wanted", table))
	}
	q := l.rotate("attn_q_rope", l.headNorm("attn_q_norm", l.linear("attn_q", x)), earlier.tables)
	return l.emit("attn", earlier.attention.Op, slices.Concat([]*ir.Value{q}, earlier.attention.In[1:], []*ir.Value{d.logitRows})...)
}

// layerInputs returns each layer's own input: its part of a row of a second table, plus its part of
// a projection of the embeddings. Those after the first storing layers have only the wanted rows.
func (d *decoder) layerInputs(embedded *ir.Value, width, storing int) []*ir.Value {
	if width == 0 {
		return nil
	}
	const table, projection = "per_layer_token_embd", "per_layer_model_proj"
	sharing := len(d.config.Layers) - storing
	if own, usual := d.tensor(table+".weight"), d.tensor(checkpoint.Embedding); own != nil && usual != nil && own.Rows() < usual.Rows() {
		d.b.Fail(fmt.Errorf("the tensor %s has rows for %d of the %d tokens", own.Name, own.Rows(), usual.Rows()))
	}
	rows := d.emit(table, op.Gather{}, d.constant(table+".weight", (*checkpoint.Tensor).Table), d.tokens)
	if sharing == 0 {
		return d.mixInputs(projection, embedded, rows, storing, width)
	}
	d.unfuse(projection, 1, part{projection, storing * width}, part{projection + "_shared", sharing * width})
	halves := d.split(table+".half", rows, storing*width, sharing*width)
	return append(d.mixInputs(projection, embedded, halves[0], storing, width),
		d.mixInputs(projection+"_shared", d.wanted("token_embd.wanted", embedded), d.wanted(table+".wanted", halves[1]), sharing, width)...)
}

func (d *decoder) mixInputs(name string, embedded, rows *ir.Value, layers, width int) []*ir.Value {
	x := d.scaled(name+".scaled", d.linear(name, embedded), 1/math.Sqrt(float64(d.config.Width)))
	x = d.groupNorm(name+".norm", x, layers, d.vector("per_layer_proj_norm.weight", ir.Fixed(width)))
	x = d.emit(name+".sum", op.Add, x, d.scaled(name+".rows", rows, math.Sqrt(float64(width))))
	return d.split(name+".input", d.scaled(name+".mean", x, 1/math.Sqrt2), slices.Repeat([]int{width}, layers)...)
}

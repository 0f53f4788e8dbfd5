package arch

import (
	"math"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/sentence"
)

var embeddingGemmaPrompts = map[string]string{"query": "task: search result | query: ", "document": "title: none | text: "}

// embeddingGemma is Gemma 3 with attention in both directions.
func embeddingGemma(e *encoder) *ir.Value {
	h := e.scaled("token_embd_scale", e.embed(), math.Sqrt(float64(e.config.Width)))
	for _, l := range e.layers() {
		h = l.residual("attn_residual", h, l.norm("post_attention_norm", l.attention(l.project(l.norm("attn_norm", h)))))
		h = l.residual("ffn_residual", h, l.norm("post_ffw_norm", l.feedForward(l.norm("ffn_norm", h))))
	}
	return e.norm("output_norm", h)
}

// finishEmbeddingGemma puts the file's dense layers between the pooling and the scaling to length 1.
func finishEmbeddingGemma(s gguf.Settings, c *checkpoint.Checkpoint) {
	finishGemma3(s, c)
	if c.Recipe == nil {
		return
	}
	if c.Tensors["dense_2.weight"] == nil {
		c.Notes.Warn("no-dense-layers", "the file lacks the two dense layers that follow EmbeddingGemma's pooling, so its vectors "+
			"are not those of the published model: give the model's folder, or convert it with its dense modules")
	}
	for _, name := range []string{"dense_2", "dense_3"} {
		t := c.Tensors[name+".weight"]
		if t == nil {
			continue
		}
		delete(c.Tensors, name+".weight")
		s.Expect(name+"_feat_in", float64(t.Shape[len(t.Shape)-1]))
		s.Expect(name+"_feat_out", float64(t.Outputs()))
		weights, err := t.Floats()
		s.Fail(err)
		dense := sentence.Layer{Kind: sentence.Dense, Outputs: t.Outputs(), Weight: slices.Clone(ir.FromSlice(weights).Data)}
		c.Recipe.Head.Layers = slices.Insert(c.Recipe.Head.Layers, len(c.Recipe.Head.Layers)-1, dense)
	}
}

package server

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/kv"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/llm"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

const chatML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

// A reciter is a served model that writes a script, a byte or a marker at a time. Where a grammar
// forbids a token of it, the lowest byte that is allowed takes its place, but never white space.
type reciter struct {
	*Server
	t      *testing.T
	script []int32
	seen   []int32 // the last sequence's tokens
	first  int     // the position whose logits give the script's first token
}

// newReciter gives the markers of reasoning and calls that kind; normal ones have no token at all.
func newReciter(t *testing.T, markers model.TokenKind, template string, recommended ...model.Sampling) *reciter {
	data := &model.Tokenizer{Algorithm: model.RankedMerges, ByteLevel: true, BOS: -1, EOS: 256, Unknown: -1, Pad: -1, EndIDs: []int32{256}, ChatTemplate: template}
	for b := range 256 {
		data.Vocabulary.Add(string([]byte{byte(b)}), model.NormalToken)
	}
	data.Vocabulary.Add("<|im_end|>", model.ControlToken)
	data.Vocabulary.Add("<|im_start|>", model.ControlToken)
	for _, marker := range []string{"<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "[ARGS]"} {
		if markers != model.NormalToken {
			data.Vocabulary.Add(marker, markers)
		}
	}
	rows, g := ir.Named("rows", 512), &ir.Graph{}
	for _, name := range []string{model.InputTokens, model.InputPositions, model.InputSequences, model.InputLogitRows} {
		if name == model.InputLogitRows {
			rows = ir.Named("wanted", 8)
		}
		g.Inputs = append(g.Inputs, &ir.Value{Name: name, Type: ir.Type{DType: ir.I32, Shape: ir.Shape{rows}}})
	}
	g.Outputs = []ir.Output{{Name: "logits", Value: &ir.Value{Type: ir.Type{DType: ir.F32, Shape: ir.Shape{rows, ir.Fixed(data.Vocabulary.Len())}}}}}
	source := &model.Model{
		Tokenizer: data, Entries: []*model.Entry{{Name: "prefill", Graph: g}},
		Language: &model.Language{Cache: kv.Spec{Layers: []kv.Geometry{{Heads: 1, Dim: 2}}}, Context: 1024, Chunk: 1},
	}
	for _, s := range recommended {
		require.NoError(t, source.SetSampling(s))
	}
	r := &reciter{t: t, seen: make([]int32, 1024)}
	m, err := llm.New(source, r, llm.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	r.Server = New(m, Options{})
	return r
}

func (r *reciter) Name() string                            { return "reciter" }
func (r *reciter) Close() error                            { return nil }
func (r *reciter) Load(*model.Entry) (model.Runner, error) { return r, nil }

func (r *reciter) Run(_ context.Context, inputs []*ir.Tensor, _ model.State) ([]*ir.Tensor, error) {
	positions, width := ir.View[int32](inputs[1]), r.model.Tokenizer().Size()
	for row, token := range ir.View[int32](inputs[0]) {
		r.seen[positions[row]] = token
	}
	logits := ir.NewTensor(ir.F32, inputs[3].Len(), width)
	for i, row := range ir.View[int32](inputs[3]) {
		if r.first < 0 {
			r.first = int(positions[row])
		}
		scores := ir.View[float32](logits)[i*width:][:width]
		for b := range ' ' + 1 {
			scores[b] = -1
		}
		scores[r.script[min(int(positions[row])-r.first, len(r.script)-1)]] = 4
	}
	return []*ir.Tensor{logits}, nil
}

func (r *reciter) tokens(text string) []int32 {
	ids, err := r.model.Tokenizer().Encode(text, tokenizer.Options{ParseSpecial: true})
	require.NoError(r.t, err)
	return ids
}

// prompt returns the last prompt. What the cache had of it must come from the one before.
func (r *reciter) prompt() (text string) {
	for _, id := range r.seen[:r.first+1] {
		text += r.model.Tokenizer().Piece(id)
	}
	return text
}

func (r *reciter) learn(script string) {
	r.script, r.first = slices.Concat(r.tokens(script), []int32{256}), -1
}

type heard struct{ reasoning, content, calls, finish string }

func (h *heard) add(message *reply, finish nullable) {
	h.reasoning, h.content, h.finish = h.reasoning+message.Reasoning, h.content+valueOr(message.Content, ""), string(finish)
	for _, call := range message.ToolCalls {
		h.calls += call.Function.Name + call.Function.Arguments
	}
}

// hear asks for a chat with those fields, whole and streamed, and demands that both agree.
func (r *reciter) hear(script, fields string) (whole heard) {
	r.t.Helper()
	r.learn(script)
	choice := answer[completion[chatChoice]](r.t, r.Server, chatPath, "{"+fields+"}").Choices[0]
	whole.add(choice.Message, choice.Finish)
	var streamed heard
	for _, event := range events(r.t, call(r.Server, chatPath, "{"+fields+`, "stream": true}`).Body.String()) {
		streamed.add(event.Choices[0].Delta, event.Choices[0].Finish)
	}
	require.Equal(r.t, whole, streamed)
	return whole
}

package llm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/sentence"
	"github.com/seam/seam/runtime/session"
)

// unboundEncoderTokens limits a text for an encoder whose length is not bound. ONNX files do not
// say how many positions they know, and this is what nearly all encoders have.
const unboundEncoderTokens = 512

// encoderInputs gives each input of a text encoder at one position; token is -1 in the padding.
var encoderInputs = map[string]func(position int, token, pad int32) int64{
	"input_ids": func(_ int, token, pad int32) int64 {
		if token < 0 {
			return int64(pad)
		}
		return int64(token)
	},
	"attention_mask": func(_ int, token, _ int32) int64 { return int64(min(token+1, 1)) },
	"token_type_ids": func(int, int32, int32) int64 { return 0 },
	"position_ids":   func(position int, _, _ int32) int64 { return int64(position) },
}

// An encoder embeds with a model like BERT, padding each text to the shortest entry that holds it.
type encoder struct {
	session *session.Session
	sizes   []encoderSize // shortest first
	pad     int32
}

type encoderSize struct {
	inputs        []*ir.Value
	output        int
	batch, length int
	padded        bool
}

func newEncoder(s *session.Session, pad int32) (*encoder, error) {
	found := &encoder{session: s, pad: pad}
	signatures, err := s.Signatures("")
	if err != nil {
		return nil, err
	}
	for _, signature := range signatures {
		size, err := describeEncoder(signature)
		if err != nil {
			return nil, fmt.Errorf("the model is neither a language model nor a text encoder: %w", err)
		}
		found.sizes = append(found.sizes, size)
	}
	slices.SortStableFunc(found.sizes, func(a, b encoderSize) int {
		return cmp.Or(cmp.Compare(a.length, b.length), cmp.Compare(a.batch, b.batch))
	})
	return found, s.Load("")
}

func describeEncoder(g session.Signature) (size encoderSize, _ error) {
	for _, v := range g.Inputs {
		if encoderInputs[v.Name] == nil || v.Rank() != 2 {
			return size, fmt.Errorf("no text can fill its input %q", v.Name)
		}
	}
	if len(g.Inputs) == 0 || len(g.Outputs) == 0 {
		return size, fmt.Errorf("it has %d inputs and %d outputs", len(g.Inputs), len(g.Outputs))
	}
	length := g.Inputs[0].Dim(1)
	return encoderSize{
		inputs: g.Inputs,
		output: embeddingOutput(g.Outputs),
		batch:  max(g.Inputs[0].Dim(0).Size, 1),
		length: cmp.Or(max(length.Size, length.Max), unboundEncoderTokens),
		padded: length.Known(),
	}, nil
}

// embeddingOutput prefers the graph's own vector, then its hidden states by their usual names.
func embeddingOutput(outputs []*ir.Value) int {
	for _, name := range []string{sentence.Output, "last_hidden_state", "token_embeddings"} {
		if i := slices.IndexFunc(outputs, func(o *ir.Value) bool { return o.Name == name }); i >= 0 {
			return i
		}
	}
	return 0
}

// capacity is the most tokens that any entry holds.
func (e *encoder) capacity() int { return e.sizes[len(e.sizes)-1].length }

func (e *encoder) embed(ctx context.Context, tokens []int32) ([]float32, error) {
	states, err := e.states(ctx, tokens)
	if err != nil {
		return nil, err
	}
	sum := make([]float32, states.Shape[len(states.Shape)-1])
	for row := range slices.Chunk(ir.View[float32](states), len(sum)) {
		accumulate(sum, row)
	}
	return sum, nil
}

func (e *encoder) states(ctx context.Context, tokens []int32) (*ir.Tensor, error) {
	at := slices.IndexFunc(e.sizes, func(s encoderSize) bool { return s.length >= len(tokens) })
	if at < 0 {
		return nil, &RequestError{option.Errorf("the text has %d tokens but the encoder takes %d; shorten it, or compile with a longer ‹dim›",
			len(tokens), e.capacity())}
	}
	size := e.sizes[at]
	outputs, err := e.session.Run(ctx, "", size.fill(tokens, e.pad)...)
	if err != nil {
		return nil, err
	}
	states, err := outputs[size.output].Plain()
	if err != nil {
		return nil, err
	}
	return firstText(states, len(tokens))
}

// fill puts the text in every row of the batch.
func (s encoderSize) fill(tokens []int32, pad int32) (inputs []*ir.Tensor) {
	length := len(tokens)
	if s.padded {
		length = s.length
	}
	for _, v := range s.inputs {
		row := make([]int64, length)
		for i := range row {
			token := int32(-1)
			if i < len(tokens) {
				token = tokens[i]
			}
			row[i] = encoderInputs[v.Name](i, token, pad)
		}
		t := ir.NewTensor(v.DType, s.batch, length)
		t.SetInts(slices.Repeat(row, s.batch))
		inputs = append(inputs, t)
	}
	return inputs
}

// firstText returns the first text's part of an output, without its padding.
func firstText(output *ir.Tensor, tokens int) (*ir.Tensor, error) {
	var shape []int
	if rank := len(output.Shape); rank == 2 {
		shape = []int{1, output.Shape[1]}
	} else if rank == 3 {
		shape = []int{1, tokens, output.Shape[2]}
	}
	if shape == nil || output.Len() < max(1, ir.Count(shape)) {
		return nil, fmt.Errorf("the encoder's output is %v, not [batch, tokens, width] or [batch, width]", output.Type())
	}
	return ir.FromFloats(ir.F32, output.Floats()[:ir.Count(shape)], shape...), nil
}

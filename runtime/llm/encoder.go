package llm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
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
	sizes []encoderSize // shortest first
	pad   int32
}

type encoderSize struct {
	inputs        []*ir.Value
	runner        model.Runner
	output        int
	batch, length int
	padded        bool
}

func newEncoder(source *model.Model, e model.Engine, pad int32) (*encoder, error) {
	found := &encoder{pad: pad}
	for _, entry := range source.Entries {
		size, err := describeEncoder(entry.Graph)
		if err != nil {
			return nil, fmt.Errorf("the model is neither a language model nor a text encoder: %w", err)
		}
		if size.runner, err = e.Load(entry); err != nil {
			return nil, err
		}
		found.sizes = append(found.sizes, size)
	}
	slices.SortStableFunc(found.sizes, func(a, b encoderSize) int {
		return cmp.Or(cmp.Compare(a.length, b.length), cmp.Compare(a.batch, b.batch))
	})
	return found, nil
}

func describeEncoder(g *ir.Graph) (size encoderSize, _ error) {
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
		output: max(0, slices.IndexFunc(g.Outputs, func(o ir.Output) bool { return o.Name == "sentence_embedding" })),
		batch:  max(g.Inputs[0].Dim(0).Size, 1),
		length: cmp.Or(max(length.Size, length.Max), unboundEncoderTokens),
		padded: length.Known(),
	}, nil
}

func (e *encoder) embed(ctx context.Context, tokens []int32) ([]float32, error) {
	at := slices.IndexFunc(e.sizes, func(s encoderSize) bool { return s.length >= len(tokens) })
	if at < 0 {
		return nil, &RequestError{fmt.Errorf("the text has %d tokens but the encoder takes %d; shorten it, or compile with a longer --dim",
			len(tokens), e.sizes[len(e.sizes)-1].length)}
	}
	size := e.sizes[at]
	outputs, err := size.runner.Run(ctx, size.fill(tokens, e.pad), nil)
	if err != nil {
		return nil, err
	}
	states, err := outputs[size.output].Plain()
	if err != nil {
		return nil, err
	}
	return pool(states, len(tokens))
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

// pool sums the first text's states over its tokens.
func pool(states *ir.Tensor, tokens int) ([]float32, error) {
	rank := len(states.Shape)
	if rank == 2 {
		tokens = 1
	}
	if (rank != 2 && rank != 3) || states.Len() < max(1, tokens*states.Shape[rank-1]) {
		return nil, fmt.Errorf("the encoder's output is %v, not [batch, tokens, width] or [batch, width]", states.Type())
	}
	sum := make([]float32, states.Shape[rank-1])
	for i, x := range states.Floats()[:tokens*len(sum)] {
		sum[i%len(sum)] += float32(x)
	}
	return sum, nil
}

package server

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"net/http"

	"github.com/seam/seam/runtime/llm"
)

// maxInputs is OpenAI's limit on the texts of one request.
const maxInputs = 2048

type embeddingRequest struct {
	Model      string `json:"model"`
	Input      texts  `json:"input"`
	Format     string `json:"encoding_format"`
	Dimensions *int   `json:"dimensions"`
	PromptName string `json:"prompt_name"`
	InputType  string `json:"input_type"`
	truncation
}

// truncation has both usual ways to ask that a long input be cut.
type truncation struct {
	Truncate bool `json:"truncate"`
	Tokens   int  `json:"truncate_prompt_tokens"`
}

func (t truncation) wanted() bool { return t.Truncate || t.Tokens == -1 }

type embeddingList struct {
	list[embedding]
	Model string `json:"model"`
	Usage struct {
		Prompt int `json:"prompt_tokens"`
		Total  int `json:"total_tokens"`
	} `json:"usage"`
}

type embedding struct {
	Object string `json:"object"`
	Index  int    `json:"index"`
	Vector vector `json:"embedding"`
}

type vector struct {
	values []float32
	base64 bool
}

func (v vector) MarshalJSON() ([]byte, error) {
	if !v.base64 {
		return json.Marshal(v.values)
	}
	data, err := binary.Append(nil, binary.LittleEndian, v.values)
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

func (s *Server) embed(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[embeddingRequest](s, w, r, notForEmbeddings)
	switch {
	case err != nil:
		return err
	case s.adaptsEmbedder(request.Model):
		return noAdapterHere()
	case len(request.Input) == 0 || len(request.Input) > maxInputs:
		return invalid("input", "give 1 to %d texts", maxInputs)
	case request.Format != "" && request.Format != "float" && request.Format != "base64":
		return invalid("encoding_format", "%q is neither float nor base64", request.Format)
	}
	like := llm.Input{Task: cmp.Or(request.PromptName, request.InputType), Truncate: request.wanted()}
	if err := s.tokenizeInputs(r.Context(), request.Input, like); err != nil {
		return err
	}
	body := embeddingList{list: list[embedding]{Object: "list"}, Model: s.embedderID()}
	for i, input := range request.Input {
		values, err := s.options.Embedder.EmbedTokens(r.Context(), input.tokens)
		if err != nil {
			return fmt.Errorf("input %d: %w", i, err)
		}
		if values, err = shorten(values, valueOr(request.Dimensions, len(values))); err != nil {
			return err
		}
		body.Data = append(body.Data, embedding{"embedding", i, vector{values, request.Format == "base64"}})
		body.Usage.Prompt += len(input.tokens)
	}
	body.Usage.Total = body.Usage.Prompt
	return writeJSON(w, http.StatusOK, body)
}

// tokenizeInputs gives every text its tokens, so that one which is far too long is refused before
// any is embedded.
func (s *Server) tokenizeInputs(ctx context.Context, inputs texts, like llm.Input) error {
	for i, input := range inputs {
		if input.tokens != nil {
			if like.Task != "" {
				return invalid("input", "a task's prompt cannot be put before token ids: give the input as text")
			}
			continue
		}
		done, err := s.takeTurn(ctx)
		if err != nil {
			return err
		}
		like.Text = input.text
		inputs[i].tokens, err = s.options.Embedder.TokenizeForEmbedding(like)
		if done(); err != nil {
			return fmt.Errorf("input %d: %w", i, err)
		}
	}
	return nil
}

// shorten keeps a vector's first dimensions, at length 1 again.
func shorten(values []float32, dimensions int) ([]float32, error) {
	if dimensions < 1 || dimensions > len(values) {
		return nil, invalid("dimensions", "must be from 1 to %d for this model", len(values))
	}
	if dimensions == len(values) {
		return values, nil
	}
	length := math.SmallestNonzeroFloat32
	for _, x := range values[:dimensions] {
		length = math.Hypot(length, float64(x))
	}
	for i := range dimensions {
		values[i] /= float32(length)
	}
	return values[:dimensions], nil
}

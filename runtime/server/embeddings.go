package server

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
)

// maxInputs is OpenAI's limit on the texts of one request.
const maxInputs = 2048

type embeddingRequest struct {
	Input      texts  `json:"input"`
	Format     string `json:"encoding_format"`
	Dimensions *int   `json:"dimensions"`
}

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
	case len(request.Input) == 0 || len(request.Input) > maxInputs:
		return invalid("input", "give 1 to %d texts", maxInputs)
	case request.Format != "" && request.Format != "float" && request.Format != "base64":
		return invalid("encoding_format", "%q is neither float nor base64", request.Format)
	}
	cards := s.cards()
	body := embeddingList{list: list[embedding]{Object: "list"}, Model: cards[len(cards)-1].ID}
	for i, input := range request.Input {
		values, tokens, err := s.embedText(r.Context(), input)
		if err != nil {
			return fmt.Errorf("input %d: %w", i, err)
		}
		if values, err = shorten(values, valueOr(request.Dimensions, len(values))); err != nil {
			return err
		}
		body.Data = append(body.Data, embedding{"embedding", i, vector{values, request.Format == "base64"}})
		body.Usage.Prompt += tokens
	}
	body.Usage.Total = body.Usage.Prompt
	return writeJSON(w, http.StatusOK, body)
}

func (s *Server) embedText(ctx context.Context, input text) (values []float32, tokens int, err error) {
	m := s.options.Embedder
	if input.tokens == nil {
		if input.tokens, err = m.TokenizeForEmbedding(input.text); err != nil {
			return nil, 0, err
		}
	}
	values, err = m.EmbedTokens(ctx, input.tokens)
	return values, len(input.tokens), err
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

package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/seam/seam/runtime/llm"
)

type rerankRequest struct {
	Model           string     `json:"model"`
	Query           string     `json:"query"`
	Documents       []document `json:"documents"`
	Top             *int       `json:"top_n"`
	ReturnDocuments bool       `json:"return_documents"`
	truncation
}

// A document arrives as a string or as an object, and leaves as an object.
type document struct {
	Text string `json:"text"`
}

func (d *document) UnmarshalJSON(data []byte) error {
	type object document
	if data[0] == '{' {
		return json.Unmarshal(data, (*object)(d))
	}
	return json.Unmarshal(data, &d.Text)
}

type ranking struct {
	Model   string   `json:"model"`
	Results []ranked `json:"results"`
}

type ranked struct {
	Index    int       `json:"index"`
	Score    float64   `json:"relevance_score"`
	Document *document `json:"document,omitempty"`
}

func (s *Server) rerank(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[rerankRequest](s, w, r, notForReranking)
	if err != nil {
		return err
	}
	top := valueOr(request.Top, len(request.Documents))
	switch empty := slices.Index(request.Documents, document{}); {
	case s.adaptsEmbedder(request.Model):
		return noAdapterHere()
	case request.Query == "":
		return invalid("query", "give the text that the documents are ranked for")
	case len(request.Documents) == 0 || len(request.Documents) > maxInputs:
		return invalid("documents", "give 1 to %d texts", maxInputs)
	case empty >= 0:
		return invalid("documents", "document %d has no text", empty)
	case top < 1:
		return invalid("top_n", "must be at least 1")
	}
	reranker, body := s.model, ranking{Model: s.options.Name}
	if reranker.Context() > 0 {
		reranker, body.Model = s.options.Embedder, s.embedderID()
	}
	for i, d := range request.Documents {
		labels, err := reranker.Classify(r.Context(), llm.Input{Text: request.Query, Pair: d.Text, Truncate: request.wanted()})
		if err != nil {
			return fmt.Errorf("document %d: %w", i, err)
		}
		if len(labels) != 1 || labels[0].Text != "" {
			return invalid("model", "it is no reranker, which gives one score for a pair of texts")
		}
		if body.Results = append(body.Results, ranked{Index: i, Score: labels[0].Score}); request.ReturnDocuments {
			body.Results[i].Document = &d
		}
	}
	slices.SortStableFunc(body.Results, func(a, b ranked) int { return cmp.Compare(b.Score, a.Score) })
	body.Results = body.Results[:min(top, len(body.Results))]
	return writeJSON(w, http.StatusOK, body)
}

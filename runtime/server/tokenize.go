package server

import (
	"cmp"
	"context"
	"net/http"
	"unicode/utf8"

	"github.com/seam/seam/runtime/llm"
	"github.com/seam/seam/runtime/llm/tokenizer"
)

// tokenizeRequest has llama.cpp's fields, then vLLM's.
type tokenizeRequest struct {
	Content      *string `json:"content"`
	AddSpecial   *bool   `json:"add_special"`
	ParseSpecial *bool   `json:"parse_special"`
	WithPieces   bool    `json:"with_pieces"`

	chatRequest
	Prompt           *string `json:"prompt"`
	AddSpecialTokens *bool   `json:"add_special_tokens"`
	ReturnStrings    bool    `json:"return_token_strs"`
}

type tokenPiece struct {
	ID    int32 `json:"id"`
	Piece any   `json:"piece"` // a string, or its bytes if it is not whole characters
}

func (s *Server) tokenize(w http.ResponseWriter, r *http.Request) error {
	request, err := readJSON[tokenizeRequest](s, w, r, notForTokenize)
	if err != nil {
		return err
	}
	tokens, err := s.requestedTokens(r.Context(), &request)
	if err != nil {
		return err
	}
	const maxPieces = 1 << 18 // each takes many times the memory of its text
	if len(tokens) > maxPieces && (request.WithPieces || request.ReturnStrings) {
		return invalid("", "it has %d tokens, and pieces are listed for up to %d; send the text in parts", len(tokens), maxPieces)
	}
	t := s.model.Tokenizer()
	body := fields{"tokens": append([]int32{}, tokens...), "count": len(tokens), "max_model_len": s.model.Context()}
	if request.WithPieces {
		pieces := make([]tokenPiece, len(tokens))
		for i, id := range tokens {
			piece := s.likelyToken(llm.Alternative{Token: id})
			if pieces[i] = (tokenPiece{id, piece.Token}); !utf8.ValidString(piece.Token) {
				pieces[i].Piece = piece.Bytes
			}
		}
		body["tokens"] = pieces
	}
	if request.ReturnStrings {
		spellings := make([]string, len(tokens))
		for i, id := range tokens {
			spellings[i] = t.Piece(id)
		}
		body["token_strs"] = spellings
	}
	return writeJSON(w, http.StatusOK, body)
}

func (s *Server) requestedTokens(ctx context.Context, r *tokenizeRequest) ([]int32, error) {
	text, addSpecial := cmp.Or(r.Content, r.Prompt), cmp.Or(r.AddSpecial, r.AddSpecialTokens)
	switch {
	case (text == nil) == (r.Messages == nil), r.Content != nil && r.Prompt != nil:
		return nil, invalid("", "give one of content, prompt and messages")
	case text == nil && valueOr(addSpecial, false):
		return nil, refuse("add_special_tokens", "the chat template adds them")
	case text == nil:
		j, err := s.chatJob(ctx, &r.chatRequest)
		if err != nil {
			return nil, err
		}
		return s.promptTokens(ctx, j.prompts[0])
	}
	done, err := s.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	o := tokenizer.Options{AddSpecial: valueOr(addSpecial, r.Prompt != nil), ParseSpecial: valueOr(r.ParseSpecial, true)}
	tokens, err := s.model.Tokenizer().Encode(*text, o)
	if err != nil {
		return nil, &llm.RequestError{Err: err}
	}
	return tokens, nil
}

// promptTokens tokenizes a prompt, however long it is.
func (s *Server) promptTokens(ctx context.Context, p llm.Prompt) ([]int32, error) {
	done, err := s.takeTurn(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	return s.model.Tokenize(p)
}

package vocab

import (
	"slices"

	"github.com/seam/seam/ir/model"
)

// EndsTurn reports whether a token is known by its spelling to end a turn, or a file of code.
// Files often name only one such token, and not the one that the chat template uses.
func EndsTurn(spelling string) bool {
	switch spelling {
	case "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>",
		"<|end_of_turn|>", "<end_of_turn>", "<end_of_utterance>", "<｜end▁of▁sentence｜>", "<|EOT|>",
		"<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<turn|>", "<|tool_response>", "<|ifm|im_end|>",
		"<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<|fim_repo|>", "<fim-repo>", "<|repo_name|>", "<|file_sep|>", "<|plamo:file_separator|>":
		return true
	}
	return false
}

// mayEndTurn has the spellings that end a turn in some vocabularies, and are HTML or ordinary
// words in others.
func mayEndTurn(spelling string) bool {
	switch spelling {
	case "</s>", "<eos>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "[e~[", "<PAD>", "[PAD]", "<REPO>", "<reponame>":
		return true
	}
	return false
}

// FindEnds sets t.EndIDs: the ids that the file names, EOS, and the control tokens at which
// llama.cpp stops.
func FindEnds(t *model.Tokenizer, named ...int32) {
	ends, spelt := slices.Concat(named, []int32{t.EOS}), map[string][]int32{}
	for id, kind := range t.Vocabulary.Kinds {
		// Phi-3 has a user-defined </s> where SentencePiece keeps its EOS.
		if kind.Class() != model.ControlToken && (id != 2 || !kind.IsMarker()) {
			continue
		}
		if s := string(t.Vocabulary.Piece(int32(id))); EndsTurn(s) || mayEndTurn(s) {
			spelt[s] = append(spelt[s], int32(id))
		}
	}
	// In the Harmony format, <|end|> only parts the messages of a turn.
	if (spelt["<|call|>"] != nil || spelt["<|calls|>"] != nil) && (spelt["<|return|>"] != nil || spelt["<|flush|>"] != nil) {
		delete(spelt, "<|end|>")
	}
	for _, ids := range spelt {
		ends = append(ends, ids...)
	}
	ends = slices.DeleteFunc(ends, func(id int32) bool { return id < 0 || int(id) >= t.Vocabulary.Len() })
	slices.Sort(ends)
	t.EndIDs = slices.Compact(ends)
}

package gguf

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/vocab"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
)

// vocabularyReader fills in a tokenizer from the keys under tokenizer.ggml.
type vocabularyReader struct {
	Settings
	t         *model.Tokenizer
	notes     *checkpoint.Notes
	override  string // of the pre-tokenizer
	spellings []string
	kinds     []model.TokenKind
	// What applies unless the file says otherwise.
	addsBOS, addsEOS bool
}

// tokenizerModels are keyed by the values of tokenizer.ggml.model. Each sets the algorithm,
// the steps and the default special tokens.
var tokenizerModels = map[string]func(*vocabularyReader){
	"gpt2":   (*vocabularyReader).byteLevelBPE,
	"gemma4": (*vocabularyReader).plainBPE,
	"llama":  (*vocabularyReader).sentencePiece,
	"bert":   (*vocabularyReader).wordPiece,
	"t5":     (*vocabularyReader).unigram,
}

// tokenKinds are keyed by the values of tokenizer.ggml.token_type. 2 is the unknown token.
var tokenKinds = map[float64]model.TokenKind{
	1: model.NormalToken, 2: model.ControlToken, 3: model.ControlToken,
	4: model.UserDefinedToken, 5: model.UnusedToken, 6: model.ByteToken,
}

// readTokenizer returns nil if the file has no vocabulary, and leaves errors in m.
func readTokenizer(m *metadata, override string, notes *checkpoint.Notes) *model.Tokenizer {
	name := m.text("tokenizer.ggml.model", "none")
	if name == "none" || name == "no_vocab" {
		return nil
	}
	configure, ok := tokenizerModels[name]
	if !ok {
		m.fail(fmt.Errorf("the key tokenizer.ggml.model is %q; Seam knows %s", name, checkpoint.Known(tokenizerModels)))
		return nil
	}
	t := &model.Tokenizer{
		BOS: model.NoToken, EOS: model.NoToken, Unknown: model.NoToken, Pad: model.NoToken,
		ChatTemplate: m.text("tokenizer.chat_template", ""),
		ToolTemplate: m.text("tokenizer.chat_template.tool_use", ""),
	}
	r := &vocabularyReader{Settings: Settings{m, "tokenizer.ggml."}, t: t, notes: notes, override: override}
	if r.readTokens(); m.err != nil {
		return nil
	}
	if r.flag(r.key("normalizer.nfc"), false) {
		t.Normalizers = []model.TextStep{{Op: model.NFC}}
	}
	configure(r)
	for id, spelling := range r.spellings {
		vocab.Add(t, spelling, r.kinds[id])
	}
	r.readSpecialTokens()
	m.fail(t.Validate())
	return t
}

func (r *vocabularyReader) readTokens() {
	r.spellings = r.texts(r.require(r.key("tokens")))
	r.kinds = make([]model.TokenKind, len(r.spellings))
	types := r.numbers(r.key("token_type"))
	if types != nil && len(types) != len(r.spellings) {
		r.fail(fmt.Errorf("the vocabulary has %d tokens but %d token types", len(r.spellings), len(types)))
		return
	}
	for id, spelling := range r.spellings {
		if types != nil {
			r.kinds[id] = tokenKinds[types[id]]
		}
		if vocab.EndsTurn(spelling) { // older converters took some of these for words
			r.kinds[id] = model.ControlToken
		}
	}
}

// id reads a special token's id. One outside the vocabulary means that there is none.
func (r *vocabularyReader) id(role string, otherwise int32) int32 {
	id := r.integer(r.key(role+"_token_id"), int(otherwise))
	if id < 0 || id >= len(r.spellings) {
		return model.NoToken
	}
	return int32(id)
}

func (r *vocabularyReader) readSpecialTokens() {
	t := r.t
	t.BOS, t.EOS, t.Unknown, t.Pad = r.id("bos", t.BOS), r.id("eos", t.EOS), r.id("unknown", t.Unknown), r.id("padding", t.Pad)
	if t.Algorithm == model.WordPiece { // [CLS] and [SEP] always apply; the format misspells the second's key
		t.BOS, t.EOS = r.id("cls", t.BOS), r.id("seperator", t.EOS) //nolint:misspell // as GGUF spells it
	} else {
		r.addsBOS, r.addsEOS = r.flag(r.key("add_bos_token"), r.addsBOS), r.flag(r.key("add_eos_token"), r.addsEOS)
	}
	if r.addsBOS && t.BOS != model.NoToken {
		t.Prefix = []int32{t.BOS}
	}
	if r.addsEOS && t.EOS != model.NoToken {
		t.Suffix = []int32{t.EOS}
	}
	var ends []int32
	for _, role := range []string{"eot", "eom", "fim_pad", "fim_rep", "fim_sep"} {
		ends = append(ends, r.id(role, model.NoToken))
	}
	for _, id := range r.numbers(r.key("eos_token_ids")) { // in Ollama's files
		ends = append(ends, int32(id))
	}
	vocab.FindEnds(t, ends...)
}

func (r *vocabularyReader) byteLevelBPE() {
	pre := r.preTokenizer()
	r.t.Algorithm, r.t.ByteLevel, r.t.WholeWords, r.addsBOS = model.RankedMerges, true, pre.wholeWords, pre.addsBOS
	if r.flag(r.key("add_space_prefix"), false) {
		r.t.Splitters = []model.TextStep{{Op: model.EnsurePrefix, Text: " "}}
	}
	for _, pattern := range pre.patterns {
		r.t.Splitters = append(r.t.Splitters, model.TextStep{Op: model.SplitIsolating, Pattern: pattern})
	}
	r.readMerges()
}

// plainBPE is Gemma 4's: ranked merges of characters, with bytes for those that it lacks, and no cutting into words.
func (r *vocabularyReader) plainBPE() {
	r.t.Algorithm, r.t.Normalizers = model.RankedMerges, append(r.t.Normalizers, model.TextStep{Op: model.Replace, Old: " ", Text: vocab.Space})
	r.Set("add_bos_token", 1) // the first converters wrote false, and the model needs it
	r.readMerges()
}

func (r *vocabularyReader) readMerges() {
	ids := make(map[string]int32, len(r.spellings))
	for id, spelling := range r.spellings {
		ids[spelling] = int32(id)
	}
	merges := r.texts(r.require(r.key("merges")))
	r.t.Merges = make([]model.Merge, 0, len(merges))
	for _, merge := range merges {
		left, right, _ := strings.Cut(merge, " ")
		vocab.AddMerge(r.t, ids, left, right)
	}
}

func (r *vocabularyReader) preTokenizer() preTokenizer {
	name := cmp.Or(r.override, r.text(r.key("pre"), ""))
	pre, known := preTokenizers[name]
	switch {
	case known:
		return pre
	case r.override != "":
		r.fail(option.Errorf("‹pre-tokenizer› %s is unknown; Seam knows %s", name, checkpoint.Known(preTokenizers)))
	case name == "" && r.isQwens():
		r.notes.Add("pre-tokenizer", "the file has no tokenizer.ggml.pre, and has Qwen's vocabulary, so it takes qwen2")
		return preTokenizers["qwen2"]
	case name == "":
		r.fail(option.Errorf("the file has no tokenizer.ggml.pre, which says how text is cut into words: " +
			"name the model's rule with ‹pre-tokenizer›, such as llama-bpe for Llama 3, gpt-2, or default for llama.cpp's guess"))
	default:
		r.fail(option.Errorf("tokenizer.ggml.pre is %q, a rule for cutting text into words that Seam does not know: "+
			"‹pre-tokenizer› chooses one of %s", name, checkpoint.Known(preTokenizers)))
	}
	return preTokenizer{}
}

// isQwens recognizes the vocabulary that all of Qwen's models share, with one pre-tokenizer.
func (r *vocabularyReader) isQwens() bool {
	const firstMarker = 151643
	return len(r.spellings) > firstMarker+1 && r.spellings[firstMarker] == "<|endoftext|>" && r.spellings[firstMarker+1] == "<|im_start|>"
}

func (r *vocabularyReader) sentencePiece() {
	r.t.Algorithm, r.t.Unknown, r.t.BOS, r.t.EOS, r.addsBOS = model.ScoredMerges, 0, 1, 2, true
	r.readScores()
	r.markSpaces()
	// Phi-3's turn markers swallow the white space after them, which GGUF cannot say.
	name := strings.ToLower(r.text("general.name", "") + " " + r.text("general.architecture", ""))
	if !strings.Contains(name, "phi3") && !strings.Contains(name, "phi-3") {
		return
	}
	for id, kind := range r.kinds {
		if kind.IsMarker() && !slices.Contains([]string{"<unk>", "<s>", "<|endoftext|>"}, r.spellings[id]) {
			r.kinds[id] |= model.TrimsRight
		}
	}
}

func (r *vocabularyReader) unigram() {
	r.t.Algorithm, r.t.FuseUnknown, r.t.Pad, r.t.EOS, r.t.Unknown, r.addsEOS = model.Unigram, true, 0, 1, 2, true
	r.readScores()
	if key := r.key("precompiled_charsmap"); r.has(key) {
		r.t.Normalizers = append(r.t.Normalizers, model.TextStep{Op: model.MapCharacters, Table: slices.Clone(r.values[key].Data)})
	}
	if r.flag(r.key("remove_extra_whitespaces"), false) {
		r.t.Normalizers = append(r.t.Normalizers,
			model.TextStep{Op: model.Replace, Pattern: ` +`, Text: " "},
			model.TextStep{Op: model.Replace, Pattern: `\A | \z`})
	}
	r.markSpaces()
}

func (r *vocabularyReader) readScores() {
	r.t.Scores = make([]float32, len(r.spellings))
	scores := r.numbers(r.key("scores"))
	if scores != nil && len(scores) != len(r.spellings) {
		r.fail(fmt.Errorf("the vocabulary has %d tokens but %d scores", len(r.spellings), len(scores)))
		return
	}
	for id, score := range scores {
		r.t.Scores[id] = float32(score)
	}
}

// markSpaces writes spaces as SentencePiece does, with one more in front if the model asks.
func (r *vocabularyReader) markSpaces() {
	switch scheme := r.text(r.key("metaspace.prepend_scheme"), "always"); {
	case !r.flag(r.key("add_space_prefix"), true), scheme == "never":
	case scheme == "first":
		r.t.Splitters = []model.TextStep{{Op: model.EnsureFirst, Text: vocab.Space}}
	case scheme == "always":
		r.t.Normalizers = append(r.t.Normalizers, model.TextStep{Op: model.Prepend, Text: " "})
	default:
		r.fail(fmt.Errorf("the key %s is %q; Seam knows always, first and never", r.key("metaspace.prepend_scheme"), scheme))
	}
	r.t.Normalizers = append(r.t.Normalizers, model.TextStep{Op: model.Replace, Old: " ", Text: vocab.Space})
}

// wordPiece restores BERT's own spelling: GGUF marks the pieces that start a word, where BERT
// marks those that continue one.
func (r *vocabularyReader) wordPiece() {
	t := r.t
	t.Algorithm, t.Pad, t.Unknown, t.BOS, t.EOS, r.addsBOS, r.addsEOS = model.WordPiece, 0, 100, 101, 102, true, true
	lowercase := r.flag(r.key("normalizer.lowercase"), true)
	t.Normalizers = append(t.Normalizers, vocab.BERTNormalizers(true, true, r.flag(r.key("normalizer.strip_accents"), lowercase), lowercase)...)
	t.Splitters = vocab.BERTSplitters()
	for id, spelling := range r.spellings {
		if start, ok := strings.CutPrefix(spelling, vocab.Space); ok {
			r.spellings[id] = start
		} else if r.kinds[id] == model.NormalToken {
			r.spellings[id] = "##" + spelling
		}
	}
}

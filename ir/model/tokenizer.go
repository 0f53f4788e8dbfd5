package model

import (
	"errors"
	"fmt"
	"slices"
)

// Limits on a tokenizer, well above those of published models.
const (
	maxTokens     = 1 << 22 // entries in a vocabulary
	maxTokenBytes = 1 << 12 // bytes in one entry
	maxTextSteps  = 64      // normalizing and splitting steps together
)

// NoToken stands for a role, such as BOS, that no token of the vocabulary has.
const NoToken int32 = -1

// Tokenizer describes how a model's text becomes token ids, whatever file it came from.
//
// Text is cut at markers, rewritten by Normalizers, cut into words by Splitters, and each
// word is then spelt in tokens by the Algorithm.
type Tokenizer struct {
	Algorithm  Algorithm  `json:"algorithm"`
	Vocabulary Vocabulary `json:"-"`
	Merges     []Merge    `json:"-"` // for RankedMerges, the first applied first
	Scores     []float32  `json:"-"` // for ScoredMerges and Unigram, one for each token

	Normalizers []TextStep `json:"normalizers,omitempty"`
	Splitters   []TextStep `json:"splitters,omitempty"`

	// ByteLevel says that words start as bytes, not characters, and that the vocabulary
	// holds raw bytes. Otherwise U+2581 in a token stands for a space.
	ByteLevel bool `json:"byte_level,omitempty"`
	// WholeWords takes a word that is in the vocabulary as it is, without merging.
	WholeWords bool `json:"whole_words,omitempty"`
	// FuseUnknown gives a run of unknown characters one token, not one each.
	FuseUnknown bool `json:"fuse_unknown,omitempty"`
	// MaxWordRunes is the length past which WordPiece calls a word unknown.
	MaxWordRunes int `json:"max_word_runes,omitempty"`

	BOS     int32   `json:"bos"`
	EOS     int32   `json:"eos"`
	Unknown int32   `json:"unknown"`
	Pad     int32   `json:"pad"`
	Prefix  []int32 `json:"prefix,omitempty"`  // added before a text: BOS, [CLS]
	Suffix  []int32 `json:"suffix,omitempty"`  // added after a text: [SEP]
	EndIDs  []int32 `json:"end_ids,omitempty"` // each ends the model's turn

	// Pair lays out two texts as one input, as rerankers take them. It is nil if not known.
	Pair []PairPart `json:"pair,omitempty"`
	// MaxLength is the most tokens of an encoder's input, or 0 if not known. A longer text
	// loses its end, and a shorter one is padded there, unless these say otherwise.
	MaxLength int  `json:"max_length,omitempty"`
	CutsLeft  bool `json:"cuts_left,omitempty"`
	PadsLeft  bool `json:"pads_left,omitempty"`

	// ChatTemplate is Jinja source, empty for a model that does not chat. ToolTemplate, where
	// there is one, replaces it in conversations that offer tools.
	ChatTemplate string `json:"chat_template,omitempty"`
	ToolTemplate string `json:"tool_template,omitempty"`
}

// PairPart is a stretch of a pair: one of the texts, or the markers around them.
type PairPart struct {
	Text    int     `json:"text,omitempty"` // 1 or 2, or 0 for markers
	Tokens  []int32 `json:"tokens,omitempty"`
	Segment int32   `json:"segment,omitempty"` // the token type id
}

// Algorithm is a way to spell a word in tokens.
type Algorithm string

// The algorithms.
const (
	RankedMerges Algorithm = "bpe"           // join neighbours in the order of Merges
	ScoredMerges Algorithm = "sentencepiece" // join the neighbours that make the best-scored token
	WordPiece    Algorithm = "wordpiece"     // longest match first; later pieces start with ##
	Unigram      Algorithm = "unigram"       // the spelling with the highest total score
)

// Merge joins two neighbouring tokens into a third.
type Merge struct{ Left, Right, Joined int32 }

// TextStep rewrites a piece of text, or cuts it into smaller pieces.
type TextStep struct {
	Op      TextOp `json:"op"`
	Pattern string `json:"pattern,omitempty"` // a backtracking regular expression
	Invert  bool   `json:"invert,omitempty"`  // a split treats what lies between matches as the matches
	Old     string `json:"old,omitempty"`
	Text    string `json:"text,omitempty"`
	Table   []byte `json:"table,omitempty"`
}

// TextOp says what a TextStep does.
type TextOp string

// The text operations.
const (
	NFC             TextOp = "nfc"
	NFD             TextOp = "nfd"
	NFKC            TextOp = "nfkc"
	NFKD            TextOp = "nfkd"
	Lowercase       TextOp = "lowercase"
	DropAccents     TextOp = "drop-accents"     // remove non-spacing marks
	DropControls    TextOp = "drop-controls"    // remove control characters; white space becomes a space
	SpaceIdeographs TextOp = "space-ideographs" // put spaces around each CJK ideograph
	MapCharacters   TextOp = "map-characters"   // apply Table, a SentencePiece precompiled character map
	Replace         TextOp = "replace"          // Old, or else each match of Pattern, becomes Text
	Prepend         TextOp = "prepend"          // put Text first
	EnsurePrefix    TextOp = "ensure-prefix"    // put Text first, unless it is there
	EnsureFirst     TextOp = "ensure-first"     // the same, only at the start of the whole text
	SplitIsolating  TextOp = "split-isolating"  // each match of Pattern is a piece of its own
	SplitRemoving   TextOp = "split-removing"   // matches separate pieces, and are dropped
	SplitAfter      TextOp = "split-after"      // a match ends the piece before it
	SplitBefore     TextOp = "split-before"     // a match starts the piece after it
	SplitContiguous TextOp = "split-contiguous" // each run of matches is a piece
)

// TokenKind is a token's class, with flags that say how a marker is matched.
type TokenKind uint8

// The classes of token. Control and user-defined tokens are markers: they are found in the
// text as wholes, before it is cut into words.
const (
	NormalToken      TokenKind = iota
	ControlToken               // read only where markers are asked for, and never printed
	UserDefinedToken           // always read, and printed: <think>
	ByteToken                  // one byte of a character that has no token, spelt <0x0A>
	UnusedToken                // padding of the vocabulary
)

// Flags of a marker.
const (
	TrimsLeft      TokenKind = 1 << (4 + iota) // swallows white space before it
	TrimsRight                                 // swallows white space after it
	WholeWordOnly                              // does not match inside a word
	AfterNormalize                             // is matched in the normalized text
)

// Class returns the kind without its flags.
func (k TokenKind) Class() TokenKind { return k & 0x0f }

// IsMarker reports whether the token is a control or user-defined one.
func (k TokenKind) IsMarker() bool {
	return k.Class() == ControlToken || k.Class() == UserDefinedToken
}

// Vocabulary lists tokens by id. Their spellings share one buffer, so that a large
// vocabulary loads without an allocation for each token.
type Vocabulary struct {
	Text  []byte
	Ends  []uint32 // where each token ends in Text
	Kinds []TokenKind
}

// Len returns the number of tokens.
func (v *Vocabulary) Len() int { return len(v.Ends) }

// Add appends a token.
func (v *Vocabulary) Add(spelling string, kind TokenKind) {
	v.Text = append(v.Text, spelling...)
	v.Ends = append(v.Ends, uint32(len(v.Text)))
	v.Kinds = append(v.Kinds, kind)
}

// Span returns the place of a token's spelling in Text.
func (v *Vocabulary) Span(id int32) (start, end uint32) {
	if id > 0 {
		start = v.Ends[id-1]
	}
	return start, v.Ends[id]
}

// Piece returns a token's spelling, which the caller must not change.
func (v *Vocabulary) Piece(id int32) []byte {
	start, end := v.Span(id)
	return v.Text[start:end]
}

func (v *Vocabulary) validate() error {
	if v.Len() == 0 || v.Len() > maxTokens {
		return fmt.Errorf("the vocabulary has %d tokens; it must have 1 to %d", v.Len(), maxTokens)
	}
	if len(v.Kinds) != v.Len() || int(v.Ends[v.Len()-1]) != len(v.Text) {
		return errors.New("the vocabulary's tables differ in length")
	}
	start := uint32(0)
	for id, end := range v.Ends {
		if end < start || end-start > maxTokenBytes {
			return fmt.Errorf("token %d is longer than the limit of %d bytes", id, maxTokenBytes)
		}
		start = end
	}
	return nil
}

// Validate checks the limits, and that every id lies in the vocabulary.
func (t *Tokenizer) Validate() error {
	if err := t.Vocabulary.validate(); err != nil {
		return err
	}
	size := t.Vocabulary.Len()
	if steps := len(t.Normalizers) + len(t.Splitters); steps > maxTextSteps {
		return fmt.Errorf("the tokenizer has %d steps; the limit is %d", steps, maxTextSteps)
	}
	if (t.Algorithm == ScoredMerges || t.Algorithm == Unigram) && len(t.Scores) != size {
		return fmt.Errorf("the vocabulary has %d tokens but %d scores", size, len(t.Scores))
	}
	for rank, m := range t.Merges {
		if max(uint32(m.Left), uint32(m.Right), uint32(m.Joined)) >= uint32(size) {
			return fmt.Errorf("merge %d names a token outside the vocabulary of %d", rank, size)
		}
	}
	roles := slices.DeleteFunc([]int32{t.BOS, t.EOS, t.Unknown, t.Pad}, func(id int32) bool { return id == NoToken })
	if len(t.Pair) > maxTextSteps {
		return fmt.Errorf("the template of a pair has %d parts; the limit is %d", len(t.Pair), maxTextSteps)
	}
	for _, part := range t.Pair {
		if roles = append(roles, part.Tokens...); part.Text < 0 || part.Text > 2 {
			return fmt.Errorf("the template of a pair names text %d", part.Text)
		}
	}
	for _, id := range slices.Concat(roles, t.Prefix, t.Suffix, t.EndIDs) {
		if id < 0 || int(id) >= size {
			return fmt.Errorf("special token %d is outside the vocabulary of %d", id, size)
		}
	}
	return nil
}

package hf

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/vocab"
	"github.com/seam/seam/ir/model"
)

// A component is a normalizer, a pre-tokenizer or a post-processor. Its type says which of the
// other fields it has.
type component struct {
	Type string `json:"type"`

	Normalizers   []*component `json:"normalizers"`
	PreTokenizers []*component `json:"pretokenizers"`
	Processors    []*component `json:"processors"`

	Pattern  struct{ String, Regex string } `json:"pattern"`
	Content  string                         `json:"content"`
	Prepend  string                         `json:"prepend"`
	Charsmap []byte                         `json:"precompiled_charsmap"`

	StripLeft    bool  `json:"strip_left"`
	StripRight   bool  `json:"strip_right"`
	CleanText    bool  `json:"clean_text"`
	Ideographs   bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool  `json:"lowercase"`

	Behavior      string `json:"behavior"`
	Invert        bool   `json:"invert"`
	Delimiter     string `json:"delimiter"`
	SingleDigits  bool   `json:"individual_digits"`
	PrefixSpace   *bool  `json:"add_prefix_space"`
	UseRegex      *bool  `json:"use_regex"`
	Replacement   string `json:"replacement"`
	PrependScheme string `json:"prepend_scheme"`
	Split         *bool  `json:"split"`

	Single        []struct{ SpecialToken *struct{ ID string } } `json:"single"`
	SpecialTokens map[string]struct{ IDs []int32 }              `json:"special_tokens"`
	CLS           [2]json.RawMessage                            `json:"cls"` // a spelling and an id
	SEP           [2]json.RawMessage                            `json:"sep"`
}

type steps = []model.TextStep

func just(ops ...model.TextOp) func(*component) steps {
	return func(*component) (all steps) {
		for _, op := range ops {
			all = append(all, model.TextStep{Op: op})
		}
		return all
	}
}

var normalizers = map[string]func(*component) steps{
	"NFC": just(model.NFC), "NFD": just(model.NFD), "NFKC": just(model.NFKC), "NFKD": just(model.NFKD),
	"Lowercase": just(model.Lowercase), "Sequence": just(),

	"StripAccents": func(*component) steps { return steps{{Op: model.Replace, Pattern: `\p{M}+`}} },
	"Prepend":      func(c *component) steps { return steps{{Op: model.Prepend, Text: c.Prepend}} },
	"Precompiled":  func(c *component) steps { return steps{{Op: model.MapCharacters, Table: c.Charsmap}} },
	"Replace": func(c *component) steps {
		return steps{{Op: model.Replace, Old: c.Pattern.String, Pattern: c.Pattern.Regex, Text: c.Content}}
	},
	"BertNormalizer": func(c *component) steps {
		return vocab.BERTNormalizers(c.CleanText, c.Ideographs, or(c.StripAccents, c.Lowercase), c.Lowercase)
	},
	"Strip": func(c *component) (all steps) {
		if c.StripLeft {
			all = append(all, model.TextStep{Op: model.Replace, Pattern: `\A\s+`})
		}
		if c.StripRight {
			all = append(all, model.TextStep{Op: model.Replace, Pattern: `(?<!\s)\s+\z`})
		}
		return all
	},
}

var behaviors = map[string]model.TextOp{
	"Isolated": model.SplitIsolating, "Removed": model.SplitRemoving, "MergedWithPrevious": model.SplitAfter,
	"MergedWithNext": model.SplitBefore, "Contiguous": model.SplitContiguous,
}

func (c *component) splitAt(pattern string) steps {
	return steps{{Op: behaviors[cmp.Or(c.Behavior, "Isolated")], Pattern: pattern, Invert: c.Invert}}
}

var preTokenizers = map[string]func(*component) steps{
	"Sequence":  just(),
	"ByteLevel": byteLevelSteps,
	"Metaspace": metaspaceSteps,

	"Split": func(c *component) steps {
		return c.splitAt(cmp.Or(c.Pattern.Regex, regexp.QuoteMeta(c.Pattern.String)))
	},
	"Punctuation":      func(c *component) steps { return c.splitAt(vocab.Punctuation) },
	"BertPreTokenizer": func(*component) steps { return vocab.BERTSplitters() },
	"WhitespaceSplit":  func(*component) steps { return steps{{Op: model.SplitRemoving, Pattern: `\s+`}} },
	"Whitespace":       func(*component) steps { return steps{{Op: model.SplitRemoving, Pattern: `\w+|[^\w\s]+`, Invert: true}} },
	"CharDelimiterSplit": func(c *component) steps {
		return steps{{Op: model.SplitRemoving, Pattern: regexp.QuoteMeta(c.Delimiter)}}
	},
	"Digits": func(c *component) steps {
		if c.SingleDigits {
			return c.splitAt(`\p{N}`)
		}
		return c.splitAt(`\p{N}+`)
	},
}

func byteLevelSteps(c *component) (all steps) {
	if or(c.PrefixSpace, true) {
		all = append(all, model.TextStep{Op: model.EnsurePrefix, Text: " "})
	}
	if or(c.UseRegex, true) {
		all = append(all, model.TextStep{Op: model.SplitIsolating, Pattern: vocab.GPT2Words})
	}
	return all
}

func metaspaceSteps(c *component) steps {
	all := steps{{Op: model.Replace, Old: " ", Text: c.Replacement}}
	switch {
	case !or(c.PrefixSpace, true) || c.PrependScheme == "never":
	case c.PrependScheme == "first":
		all = append(all, model.TextStep{Op: model.EnsureFirst, Text: c.Replacement})
	default:
		all = append(all, model.TextStep{Op: model.EnsurePrefix, Text: c.Replacement})
	}
	if or(c.Split, true) {
		all = append(all, model.TextStep{Op: model.SplitBefore, Pattern: regexp.QuoteMeta(c.Replacement)})
	}
	return all
}

func (c *component) addNormalizers(t *model.Tokenizer) error {
	if c == nil {
		return nil
	}
	convert, ok := normalizers[c.Type]
	if !ok {
		return fmt.Errorf("the normalizer %q is not supported; Seam knows %s", c.Type, checkpoint.Known(normalizers))
	}
	t.Normalizers = append(t.Normalizers, convert(c)...)
	return eachOf(c.Normalizers, t, (*component).addNormalizers)
}

func (c *component) addSplitters(t *model.Tokenizer) error {
	if c == nil {
		return nil
	}
	convert, ok := preTokenizers[c.Type]
	switch {
	case !ok:
		return fmt.Errorf("the pre-tokenizer %q is not supported; Seam knows %s", c.Type, checkpoint.Known(preTokenizers))
	case behaviors[cmp.Or(c.Behavior, "Isolated")] == "":
		return fmt.Errorf("the split behavior %q is not supported; Seam knows %s", c.Behavior, checkpoint.Known(behaviors))
	case t.ByteLevel: // it would see the byte-level alphabet, not the text
		return fmt.Errorf("the pre-tokenizer %s is not supported after ByteLevel", c.Type)
	}
	t.Splitters, t.ByteLevel = append(t.Splitters, convert(c)...), c.Type == "ByteLevel"
	return eachOf(c.PreTokenizers, t, (*component).addSplitters)
}

// addFraming finds the tokens that the post-processor puts around a text.
func (c *component) addFraming(t *model.Tokenizer) error {
	switch {
	case c == nil || c.Type == "ByteLevel":
		return nil
	case c.Type == "Sequence":
		return eachOf(c.Processors, t, (*component).addFraming)
	case c.Type == "BertProcessing" || c.Type == "RobertaProcessing":
		t.Prefix, t.Suffix = make([]int32, 1), make([]int32, 1)
		return errors.Join(json.Unmarshal(c.CLS[1], &t.Prefix[0]), json.Unmarshal(c.SEP[1], &t.Suffix[0]))
	case c.Type != "TemplateProcessing":
		return fmt.Errorf("the post-processor %q is not supported; "+
			"Seam knows BertProcessing, ByteLevel, RobertaProcessing, Sequence and TemplateProcessing", c.Type)
	}
	side := &t.Prefix
	for _, piece := range c.Single {
		if piece.SpecialToken == nil { // the text itself
			side = &t.Suffix
		} else if *side = append(*side, c.SpecialTokens[piece.SpecialToken.ID].IDs...); len(*side) > maxFramingTokens {
			return fmt.Errorf("the post-processor adds more than %d tokens", maxFramingTokens)
		}
	}
	return nil
}

const maxFramingTokens = 64

func eachOf(parts []*component, t *model.Tokenizer, add func(*component, *model.Tokenizer) error) error {
	for _, part := range parts {
		if err := add(part, t); err != nil {
			return err
		}
	}
	return nil
}

package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/seam/seam/ir/model"
)

// Each step could multiply a text, so it may grow to maxGrowth times its length, or to
// maxPieceBytes if that is more.
const (
	maxPieceBytes = 1 << 28
	maxGrowth     = 4
)

// A place is what a step knows of the text that a piece comes from.
type place struct {
	atStart bool // the piece begins it
	room    int  // the most bytes that the piece may grow to
}

func (p place) errTooLong() error {
	return fmt.Errorf("the text passes the tokenizer's limit of %d MiB", p.room>>20)
}

type rewrite func(piece string, at place) (string, error)

// A step either rewrites a piece of text or splits it.
type step struct {
	rewrite  rewrite
	splitter *splitter
}

var rewrites = map[model.TextOp]func(string) string{
	model.NFC:             norm.NFC.String,
	model.NFD:             norm.NFD.String,
	model.NFKC:            norm.NFKC.String,
	model.NFKD:            norm.NFKD.String,
	model.Lowercase:       lowercase,
	model.DropAccents:     dropAccents,
	model.DropControls:    dropControls,
	model.SpaceIdeographs: spaceIdeographs,
}

func compileSteps(specs []model.TextStep) ([]step, error) {
	steps := make([]step, len(specs))
	for i, spec := range specs {
		var err error
		if steps[i], err = compileStep(spec); err != nil {
			return nil, fmt.Errorf("tokenizer step %q: %w", spec.Op, err)
		}
	}
	return steps, nil
}

func compileStep(spec model.TextStep) (s step, err error) {
	switch spec.Op {
	case model.Prepend, model.EnsurePrefix, model.EnsureFirst:
		s.rewrite = prefixing(spec)
	case model.MapCharacters:
		s.rewrite, err = newCharacterMap(spec.Table)
	case model.Replace:
		s.rewrite, err = replacing(spec)
	case model.SplitIsolating, model.SplitRemoving, model.SplitAfter, model.SplitBefore, model.SplitContiguous:
		s.splitter = &splitter{op: spec.Op, invert: spec.Invert}
		s.splitter.pattern, err = compilePattern(spec.Pattern)
	default:
		if rewrites[spec.Op] == nil {
			return s, errors.New("unknown to this version of Seam")
		}
		s.rewrite = rewriting(rewrites[spec.Op])
	}
	return s, err
}

func rewriting(change func(string) string) rewrite {
	return func(piece string, at place) (string, error) {
		if len(piece) > at.room {
			return "", at.errTooLong()
		}
		return change(piece), nil
	}
}

func prefixing(spec model.TextStep) rewrite {
	return func(piece string, at place) (string, error) {
		present := spec.Op != model.Prepend && strings.HasPrefix(piece, spec.Text)
		if piece != "" && !present && (at.atStart || spec.Op != model.EnsureFirst) {
			piece = spec.Text + piece
		}
		return piece, nil
	}
}

var (
	accents  = class{test: func(r rune) bool { return unicode.Is(unicode.Mn, r) }}
	controls = class{test: func(r rune) bool { return r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co) }}
	capitals = class{test: func(r rune) bool { return unicode.ToLower(r) != r }}
)

// lowercase maps each character alone, with Unicode's one unconditional expansion.
func lowercase(text string) string {
	return strings.Map(func(r rune) rune {
		if capitals.has(r) {
			return unicode.ToLower(r)
		}
		return r
	}, strings.ReplaceAll(text, "İ", "i\u0307"))
}

func dropAccents(text string) string {
	return strings.Map(func(r rune) rune {
		if accents.has(r) {
			return -1
		}
		return r
	}, text)
}

func dropControls(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\t' || r == '\n' || r == '\r':
			return ' '
		case controls.has(r):
			return -1
		case unicode.IsSpace(r):
			return ' '
		}
		return r
	}, text)
}

// ideographs are the CJK blocks as BERT's tokenizer lists them.
var ideographs = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x3400, Hi: 0x4dbf, Stride: 1},
		{Lo: 0x4e00, Hi: 0x9fff, Stride: 1},
		{Lo: 0xf900, Hi: 0xfaff, Stride: 1},
	},
	R32: []unicode.Range32{
		{Lo: 0x20000, Hi: 0x2a6df, Stride: 1},
		{Lo: 0x2a700, Hi: 0x2b81f, Stride: 1},
		{Lo: 0x2b920, Hi: 0x2ceaf, Stride: 1},
		{Lo: 0x2f800, Hi: 0x2fa1f, Stride: 1},
	},
}

func spaceIdeographs(text string) string {
	count := 0
	for _, r := range text {
		if isIdeograph(r) {
			count++
		}
	}
	if count == 0 {
		return text
	}
	var out strings.Builder
	out.Grow(len(text) + 2*count)
	for _, r := range text {
		if isIdeograph(r) {
			out.WriteByte(' ')
			out.WriteRune(r)
			r = ' '
		}
		out.WriteRune(r)
	}
	return out.String()
}

func isIdeograph(r rune) bool { return r >= rune(ideographs.R16[0].Lo) && unicode.Is(ideographs, r) }

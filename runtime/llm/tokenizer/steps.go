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

// maxPieceBytes bounds a piece of text as steps rewrite it, since each could multiply it.
const maxPieceBytes = 1 << 28

var errTooLong = fmt.Errorf("the text passes the tokenizer's limit of %d MiB", maxPieceBytes>>20)

// A step turns a piece of text into pieces. atStart says that it begins the whole text.
type step func(piece string, atStart bool) ([]string, error)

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

func compileStep(spec model.TextStep) (step, error) {
	if rewrite, ok := rewrites[spec.Op]; ok {
		return rewriting(rewrite), nil
	}
	switch spec.Op {
	case model.Prepend, model.EnsurePrefix, model.EnsureFirst:
		return prefixing(spec), nil
	case model.MapCharacters:
		return newCharacterMap(spec.Table)
	case model.Replace:
		return replacing(spec)
	case model.SplitIsolating, model.SplitRemoving, model.SplitAfter, model.SplitBefore, model.SplitContiguous:
		return splitting(spec)
	}
	return nil, errors.New("unknown to this version of Seam")
}

func rewriting(rewrite func(string) string) step {
	return func(piece string, _ bool) ([]string, error) {
		if len(piece) > maxPieceBytes {
			return nil, errTooLong
		}
		return []string{rewrite(piece)}, nil
	}
}

func prefixing(spec model.TextStep) step {
	return func(piece string, atStart bool) ([]string, error) {
		present := spec.Op != model.Prepend && strings.HasPrefix(piece, spec.Text)
		if piece != "" && !present && (atStart || spec.Op != model.EnsureFirst) {
			piece = spec.Text + piece
		}
		return []string{piece}, nil
	}
}

// lowercase maps each character alone, with Unicode's one unconditional expansion.
func lowercase(text string) string {
	return strings.ToLower(strings.ReplaceAll(text, "İ", "i\u0307"))
}

func dropAccents(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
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
		case r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co):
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
	var out strings.Builder
	for _, r := range text {
		if unicode.Is(ideographs, r) {
			out.WriteString(" " + string(r) + " ")
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

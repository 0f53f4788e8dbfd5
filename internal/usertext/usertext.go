// Package usertext reads text as people save it, and makes their text safe to print.
package usertext

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/seam/seam/internal/lfs"
)

// MaxFileBytes bounds the files that ReadFile takes.
const MaxFileBytes = 256 << 20

// NewReader returns r's text as UTF-8 without a byte-order mark. UTF-16 is told by its mark,
// or by the zero bytes of the ASCII letters that it starts with. Line endings are kept.
func NewReader(r io.Reader) io.Reader {
	head := make([]byte, 4)
	n, _ := io.ReadFull(r, head)
	var unmarked transform.Transformer = transform.Nop
	switch {
	case n == 4 && head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		unmarked = utf.UTF16(utf.LittleEndian, utf.IgnoreBOM).NewDecoder()
	case n == 4 && head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		unmarked = utf.UTF16(utf.BigEndian, utf.IgnoreBOM).NewDecoder()
	}
	return transform.NewReader(io.MultiReader(bytes.NewReader(head[:n]), r), utf.BOMOverride(unmarked))
}

// ReadFile returns a file's text, decoded as by NewReader. For a missing file its error is
// fs.ErrNotExist. A Git LFS pointer is refused.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w; check the path", path, fs.ErrNotExist)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return ReadAll(f, path)
}

// ReadAll is ReadFile for an open stream, which errors call name.
func ReadAll(r io.Reader, name string) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(NewReader(r), MaxFileBytes+1))
	if len(text) > MaxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB for a text file", name, MaxFileBytes>>20)
	}
	return text, cmp.Or(err, lfs.Refuse(name, text))
}

// Line spells out every character of s that a terminal would act on, line breaks included.
func Line(s string) string { return escape(s, "") }

// Lines is Line, but keeps newlines and tabs.
func Lines(s string) string { return escape(s, "\n\t") }

func escape(s, kept string) string {
	var out strings.Builder
	for _, r := range s {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(kept, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

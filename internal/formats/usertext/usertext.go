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

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/seam/seam/internal/formats/lfs"
)

// MaxFileBytes bounds the files that ReadFile takes.
const MaxFileBytes = 256 << 20

// ErrEncoding says that bytes are no text in an encoding that NewReader takes.
var ErrEncoding = errors.New("the encoding is not UTF-8, and no byte-order mark names another: save the text as UTF-8")

// NewReader returns r's text as UTF-8 without a byte-order mark. Text without a mark must be
// UTF-8: reading stops with ErrEncoding at an invalid byte, or at a zero, which no text has.
// Line endings are kept.
func NewReader(r io.Reader) io.Reader {
	return &checked{text: transform.NewReader(r, transform.Chain(utf.BOMOverride(transform.Nop), encoding.UTF8Validator))}
}

// checked says on which line a text stops being one.
type checked struct {
	text     io.Reader
	newlines int
}

func (c *checked) Read(p []byte) (int, error) {
	n, err := c.text.Read(p)
	if zero := bytes.IndexByte(p[:n], 0); zero >= 0 {
		n, err = zero, encoding.ErrInvalidUTF8
	}
	c.newlines += bytes.Count(p[:n], []byte("\n"))
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		err = fmt.Errorf("line %d: %w", c.newlines+1, ErrEncoding)
	}
	return n, err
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
	if errors.Is(err, ErrEncoding) {
		return nil, fmt.Errorf("%s, %w", name, err)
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

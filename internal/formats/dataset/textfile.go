package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"github.com/seam/seam/internal/formats/lfs"
	"github.com/seam/seam/internal/formats/usertext"
)

const (
	// headBytes is how much of a text file tells its layout.
	headBytes    = 1 << 20
	maxLineBytes = 64 << 20
)

// textSource is an open text file, whose lines all end in a newline.
type textSource struct {
	*bufio.Reader
	file *os.File
	path string
	head string // the start of the text
}

func openText(path string) (*textSource, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	t := &textSource{Reader: bufio.NewReaderSize(&newlines{text: usertext.NewReader(f)}, headBytes), file: f, path: path}
	head, err := t.Peek(headBytes)
	if t.head = string(head); err == nil || errors.Is(err, io.EOF) {
		err = lfs.Refuse(path, head)
	}
	if err != nil {
		t.close()
		return nil, t.explain(err)
	}
	return t, nil
}

// textSources opens each file in turn, and closes it afterwards.
func textSources(files []string) iter.Seq2[*textSource, error] {
	return func(yield func(*textSource, error) bool) {
		for _, path := range files {
			source, err := openText(path)
			more := yield(source, err)
			if err == nil {
				source.close()
			}
			if !more {
				return
			}
		}
	}
}

func (t *textSource) close() { _ = t.file.Close() }

func (t *textSource) explain(err error) error {
	switch {
	case errors.Is(err, usertext.ErrEncoding):
		return fmt.Errorf("%s is neither text, nor an .npz file, nor a picture: %w", t.path, err)
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("%s has a line of over %d MiB: put each sample on a line of its own", t.path, maxLineBytes>>20)
	}
	return err
}

// pieces yields what split cuts from the text.
func (t *textSource) pieces(split bufio.SplitFunc) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		scanner := bufio.NewScanner(t)
		scanner.Buffer(nil, maxLineBytes)
		scanner.Split(split)
		for scanner.Scan() && scanner.Err() == nil { // after an error, the piece is cut short
			if !yield(scanner.Text(), nil) {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield("", t.explain(err))
		}
	}
}

// lines yields a record for each line that is not blank, with the fields that parse finds in it.
func (t *textSource) lines(parse func(line string) ([]field, error)) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		number := 0
		for line, err := range t.pieces(bufio.ScanLines) {
			if number++; err == nil && strings.TrimSpace(line) == "" {
				continue
			}
			r := record{place: t.line(number)}
			if err == nil {
				if r.fields, err = parse(line); err != nil {
					err = fmt.Errorf("%s: %w", r.place, err)
				}
			}
			if !yield(r, err) {
				return
			}
		}
	}
}

func (t *textSource) line(number int) string { return fmt.Sprintf("%s, line %d", t.path, number) }

// newlines turns CRLF and CR into LF.
type newlines struct {
	text    io.Reader
	afterCR bool
}

func (n *newlines) Read(p []byte) (int, error) {
	count, err := n.text.Read(p)
	if !n.afterCR && bytes.IndexByte(p[:count], '\r') < 0 {
		return count, err
	}
	kept := p[:0]
	for _, b := range p[:count] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !n.afterCR {
			kept = append(kept, b)
		}
		n.afterCR = b == '\r'
	}
	return len(kept), err
}

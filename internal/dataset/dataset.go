// Package dataset reads the samples that users have (arrays, pictures and text) as the inputs
// of a model. Samples are checked when a set is opened, and read again one at a time.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize"
)

// Options say how to cut data into samples.
type Options struct {
	// Limit is the most samples that a set has.
	Limit int
	// Window is the length of a language model's samples; 0 means DefaultWindow, or the
	// model's context if that is shorter.
	Window int
	// FirstToken starts each window: the spelling of a token, or NoFirstToken. If empty, it is
	// the model's BOS token.
	FirstToken string
}

// Set is a list of samples. It implements quantize.Data.
type Set struct {
	// Notes tell the user what was assumed or left out.
	Notes []model.Note

	samples []func() (quantize.Sample, error)
}

// Len returns the number of samples.
func (s *Set) Len() int { return len(s.samples) }

// Sample reads sample i.
func (s *Set) Sample(ctx context.Context, i int) (quantize.Sample, error) {
	if err := ctx.Err(); err != nil {
		return quantize.Sample{}, err
	}
	return s.samples[i]()
}

func (s *Set) add(sample quantize.Sample) {
	s.samples = append(s.samples, func() (quantize.Sample, error) { return sample, nil })
}

func (s *Set) note(rule, format string, args ...any) {
	s.Notes = append(s.Notes, model.Note{Rule: rule, Text: fmt.Sprintf(format, args...)})
}

// quoted lists the first few of names.
func quoted(names []string) string {
	const most = 8
	var words []string
	for _, name := range names[:min(len(names), most)] {
		words = append(words, strconv.Quote(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(names)-most)
	}
	return strings.Join(words, ", ")
}

func (s *Set) noteLimit(path string, limit int) {
	s.Notes = slices.DeleteFunc(s.Notes, func(n model.Note) bool { return n.Rule == "sample-limit" })
	s.note("sample-limit", "only %d samples of %s are used; --samples sets how many", limit, filepath.Base(path))
}

// Open reads path as samples for m: an .npz file, a text file, a picture, or a folder of .npz
// files or of pictures.
func Open(ctx context.Context, path string, m *model.Model, o Options) (*Set, error) {
	s := &Set{}
	o.Limit = min(o.Limit, math.MaxInt32)
	files, kind, err := list(path)
	if err != nil {
		return nil, err
	}
	if len(files) > o.Limit {
		files = spread(files, o.Limit)
		s.noteLimit(path, o.Limit)
	}
	switch {
	case kind != textFile && m.Language != nil:
		err = fmt.Errorf("%s is no text file, which is what a language model takes", path)
	case kind == arrayFile:
		err = s.addArrays(ctx, files, m)
	case kind == pictureFile:
		err = s.addPictures(files, m)
	case m.Language != nil:
		err = s.addWindows(ctx, path, m, o)
	default:
		err = s.addLines(ctx, path, m, o.Limit)
	}
	if err != nil {
		return nil, err
	}
	if s.Len() > o.Limit {
		s.samples = spread(s.samples, o.Limit)
		s.noteLimit(path, o.Limit)
	}
	if s.Len() == 0 {
		return nil, fmt.Errorf("%s has no samples for %s", path, describeInputs(m))
	}
	return s, nil
}

func describeInputs(m *model.Model) string {
	if m.Language != nil {
		return "the model: it needs some running text"
	}
	var names []string
	for _, v := range m.Entries[0].Graph.Inputs {
		names = append(names, fmt.Sprintf("%q", v.Name))
	}
	return "input " + strings.Join(names, ", ") + ": give .npz files, JPEG or PNG pictures, or lines of text"
}

func spread[T any](all []T, limit int) []T {
	chosen := make([]T, limit)
	for i := range chosen {
		chosen[i] = all[i*len(all)/limit]
	}
	return chosen
}

type fileKind int

const (
	arrayFile fileKind = iota + 1
	pictureFile
	textFile
)

var kindByExtension = map[string]fileKind{
	".npz": arrayFile, ".npy": arrayFile, ".jpg": pictureFile, ".jpeg": pictureFile, ".png": pictureFile,
}

// kindOf tells a file's kind from its first bytes, and else from its name.
func kindOf(path string) (fileKind, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = f.Close() }()
	head := make([]byte, 6)
	n, err := io.ReadFull(f, head)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return 0, err
	}
	starts := func(magic string) bool { return strings.HasPrefix(string(head[:n]), magic) }
	switch {
	case starts("PK\x03\x04") || starts("\x93NUMPY"):
		return arrayFile, nil
	case starts("\x89PNG") || starts("\xff\xd8\xff"):
		return pictureFile, nil
	}
	return cmp.Or(kindByExtension[strings.ToLower(filepath.Ext(path))], textFile), nil
}

// list returns the file at path or, for a folder, the arrays or the pictures anywhere in it.
func list(path string) (files []string, kind fileKind, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, fmt.Errorf("cannot read the data: %w", err)
	}
	if !info.IsDir() {
		if !info.Mode().IsRegular() {
			return nil, 0, fmt.Errorf("%s is no regular file: save the data to one, since it is read more than once", path)
		}
		kind, err = kindOf(path)
		return []string{path}, kind, err
	}
	found := map[fileKind][]string{}
	err = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := err == nil && name != "." && strings.HasPrefix(entry.Name(), ".")
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case err == nil && !hidden && !entry.IsDir():
			kind := kindByExtension[strings.ToLower(filepath.Ext(name))]
			found[kind] = append(found[kind], filepath.Join(path, name))
		}
		return err
	})
	if err == nil && found[arrayFile] != nil && found[pictureFile] != nil {
		err = fmt.Errorf("%s has both arrays and pictures, such as %s and %s: keep one kind in it", path, found[arrayFile][0], found[pictureFile][0])
	}
	if kind = arrayFile; found[pictureFile] != nil {
		kind = pictureFile
	}
	return slices.Clip(found[kind]), kind, err
}

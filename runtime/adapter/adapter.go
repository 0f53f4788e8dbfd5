// Package adapter reads a LoRA adapter, and fits it to a compiled language model. Package llm does so
// for its users. It may change in any release.
package adapter

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"github.com/seam/seam/internal/formats/gguffile"
	"github.com/seam/seam/internal/formats/peft"
	"github.com/seam/seam/internal/system/mapfile"
	"github.com/seam/seam/ir/lora"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
)

const (
	mergeIt   = "merge the adapter by compiling the model with ‹lora›"
	wrongBase = "give the model that it was trained on"
)

// Open reads a PEFT folder or a GGUF adapter. The result serves only m, and needs the files no more.
func Open(m *model.Model, path string) (*lora.Adapter, error) {
	data := m.Attached(lora.Attachment, lora.Version)
	switch {
	case m.Task() != model.Logits:
		return nil, option.Errorf("only a language model takes an adapter at run time: %s", mergeIt)
	case data == nil:
		return nil, option.Errorf("the model was compiled by a version that left no place for adapters: compile it again, or %s", mergeIt)
	}
	table, err := lora.ReadTable(data)
	if err != nil {
		return nil, err
	}
	if table.Refusal != "" {
		return nil, option.Errorf("the model takes no adapter: %s", table.Refusal)
	}
	r := &reader{table: table, pairs: map[*lora.Weight]*pair{}}
	defer r.close()
	if err := r.read(path); err != nil {
		return nil, err
	}
	a, err := r.fit()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

// reader gathers an adapter's matrices under the weights that they change.
type reader struct {
	table *lora.Table
	pairs map[*lora.Weight]*pair
	files []*mapfile.File
}

// pair adds scale times up times down to a weight.
type pair struct {
	name     string // as the adapter has it
	down, up matrix
	scale    float64
	order    *gguffile.Pairs // of up's rows, or nil
}

func (r *reader) close() {
	for _, f := range r.files {
		_ = f.Close() // nothing was written
	}
}

func (r *reader) open(path string) ([]byte, error) {
	f, err := mapfile.Open(path)
	if err != nil {
		return nil, err
	}
	r.files = append(r.files, f)
	return f.Data, nil
}

func (r *reader) read(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return r.readFolder(path)
	}
	data, err := r.open(path)
	switch base := filepath.Base(path); {
	case err != nil:
		return err
	case bytes.HasPrefix(data, []byte(gguffile.Magic)):
		if err := r.readGGUF(data); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	case base == peft.WeightsFile || base == peft.ConfigFile:
		return r.readFolder(filepath.Dir(path))
	}
	return fmt.Errorf("%s is neither a PEFT folder nor a GGUF adapter", path)
}

func (r *reader) checkFormat(format string) error {
	if only := r.table.Only; only != "" && only != format {
		return fmt.Errorf("GGUF stores this model's weights in another order or scale, and it was compiled from a %s: "+
			"give the model and the adapter both as folders or both as GGUF files", only)
	}
	return nil
}

// pairFor returns the pair of a weight, which is nil if the model has none by that name.
func (r *reader) pairFor(name string, w *lora.Weight) (*pair, error) {
	switch {
	case w == nil:
		return nil, option.Errorf("it changes %s, which is not a linear layer of this model that can change at run time "+
			"(embeddings, the head and experts cannot): %s, or %s", name, mergeIt, wrongBase)
	case w.Refusal != "":
		return nil, option.Errorf("%s cannot change at run time, since %s: %s", name, w.Refusal, mergeIt)
	case r.pairs[w] == nil:
		r.pairs[w] = &pair{name: name}
	}
	return r.pairs[w], nil
}

func (r *reader) check(w *lora.Weight, p *pair) error {
	switch rank := p.down.rows; {
	case rank == 0 || p.up.rows == 0:
		return fmt.Errorf("it has only one of the two LoRA matrices for %s", p.name)
	case p.up.rows != w.Rows || p.down.cols != w.Cols || p.up.cols != rank:
		return fmt.Errorf("its matrices [%d %d] and [%d %d] do not fit %s, which is [%d %d]: %s",
			p.up.rows, p.up.cols, rank, p.down.cols, p.name, w.Rows, w.Cols, wrongBase)
	case r.table.Rank > 0 && rank > r.table.Rank:
		return option.Errorf("%s has rank %d, and the model has room for %d: compile it with a higher ‹lora-rank›, or %s", p.name, rank, r.table.Rank, mergeIt)
	}
	return nil
}

// fit builds the sites' updates side by side.
func (r *reader) fit() (*lora.Adapter, error) {
	if len(r.pairs) == 0 {
		return nil, errors.New("it holds no LoRA matrices for the language model")
	}
	terms := map[int][]term{}
	for i := range r.table.Weights {
		w := &r.table.Weights[i]
		if r.pairs[w] == nil {
			continue
		}
		if err := r.check(w, r.pairs[w]); err != nil {
			return nil, err
		}
		for _, part := range w.Parts {
			terms[part.Site] = append(terms[part.Site], term{r.pairs[w], w, part})
		}
	}
	count, sites := len(r.table.Sites), slices.Sorted(maps.Keys(terms))
	a, sums, failures := &lora.Adapter{Updates: make([]lora.Update, count)}, make([]byte, count*sha256.Size), make([]error, count)
	var workers sync.WaitGroup
	for first, stride := 0, runtime.GOMAXPROCS(0); first < stride; first++ {
		workers.Go(func() {
			var f fitter
			for i := first; i < len(sites); i += stride {
				site := sites[i]
				a.Updates[site], failures[site] = f.update(r.table.Sites[site], terms[site])
				copy(sums[site*sha256.Size:], checksum(a.Updates[site]))
			}
		})
	}
	workers.Wait()
	if at := slices.IndexFunc(failures, func(err error) bool { return err != nil }); at >= 0 {
		return nil, failures[at]
	}
	a.ID = sha256.Sum256(sums)
	return a, nil
}

func checksum(u lora.Update) []byte {
	h := sha256.New()
	h.Write(u.Down)
	for _, b := range u.Blocks {
		h.Write(fmt.Appendln(nil, b.Row, b.Rows, b.First, b.Rank))
		h.Write(b.Up)
	}
	return h.Sum(nil)
}

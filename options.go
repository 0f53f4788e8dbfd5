package seam

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/target"
)

// maxEntries bounds how many sizes of a model one artifact holds.
const maxEntries = 64

// Options say how to compile a model. The zero value compiles it as it is, for the CPU.
type Options struct {
	// Target is the device; nil means the CPU alone.
	Target *target.Target
	// Dims binds named dimensions. Several values give several entries.
	Dims map[string][]int

	Language     Language
	Quantization Quantization
	Placement    Placement

	// Prepare, if set, sees the placed model before it is tiled and packed, and may change its
	// plans. The Prepare of package backends/qnn/provider compiles its HTP regions ahead of time.
	Prepare func(context.Context, *model.Model) error

	// Progress, if set, is told how far long work has come; total is 0 if unknown.
	Progress func(task string, done, total int64)
}

// Language holds the options that only language models have.
type Language struct {
	// Context is the most positions that a sequence can hold, and Chunk the most rows in a
	// step. 0 chooses a default, which the model's notes state.
	Context, Chunk int
	// Cache is the KV cache's number format; empty means fp16, unless the precision is quantized.
	Cache model.CacheType
	// Adapters are the paths of LoRA adapters to merge.
	Adapters []string
	// PreTokenizer names the pre-tokenizer of a GGUF file that names none, or an unknown one.
	PreTokenizer string
	// SlidingWindow gives the window of a GGUF file that does not record it; 0 is none.
	SlidingWindow *int
	// ChatTemplate replaces the model's own. It is Jinja source, or a name such as "chatml".
	ChatTemplate string
}

func (o *Options) fillDefaults() {
	if o.Target == nil {
		o.Target = target.CPU()
	}
	if o.Progress == nil {
		o.Progress = func(string, int64, int64) {}
	}
}

// flags restates the options as a command line, with files by their base names.
func (o *Options) flags() []string {
	flags := []string{"--target=" + o.Target.ID}
	for _, name := range slices.Sorted(maps.Keys(o.Dims)) {
		sizes := make([]string, len(o.Dims[name]))
		for i, n := range o.Dims[name] {
			sizes[i] = strconv.Itoa(n)
		}
		flags = append(flags, fmt.Sprintf("--dim=%s=%s", name, strings.Join(sizes, ",")))
	}
	return slices.Concat(flags, o.Language.flags(), o.Quantization.flags(), o.Placement.flags(), flagIfSet("prepare", o.Prepare != nil))
}

func (l Language) flags() []string {
	flags := slices.Concat(flagIfSet("context", l.Context), flagIfSet("chunk", l.Chunk),
		flagIfSet("kv-cache", l.Cache), flagIfSet("pre-tokenizer", l.PreTokenizer))
	if l.SlidingWindow != nil {
		flags = append(flags, fmt.Sprintf("--sliding-window=%d", *l.SlidingWindow))
	}
	if source := l.ChatTemplate; strings.Contains(source, "{") {
		flags = append(flags, fmt.Sprintf("--chat-template=sha256:%x", sha256.Sum256([]byte(source))))
	} else if source != "" {
		flags = append(flags, "--chat-template="+source)
	}
	for _, path := range l.Adapters {
		flags = append(flags, "--lora="+filepath.Base(path))
	}
	return flags
}

// flagIfSet spells one flag, or none for a zero value.
func flagIfSet[T comparable](name string, value T) []string {
	var unset T
	if value == unset {
		return nil
	}
	return []string{fmt.Sprintf("--%s=%v", name, value)}
}

// bindings returns the dimensions of each entry: every combination of the values in Dims.
func (o *Options) bindings() ([]map[string]int, error) {
	all := []map[string]int{{}}
	for _, name := range slices.Sorted(maps.Keys(o.Dims)) {
		if len(all)*len(o.Dims[name]) > maxEntries {
			return nil, fmt.Errorf("the values of --dim combine into more than %d entries: give fewer", maxEntries)
		}
		var wider []map[string]int
		for _, binding := range all {
			for _, size := range o.Dims[name] {
				wider = append(wider, maps.Clone(binding))
				wider[len(wider)-1][name] = size
			}
		}
		if wider != nil {
			all = wider
		}
	}
	return all, nil
}

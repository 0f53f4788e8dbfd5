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

	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/passes/quantize"
)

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

	devices device.Compilers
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

// Quantization says how to lower a model's precision. The zero value keeps it.
type Quantization struct {
	// Precision is keep, w8a8, w8a16, w4a16, w8a8-shadow, w8 or w4.
	Precision string
	// NodePrecisions are exceptions, each GLOB=PRECISION over the names of source nodes.
	NodePrecisions []string
	// MinSQNR, in dB, and MaxKL, in nats, are floors: layers get more bits until they hold, or Build
	// fails with a GoalError. Wherever there is calibration data, 0 chooses the precision's default.
	MinSQNR, MaxKL float64
	// AcceptLoss keeps the precision as asked, though it misses the floor. Layers are still promoted
	// for a MinSQNR or MaxKL that is set and can be reached.
	AcceptLoss bool
	// Without names accuracy methods that are not to be used, or "all".
	Without []string

	// Calibration is the path of sample inputs: an .npz file, a text file, or a folder of .npz
	// files or of pictures. A language model needs none.
	Calibration string
	// Samples is the most of them that are used; 0 chooses a default.
	Samples int
	Inputs  Inputs

	apart       bool // see Reference
	calibration quantize.Calibration
}

// Inputs says how text and pictures become a model's inputs, where the files beside the model
// do not, or are to be overridden.
type Inputs struct {
	// Tokenizer is the path of a tokenizer.json.
	Tokenizer string
	// Fields names the JSON field or the column that holds the text of a sample, or the two
	// that hold a pair. Columns without a header go by their numbers, from 1.
	Fields []string
	// A pixel of 0..255 becomes (pixel/255 - Mean) / Std. Each has one number, or three in the
	// order of the model's channels. A picture is refused if nothing gives both.
	Mean, Std []float64
	// Crop is the share of a picture's short side that is kept around its centre.
	Crop float64
	BGR  bool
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

func (q Quantization) flags() (flags []string) {
	flags = append(flags, flagIfSet("precision", strings.ToLower(q.Precision))...)
	for _, exception := range q.NodePrecisions {
		flags = append(flags, "--node-precision="+exception)
	}
	if q.Calibration != "" {
		flags = append(flags, "--calibration="+filepath.Base(q.Calibration))
	}
	for _, more := range [][]string{
		flagIfSet("min-sqnr", q.MinSQNR), flagIfSet("max-kl", q.MaxKL), flagIfSet("accept-loss", q.AcceptLoss),
		flagIfSet("without", strings.Join(q.Without, ",")), flagIfSet("samples", q.Samples),
	} {
		flags = append(flags, more...)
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

package seam

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	legal "github.com/seam/seam/backends/htp/legalize"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/numerics"
	quantizer "github.com/seam/seam/passes/quantize"
)

// The most calibration samples that are used unless Quantization.Samples says otherwise. Each
// of a language model's is a window of 512 tokens.
const (
	defaultSamples = 512
	defaultWindows = 64
)

// wideGainsArch is the first Hexagon that takes the gain of a norm at 16 bits.
const wideGainsArch = 73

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
	calibration calibration
}

// Reference compiles the model at source as a yardstick for other builds: for the CPU, in its
// own precision, and with no layers merged, so that each can be compared.
func Reference(ctx context.Context, source string, o Options) (*model.Model, error) {
	o.Target, o.Quantization = nil, Quantization{apart: true}
	return Compile(ctx, source, o)
}

// GoalError says that the quality floor cannot be met.
type GoalError = quantizer.GoalError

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

func (q Quantization) parse() (o quantizer.Options, err error) {
	if o.Precision, err = quantizer.ParsePrecision(cmp.Or(q.Precision, string(quantizer.Keep))); err != nil {
		return o, err
	}
	for _, text := range q.NodePrecisions {
		override, err := quantizer.ParseOverride(text)
		if err != nil {
			return o, fmt.Errorf("--node-precision: %w", err)
		}
		o.Overrides = append(o.Overrides, override)
	}
	for _, name := range q.Without {
		methods, err := quantizer.ParseMethods(name)
		if err != nil {
			return o, fmt.Errorf("--without: %w", err)
		}
		o.Without = append(o.Without, methods...)
	}
	o.MinSQNR, o.MaxKL, o.AcceptLoss = q.MinSQNR, q.MaxKL, q.AcceptLoss
	switch sum := q.MinSQNR + q.MaxKL; {
	case q.MinSQNR < 0 || q.MaxKL < 0 || q.Samples < 0 || math.IsNaN(sum) || math.IsInf(sum, 0):
		return o, errors.New("--min-sqnr, --max-kl and --samples take positive numbers")
	case sum != 0 && !o.Active():
		return o, errors.New("--min-sqnr and --max-kl promote layers above a quantized precision: name one with --precision")
	}
	return o, nil
}

func (q Quantization) shadowed() bool {
	return strings.EqualFold(q.Precision, string(quantizer.Shadow))
}

// mergesLayers reports whether sibling layers should be merged. Where activations are
// quantized, each of them needs a range, and a name, of its own.
func (q Quantization) mergesLayers() bool {
	o, err := q.parse()
	return err != nil || (!o.Static() && !q.apart)
}

func quantizerOptions(o *Options) (quantizer.Options, error) {
	options, err := o.Quantization.parse()
	options.Progress = o.Progress
	options.WideGains = !o.Target.HasHTP() || o.Target.Arch >= wideGainsArch
	options.CoarseOffsets = !options.WideGains // the same Hexagons, on the emulator
	if o.Target.HasHTP() {
		options.Decompose, options.IntegersOnly = legal.Unfuse, !o.Target.FP16
	}
	return options, err
}

func quantizeWithPlaceholders(ctx context.Context, m *model.Model, o *Options) error {
	options, err := quantizerOptions(o)
	if err != nil || !options.Active() {
		return err
	}
	return runQuantizer(ctx, m, options)
}

func quantize(ctx context.Context, m *model.Model, o *Options) error {
	options, err := quantizerOptions(o)
	if err = cmp.Or(err, o.Quantization.Inputs.Apply(m)); err != nil {
		return err
	}
	engine := &calibrationEngine{}
	defer engine.close()
	options.Engine = engine
	if options.Data, err = calibrationData(ctx, m, o.Quantization, &options); err != nil {
		return err
	}
	found := &o.Quantization.calibration
	if found.data = options.Data; options.Static() || (options.Active() && options.Data != nil && m.Language == nil) {
		found.floats, found.tolerance = map[int]*ir.Graph{}, options.Tolerance()
		options.Float = func(entry int, g *ir.Graph) { found.floats[entry] = g }
	}
	switch {
	case options.Active():
		return cmp.Or(runQuantizer(ctx, m, options), engine.failure)
	case options.Data != nil && !o.Target.FP16:
		m.Notes = append(m.Notes, model.Note{Rule: "calibration-unused", Warning: true,
			Text: "the calibration data has no effect without a quantized --precision"})
	}
	return nil
}

func runQuantizer(ctx context.Context, m *model.Model, options quantizer.Options) error {
	if m.Language != nil && options.Precision.Static() && options.Precision != quantizer.Shadow {
		m.Language.CacheType = cmp.Or(m.Language.CacheType, model.CacheInt8)
	}
	if m.Language == nil && options.Static() {
		// Indices that pass through floats are never quantized, unless the user's own exceptions say so.
		var exact []quantizer.Override
		for _, name := range slices.Sorted(maps.Keys(numerics.Exact(m.Entries[0].Graph))) {
			exact = append(exact, quantizer.Override{Glob: name, Precision: quantizer.Keep})
		}
		options.Overrides = append(exact, options.Overrides...)
	}
	return quantizer.Run(ctx, m, options)
}

// calibrationData returns the user's samples, else a language model's built-in ones if the
// options have a use for them, else nil.
func calibrationData(ctx context.Context, m *model.Model, q Quantization, o *quantizer.Options) (quantizer.Data, error) {
	limits := dataset.Options{Limit: cmp.Or(q.Samples, defaultSamples)}
	if m.Language != nil {
		limits.Limit = cmp.Or(q.Samples, defaultWindows)
	}
	needed := o.Static() || o.MinSQNR+o.MaxKL != 0
	var set *dataset.Set
	var err error
	switch {
	case q.Calibration != "":
		set, err = dataset.Open(ctx, q.Calibration, m, limits)
	case m.Language != nil && (needed || (o.GainsFromData() && m.Tokenizer != nil)):
		set, err = dataset.BuiltIn(m, limits)
	case needed:
		return nil, fmt.Errorf("%s needs sample inputs: give --calibration an .npz file or a folder of them, a folder of pictures, or a text file (`seam check` needs none)",
			strings.Join(q.flags(), " "))
	default:
		return nil, nil
	}
	if err == nil && m.Language != nil {
		err = set.AddChats(m)
	}
	if err != nil {
		return nil, fmt.Errorf("calibration: %w", err)
	}
	m.Notes = append(m.Notes, set.Notes...)
	return set, nil
}

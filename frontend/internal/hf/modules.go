package hf

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/internal/formats/safetensors"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/sentence"
)

const modulesFile = "modules.json"

// A module is a step of a sentence-transformers model, with a folder of its own.
type module struct{ Path, Type string }

// kind is the name of the module's class, in full if it is another library's.
func (m module) kind() string {
	if !strings.HasPrefix(m.Type, "sentence_transformers.") {
		return m.Type
	}
	return m.Type[strings.LastIndex(m.Type, ".")+1:]
}

// moduleSettings are the keys in the config.json of a module that follows the pooling.
type moduleSettings struct {
	Outputs     int    `json:"out_features"`
	HasBias     *bool  `json:"bias"`
	Activation  string `json:"activation_function"`
	UseResidual bool   `json:"use_residual"`
	Input       string `json:"module_input_name"`
	Output      string `json:"module_output_name"`
}

// checkModules accepts, as the modules after the Transformer, a Pooling and then layers.
func (f folder) checkModules(modules []module) error {
	for i, m := range modules {
		known := [][]string{{"Pooling"}, {"Dense", "LayerNorm", "Normalize", "Dropout"}}[min(i, 1)]
		if !slices.Contains(known, m.kind()) || m.Path != "" && !filepath.IsLocal(m.Path) {
			return fmt.Errorf("%s: the module %s at %q is not supported; Seam knows a Transformer in the folder itself, a Pooling, "+
				"and after those Dense, LayerNorm, Normalize and Dropout", f.path(modulesFile), m.kind(), m.Path)
		}
	}
	return nil
}

// readModule reads the settings that a module cannot do without.
func readModule[T any](f folder, m module, settings *T) error {
	name := path.Join(m.Path, configFile)
	found, err := readJSON(f, name, settings)
	if !found && err == nil {
		err = fmt.Errorf("%s is missing, though %s lists it: download it too", f.path(name), modulesFile)
	}
	return err
}

// poolingFlags are how older files name the poolings, in the order in which their vectors are joined.
var poolingFlags = []struct {
	key     string
	pooling sentence.Pooling
}{
	{"cls_token", sentence.First}, {"max_tokens", sentence.Max}, {"mean_tokens", sentence.Mean},
	{"mean_sqrt_len_tokens", sentence.RootMean}, {"weightedmean_tokens", sentence.WeightedMean}, {"lasttoken", sentence.Last},
}

func (f folder) readPoolings(m module, r *sentence.Recipe) (poolings []sentence.Pooling, _ error) {
	var keys map[string]any
	if err := readModule(f, m, &keys); err != nil {
		return nil, err
	}
	where, known := f.path(path.Join(m.Path, configFile)), map[sentence.Pooling]bool{}
	if keys["include_prompt"] == false {
		if r.Prompt != "" {
			return nil, fmt.Errorf("%s: include_prompt: false is not supported with a default_prompt_name", where)
		}
		r.Prompts = map[string]string{} // so that a task is refused, and not pooled wrongly
	}
	for _, flag := range poolingFlags {
		if known[flag.pooling] = true; keys["pooling_mode_"+flag.key] == true && keys["pooling_mode"] == nil {
			poolings = append(poolings, flag.pooling)
		}
	}
	modes, isList := keys["pooling_mode"].([]any)
	if !isList && keys["pooling_mode"] != nil {
		modes = []any{keys["pooling_mode"]}
	}
	for _, mode := range modes {
		if poolings = append(poolings, sentence.Pooling(fmt.Sprint(mode))); !known[poolings[len(poolings)-1]] || len(poolings) > len(known) {
			return nil, fmt.Errorf("%s: pooling_mode %q is not supported; Seam knows %s", where, fmt.Sprint(mode), checkpoint.Known(known))
		}
	}
	if poolings == nil {
		return []sentence.Pooling{sentence.Mean}, nil
	}
	return poolings, nil
}

func (f folder) readLayers(modules []module) (layers []sentence.Layer, _ error) {
	for _, m := range modules {
		if m.kind() == "Dropout" {
			continue
		}
		l, err := f.readLayer(m)
		if err != nil {
			return nil, fmt.Errorf("the module %s at %q: %w", m.kind(), m.Path, err)
		}
		layers = append(layers, l)
	}
	return layers, nil
}

func (f folder) readLayer(m module) (l sentence.Layer, err error) {
	var s moduleSettings
	if l.Kind = sentence.Kind(m.kind()); l.Kind == sentence.Dense {
		err = readModule(f, m, &s)
	} else if m.Path != "" {
		_, err = readJSON(f, path.Join(m.Path, configFile), &s)
	}
	switch {
	case err != nil:
		return l, err
	case cmp.Or(s.Input, sentence.Output) != sentence.Output || cmp.Or(s.Output, sentence.Output) != sentence.Output:
		return l, fmt.Errorf("a module_input_name or module_output_name other than %s is not supported", sentence.Output)
	case s.UseResidual:
		return l, errors.New("use_residual is not supported")
	case l.Kind == sentence.Normalize:
		return l, nil
	case l.Kind == sentence.LayerNorm:
		return l, f.readLayerWeights(m, "norm", true, &l)
	}
	l.Outputs = s.Outputs
	if l.Activation, err = activationOf(s.Activation); err != nil {
		return l, err
	}
	return l, f.readLayerWeights(m, "linear", or(s.HasBias, true), &l)
}

func activationOf(class string) (string, error) {
	name := cmp.Or(class[strings.LastIndex(class, ".")+1:], "Tanh")
	if name == "Identity" {
		return "", nil
	}
	if _, known := sentence.Activations[name]; !known || class != "" && !strings.HasPrefix(class, "torch.") {
		return "", fmt.Errorf("activation_function %q is not supported; Seam knows PyTorch's Identity, %s", class, checkpoint.Known(sentence.Activations))
	}
	return name, nil
}

func (f folder) readLayerWeights(m module, prefix string, hasBias bool, l *sentence.Layer) error {
	tensors, err := folder{f.path(m.Path), f.files}.openWeights()
	if err != nil {
		return err
	}
	if l.Weight, err = floatsOf(tensors, prefix+".weight"); err == nil && hasBias {
		l.Bias, err = floatsOf(tensors, prefix+".bias")
	}
	return err
}

// floatsOf returns a copy of a tensor, as float32.
func floatsOf(tensors map[string]*safetensors.Tensor, name string) ([]byte, error) {
	if tensors[name] == nil {
		return nil, fmt.Errorf("the tensor %s is missing", name)
	}
	t, err := weight(name, tensors[name])
	if err != nil {
		return nil, err
	}
	floats, err := t.Floats()
	return slices.Clone(ir.FromSlice(floats).Data), err
}

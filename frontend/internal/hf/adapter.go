package hf

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/internal/formats/peft"
	"github.com/seam/seam/ir/option"
)

// OpenAdapter reads a PEFT LoRA adapter for the given model.
func (types ModelTypes) OpenAdapter(files *checkpoint.Files, dir string, base *checkpoint.Config) (*checkpoint.Adapter, error) {
	f := folder{dir, files}
	config, err := f.readAdapterConfig()
	if err != nil {
		return nil, err
	}
	found, err := f.openSafetensors(peft.WeightsFile)
	if err != nil {
		return nil, err
	}
	a := &checkpoint.Adapter{Updates: map[string]*checkpoint.Update{}, Replacements: map[string]*checkpoint.Tensor{}}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if peft.Unneeded(name) {
			continue
		}
		t, err := weight(name, found[name])
		if err == nil {
			err = add(config, a, t, types.of(base))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", dir, err)
		}
	}
	return a, nil
}

// of returns the type of a model, which may have come from a GGUF file. The types of one family name their modules alike.
func (types ModelTypes) of(base *checkpoint.Config) ModelType {
	for _, name := range slices.Sorted(maps.Keys(types)) {
		if types[name].Family == base.Family {
			return types[name]
		}
	}
	return ModelType{}
}

func (f folder) readAdapterConfig() (*peft.Config, error) {
	var text json.RawMessage
	if found, err := readJSON(f, peft.ConfigFile, &text); err != nil {
		return nil, err
	} else if !found {
		return nil, option.Errorf("%s has no %s: give ‹lora› a PEFT folder or a GGUF adapter", f.dir, peft.ConfigFile)
	}
	c, err := peft.ParseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.path(peft.ConfigFile), err)
	}
	return c, nil
}

// add files one of the adapter's tensors under the weight that it changes.
func add(c *peft.Config, a *checkpoint.Adapter, t *checkpoint.Tensor, kind ModelType) (err error) {
	module, role := peft.Split(t.Name)
	if role == "" {
		key := kind.canonicalName(strings.Replace(module, ".base_layer.", ".", 1))
		a.Replacements[key] = kind.canonicalTensor(key, t)
		return nil
	}
	u := a.Update(kind.canonicalName(module + ".weight"))
	switch role {
	case "lora_A":
		u.Down = t
	case "lora_B":
		u.Up = t
	case "lora_embedding_A":
		u.Up = t.Transposed()
	case "lora_embedding_B":
		u.Down = t.Transposed()
	default:
		if u.Magnitude = t; strings.Contains(module, "embed") {
			return fmt.Errorf("use_dora on %s is not supported: merge the adapter with PEFT's merge_and_unload", module)
		}
	}
	if u.Up == nil {
		return nil
	}
	u.Scale, err = c.Scale(module, u.Up.Cols())
	return err
}

// ModulesOf returns the function that lists the names in transformers that one of a model's weights may have.
func (types ModelTypes) ModulesOf(base *checkpoint.Config) func(weight string) []string {
	kind, modules := types.of(base), map[string][]string{}
	for _, known := range []map[string]string{kind.Modules, layerModules} {
		for _, module := range slices.Sorted(maps.Keys(known)) {
			for _, name := range []string{module, "layers.0." + module} {
				if weight := kind.canonicalName(name + ".weight"); !slices.Contains(modules[weight], module) {
					modules[weight] = append(modules[weight], module)
				}
			}
		}
	}
	return func(weight string) (names []string) {
		inLayer, is := strings.CutPrefix(weight, "blk.")
		if !is {
			return modules[weight]
		}
		layer, rest, _ := strings.Cut(inLayer, ".")
		for _, module := range modules["blk.0."+rest] {
			names = append(names, "layers."+layer+"."+module)
		}
		return names
	}
}

package hf

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
)

const modulesFile = "modules.json"

// poolings are keyed by pooling_mode. Older files set a flag pooling_mode_NAME_token(s).
var poolings = map[string]checkpoint.Pooling{"mean": checkpoint.MeanPooling, "max": checkpoint.MaxPooling, "cls": checkpoint.CLSPooling}

// readPooling reads what sentence-transformers does after the encoder, if the folder says.
func (f folder) readPooling(c *checkpoint.Config) error {
	var modules []struct{ Path, Type string }
	if _, err := readJSON(f, modulesFile, &modules); err != nil {
		return err
	}
	if len(modules) > 1 && c.Family != checkpoint.BERT {
		return fmt.Errorf("%s makes embeddings with a %s decoder, which is not supported: export the model to ONNX",
			f.path(modulesFile), c.Architecture)
	}
	for _, module := range modules {
		switch name := module.Type[strings.LastIndex(module.Type, ".")+1:]; {
		case name == "Transformer":
		case name == "Normalize":
			c.UnitLength = true
		case name == "Pooling" && filepath.IsLocal(module.Path):
			var err error
			if c.Pooling, err = f.readPoolingMode(path.Join(module.Path, configFile)); err != nil {
				return err
			}
		default:
			return fmt.Errorf("%s: the module %s at %q is not supported; Seam knows Transformer, Pooling and Normalize",
				f.path(modulesFile), name, module.Path)
		}
	}
	return nil
}

func (f folder) readPoolingMode(name string) (checkpoint.Pooling, error) {
	var keys map[string]json.RawMessage
	if found, err := readJSON(f, name, &keys); err != nil {
		return "", err
	} else if !found {
		return "", fmt.Errorf("%s is missing, though %s lists it: download it too", f.path(name), modulesFile)
	}
	var modes []string
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if flag, ok := strings.CutPrefix(key, "pooling_mode_"); ok && string(keys[key]) == "true" {
			modes = append(modes, strings.TrimSuffix(strings.TrimSuffix(flag, "_tokens"), "_token"))
		} else if key == "pooling_mode" { // a name, or a list of names
			modes = append(modes, strings.Trim(string(keys[key]), "[]\" \r\n"))
		}
	}
	mode := strings.Join(modes, " and ")
	pooling, ok := poolings[mode]
	if !ok {
		return "", fmt.Errorf("%s: pooling_mode %q is not supported; Seam knows %s", f.path(name), mode, checkpoint.Known(poolings))
	}
	return pooling, nil
}

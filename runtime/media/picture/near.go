package picture

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/seam/seam/internal/formats/usertext"
)

// Near returns the recipe that the files of transformers or timm give, or the zero Recipe if
// there are none. They are looked for in the model's folder and the one above, as repositories
// keep their ONNX files in a folder of their own.
func Near(modelPath string) Recipe {
	dir := filepath.Dir(modelPath)
	for _, dir := range []string{dir, filepath.Join(dir, "..")} {
		r, name, err := recipeIn(dir)
		if err == nil {
			err = r.Check()
		}
		if err != nil {
			return Recipe{Refusal: fmt.Sprintf("%s cannot be applied: %v", name, err)}
		}
		if name != "" {
			return r
		}
	}
	return Recipe{}
}

// recipeIn reads the files in the order in which transformers prefers them, and returns the name
// of the one that counts, if any does.
func recipeIn(dir string) (r Recipe, name string, err error) {
	var whole struct {
		Pictures json.RawMessage `json:"image_processor"`
	}
	var architecture modelConfig
	var settings, config json.RawMessage
	configErr := readJSON(dir, "config.json", &config)
	_ = json.Unmarshal(config, &architecture) // a field of another type stays unknown

	name = "processor_config.json"
	if err = readJSON(dir, name, &whole); err == nil && whole.Pictures != nil {
		settings = whole.Pictures
	} else if err == nil {
		name = "preprocessor_config.json"
		err = readJSON(dir, name, &settings)
	}
	switch {
	case err != nil:
		return r, name, err
	case settings != nil:
		r, err = parseProcessor(settings, architecture)
		return r, name, err
	case configErr != nil:
		return r, "config.json", configErr
	case architecture.Timm != nil:
		r, err = parseTimm(architecture.Timm)
	case architecture.InputSize != nil && architecture.Architecture != "": // timm before 0.8
		r, err = parseTimm(config)
	default:
		return r, "", nil
	}
	return r, "config.json", err
}

// modelConfig is what a config.json says about pictures.
type modelConfig struct {
	ModelType    string          `json:"model_type"`
	Processor    string          `json:"image_processor_type"`
	Timm         json.RawMessage `json:"pretrained_cfg"`
	Architecture string          `json:"architecture"`
	InputSize    json.RawMessage `json:"input_size"`
}

// readJSON leaves into as it is if there is no such file. Its errors hold no path, since an
// artifact stores them.
func readJSON(dir, name string, into any) error {
	text, err := usertext.ReadFile(filepath.Join(dir, name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, usertext.ErrEncoding):
		return usertext.ErrEncoding
	case err != nil:
		return errors.New("it is no readable text file")
	}
	// Writing the value again spells 224.0 as 224.
	var value any
	if err := unmarshal(text, &value); err != nil {
		return err
	}
	text, err = json.Marshal(value)
	return cmp.Or(err, unmarshal(text, into))
}

func unmarshal(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	if wrong := new(json.UnmarshalTypeError); errors.As(err, &wrong) && wrong.Field != "" {
		return fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
	} else if err != nil {
		return fmt.Errorf("it is no JSON object (%w)", err)
	}
	return nil
}

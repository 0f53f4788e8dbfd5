package picture

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// class describes image processors of transformers that prepare pictures alike.
type class struct {
	Names      []string `json:"names"`       // without "ImageProcessor"
	ModelTypes []string `json:"model_types"` // beside those that are spelt as one of Names
	// Family is a key of families.
	Family   string          `json:"family"`
	Defaults json.RawMessage `json:"defaults"`
	// Fixed are settings that the class does not take from a file.
	Fixed json.RawMessage `json:"fixed"`
	// Unsupported are switches for steps that Seam lacks.
	Unsupported []string `json:"unsupported"`
}

//go:embed processors.json
var processorsJSON []byte

var classes = sync.OnceValue(func() (all []class) {
	if err := json.Unmarshal(processorsJSON, &all); err != nil {
		panic(err)
	}
	return all
})

// settings holds the keys of a preprocessor_config.json that can change pixels.
type settings struct {
	Resize        bool     `json:"do_resize"`
	Size          sizeSpec `json:"size"`
	ToSquare      bool     `json:"default_to_square"`
	Resample      int      `json:"resample"`
	Crop          bool     `json:"do_center_crop"`
	CropSize      sizeSpec `json:"crop_size"`
	Rescale       bool     `json:"do_rescale"`
	RescaleFactor float64  `json:"rescale_factor"`
	Normalize     bool     `json:"do_normalize"`
	Mean          numbers  `json:"image_mean"`
	Std           numbers  `json:"image_std"`
	Pad           bool     `json:"do_pad"`
	PadSize       sizeSpec `json:"pad_size"`

	familySettings
}

// familySettings are those that only some families read.
type familySettings struct {
	MaxSize      int     `json:"max_size"`
	MinSize      int     `json:"min_size"`
	SquareSize   bool    `json:"use_square_size"`
	ImageSize    int     `json:"image_size"`
	CropPct      float64 `json:"crop_pct"`
	SizeDivisor  int     `json:"size_divisor"`
	KeepShape    bool    `json:"keep_aspect_ratio"`
	Multiple     int     `json:"ensure_multiple_of"`
	Flip         bool    `json:"do_flip_channel_order"`
	Gray         bool    `json:"do_grayscale"`
	Offset       bool    `json:"rescale_offset"`
	IncludeTop   bool    `json:"include_top"`
	Thumbnail    bool    `json:"do_thumbnail"`
	ResizeShort  int     `json:"resize_short"`
	SideLimit    int     `json:"limit_side_len"`
	LimitType    string  `json:"limit_type"`
	MaxSideLimit int     `json:"max_side_limit"`
	MaxWidth     int     `json:"max_image_width"`
}

// sizeSpec is a number, a height and a width in a list, or an object.
type sizeSpec struct {
	number    int
	Height    int `json:"height"`
	Width     int `json:"width"`
	Short     int `json:"shortest_edge"`
	Long      int `json:"longest_edge"`
	MaxHeight int `json:"max_height"`
	MaxWidth  int `json:"max_width"`
	listed    bool
}

func (s *sizeSpec) UnmarshalJSON(data []byte) error {
	type object sizeSpec
	var list []int
	switch {
	case string(data) == "null": // transformers then takes the class's default
		return nil
	case json.Unmarshal(data, &list) == nil && len(list) == 2:
		*s = sizeSpec{Height: list[0], Width: list[1], listed: true}
		return nil
	}
	if *s = (sizeSpec{}); data[0] == '{' {
		return json.Unmarshal(data, (*object)(s))
	}
	return json.Unmarshal(data, &s.number)
}

// fixed returns the height and the width, of which a number gives both.
func (s sizeSpec) fixed() Size { return Size{cmp.Or(s.Height, s.number), cmp.Or(s.Width, s.number)} }

// numbers is a list of numbers, or one.
type numbers []float64

func (n *numbers) UnmarshalJSON(data []byte) error {
	switch {
	case data[0] == 'n':
		return nil
	case bytes.Contains(data, []byte("null")):
		return &json.UnmarshalTypeError{Value: "list with null in it", Type: reflect.TypeFor[numbers]()}
	case data[0] == '[':
		return json.Unmarshal(data, (*[]float64)(n))
	}
	*n = numbers{0}
	return json.Unmarshal(data, &(*n)[0])
}

// parseProcessor reads the settings of an image processor over the defaults of its class. A key
// that the class does not read is passed over, as transformers passes over it.
func parseProcessor(data []byte, model modelConfig) (r Recipe, err error) {
	var keys map[string]json.RawMessage
	if err := unmarshal(data, &keys); err != nil {
		return r, err
	}
	c, err := classOf(keys, model)
	if err != nil {
		return r, err
	}
	if err := c.refuseSwitches(keys); err != nil {
		return r, err
	}
	s := settings{Resize: true, ToSquare: true, Resample: 2, Rescale: true, RescaleFactor: 1.0 / 255, Normalize: true}
	for _, layer := range [][]byte{c.Defaults, data, c.Fixed} {
		if layer != nil {
			if err := unmarshal(layer, &s); err != nil {
				return r, err
			}
		}
	}
	r = s.common()
	families[c.Family](s, &r)
	return r, s.missing(r)
}

func (c class) refuseSwitches(keys map[string]json.RawMessage) error {
	var switches map[string]json.RawMessage
	_ = json.Unmarshal(c.Defaults, &switches)
	for _, key := range c.Unsupported {
		value := keys[key]
		if value == nil || string(value) == "null" {
			value = switches[key]
		}
		if string(value) == "true" {
			return fmt.Errorf("it asks %sImageProcessor for %q, a step that Seam lacks", c.Names[0], key)
		}
	}
	return nil
}

// classOf finds the class that the file names, or else the one that the model's config.json does.
func classOf(keys map[string]json.RawMessage, model modelConfig) (class, error) {
	text := func(key string) (s string) {
		_ = json.Unmarshal(keys[key], &s)
		return s
	}
	named := cmp.Or(text("image_processor_type"), text("feature_extractor_type"), model.Processor)
	stem := strings.TrimSuffix(strings.TrimSuffix(named, "Fast"), "Pil")
	stem = strings.TrimSuffix(strings.TrimSuffix(stem, "ImageProcessor"), "FeatureExtractor")
	if named == "" && model.ModelType == "" && keys["crop_pct"] != nil && keys["crop_size"] == nil {
		model.ModelType = "convnext" // no other class has the one key without the other
	}
	for _, c := range classes() {
		i := slices.Index(c.Names, stem)
		if named == "" {
			i = slices.IndexFunc(c.Names, func(name string) bool { return strings.EqualFold(name, strings.ReplaceAll(model.ModelType, "_", "")) })
			if slices.Contains(c.ModelTypes, model.ModelType) {
				i = 0
			}
		}
		if i >= 0 {
			c.Names = c.Names[i:]
			return c, nil
		}
	}
	switch {
	case named != "":
		return class{}, fmt.Errorf("it names %s, whose steps Seam lacks", named)
	case bytes.Contains(keys["auto_map"], []byte("ImageProcessor")) || bytes.Contains(keys["auto_map"], []byte("FeatureExtractor")):
		return class{}, errors.New(`its "auto_map" names Python code`)
	}
	return unnamedClass(keys)
}

// unnamedClass takes a file that names no class, if it has only keys that every class reads alike.
func unnamedClass(keys map[string]json.RawMessage) (class, error) {
	known := []string{"do_convert_rgb", "processor_class", "image_processor_type", "feature_extractor_type", "data_format", "do_flip_channel_order"}
	for field := range reflect.TypeFor[settings]().Fields() {
		known = append(known, field.Tag.Get("json"))
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		isNumber := json.Unmarshal(keys[key], new(int)) == nil
		// Beside a crop, a number is the short side to CLIP's processor, and both sides to DeiT's.
		if string(keys[key]) != "null" && (!slices.Contains(known, key) || (key == "size" && isNumber && keys["crop_size"] != nil)) {
			return class{}, fmt.Errorf(`what %q means depends on the processor's class: name that in "image_processor_type"`, key)
		}
	}
	return class{Family: "flip", Defaults: fmt.Appendf(nil, `{"do_center_crop": %t, "do_resize": %t}`, keys["crop_size"] != nil, keys["size"] != nil)}, nil
}

// pillowFilters names Pillow's filters by their numbers.
var pillowFilters = map[int]string{0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}

// common returns the steps of transformers' base class: resize, crop, normalize and pad.
func (s settings) common() (r Recipe) {
	r.Scale.Filter = cmp.Or(pillowFilters[s.Resample], fmt.Sprint(s.Resample))
	switch size := s.Size; {
	case !s.Resize:
	case size.Short > 0 || (size.number > 0 && !s.ToSquare):
		r.Scale.Rule, r.Scale.Short, r.Scale.Long = shortSide, cmp.Or(size.Short, size.number), size.Long
	case size.MaxHeight > 0 && size.MaxWidth > 0:
		r.Scale.Rule, r.Scale.Size = within, Size{size.MaxHeight, size.MaxWidth}
	default:
		r.Scale.Rule, r.Scale.Size = stretch, size.fixed()
	}
	if s.Crop {
		r.Crop = s.CropSize.fixed()
	}
	if s.Pad {
		r.Pad = &padding{Size: s.PadSize.fixed(), Zero: true}
	}
	r.Mean, r.Std = s.normalization(0)
	return r
}

// normalization restates (pixel*RescaleFactor - offset - Mean) / Std for pixels of 0..1.
func (s settings) normalization(offset float64) (mean, std []float64) {
	if mean, std = []float64{0}, []float64{1}; s.Normalize {
		mean, std = slices.Clone(s.Mean), slices.Clone(s.Std)
	}
	white := 255.0
	if s.Rescale {
		white *= s.RescaleFactor
	}
	for i := range mean {
		mean[i] = (mean[i] + offset) / white
	}
	for i := range std {
		std[i] /= white
	}
	return mean, std
}

// missing reports a step that lacks its size.
func (s settings) missing(r Recipe) error {
	switch how := r.Scale.Rule; {
	case (how == shortSide || how == shortCapped || how == grow) && r.Scale.Short < 1,
		!slices.Contains([]rule{keep, shortSide, shortCapped, grow}, how) && r.Scale.Size.short() < 1:
		return errors.New(`its "size" is missing, or of a form that its class does not take`)
	case s.Crop && r.Crop.short() < 1:
		return errors.New(`its "crop_size" is missing, or of a form that its class does not take`)
	}
	return nil
}

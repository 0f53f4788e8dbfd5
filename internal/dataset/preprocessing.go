package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/seam/seam/internal/usertext"
	"github.com/seam/seam/ir/model"
)

const (
	preprocessingName    = "preprocessing"
	preprocessingVersion = 1
	// maxSide bounds the side of a model's picture.
	maxSide = 1 << 13
)

// Preprocessing says how a picture becomes a model's input. A pixel of 0..255 becomes
// (pixel/255 - Mean) / Std. A field that is zero is not known.
type Preprocessing struct {
	// Height and Width serve where the model leaves its own open.
	Height int `json:"height,omitempty"`
	Width  int `json:"width,omitempty"`
	// Crop is the share of the short side that is kept around the centre. If it is 0 the
	// whole picture is stretched.
	Crop    float64   `json:"crop,omitempty"`
	Bicubic bool      `json:"bicubic,omitempty"`
	BGR     bool      `json:"bgr,omitempty"`
	Mean    []float64 `json:"mean,omitempty"`
	Std     []float64 `json:"std,omitempty"`
}

var imageNet = Preprocessing{Mean: []float64{0.485, 0.456, 0.406}, Std: []float64{0.229, 0.224, 0.225}}

func (p Preprocessing) check() error {
	unusable := func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }
	switch {
	case !slices.Contains([]int{0, 1, 3}, len(p.Mean)) || !slices.Contains([]int{0, 1, 3}, len(p.Std)):
		return errors.New("the mean and the standard deviation each take one number, or three")
	case slices.Contains(p.Std, 0) || slices.ContainsFunc(slices.Concat(p.Mean, p.Std), unusable):
		return errors.New("the mean and the standard deviation must be finite, and the latter not 0")
	case p.Crop != 0 && !(p.Crop >= 0.1 && p.Crop <= 1):
		return fmt.Errorf("the crop is %v, but must be from 0.1 to 1", p.Crop)
	case min(p.Height, p.Width) < 0 || max(p.Height, p.Width) > maxSide:
		return fmt.Errorf("a size of %d x %d is out of range", p.Height, p.Width)
	}
	return nil
}

// preprocessingOf returns what AttachPreprocessing left in m.
func preprocessingOf(m *model.Model) (p Preprocessing, err error) {
	if data := m.Attached(preprocessingName, preprocessingVersion); data != nil {
		if err = json.Unmarshal(data, &p); err == nil {
			err = p.check()
		}
	}
	return p, err
}

// AttachPreprocessing records in m how its pictures are prepared: as m already says, or else as
// a configuration near its file does, with whatever is given taking precedence.
func AttachPreprocessing(m *model.Model, given Preprocessing) error {
	if m.Language != nil || !slices.ContainsFunc(m.Entries[0].Graph.Inputs, takesPictures) {
		return nil
	}
	p, err := preprocessingOf(m)
	if err == nil && m.Attached(preprocessingName, preprocessingVersion) == nil && len(m.Files) > 0 && m.Provenance.Tool == "" {
		if p, err = preprocessingNear(m.Files[0].Path); err != nil {
			m.Notes = append(m.Notes, model.Note{Rule: "preprocessing", Text: "the picture settings are ignored: " + err.Error()})
			p, err = Preprocessing{}, nil
		}
	}
	if given.Mean != nil {
		p.Mean = given.Mean
	}
	if given.Std != nil {
		p.Std = given.Std
	}
	p.Crop, p.BGR = cmp.Or(given.Crop, p.Crop), given.BGR || p.BGR
	if err = errors.Join(err, p.check()); err != nil {
		return fmt.Errorf("pictures cannot be prepared so: %w", err)
	}
	data, err := json.Marshal(p)
	if string(data) != "{}" {
		m.Attach(preprocessingName, preprocessingVersion, data)
	}
	return err
}

// InheritPreprocessing prepares m's pictures as another model's, unless m says how itself.
func InheritPreprocessing(m, from *model.Model) {
	if data := from.Attached(preprocessingName, preprocessingVersion); data != nil && m.Attached(preprocessingName, preprocessingVersion) == nil {
		m.Attach(preprocessingName, preprocessingVersion, data)
	}
}

// preprocessingNear looks in the model's folder and the one above, as repositories keep their
// ONNX files in a folder of their own.
func preprocessingNear(modelPath string) (Preprocessing, error) {
	dir := filepath.Dir(modelPath)
	for _, dir := range []string{dir, filepath.Join(dir, "..")} {
		for _, name := range []string{"preprocessor_config.json", "config.json"} {
			data, err := usertext.ReadFile(filepath.Join(dir, name))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			var p Preprocessing
			if err == nil && name == "config.json" {
				if p = parseTimm(data); p.Mean == nil {
					continue
				}
			} else if err == nil {
				p, err = parseProcessor(data)
			}
			if err = errors.Join(err, p.check()); err != nil {
				return p, fmt.Errorf("%s: %w", name, err)
			}
			return p, nil
		}
	}
	return Preprocessing{}, nil
}

// parseTimm reads a timm model's config.json. Any other gives nothing.
func parseTimm(data []byte) Preprocessing {
	var file struct {
		Config struct {
			InputSize     [3]int  `json:"input_size"`
			CropPct       float64 `json:"crop_pct"`
			Interpolation string
			Mean, Std     []float64
		} `json:"pretrained_cfg"`
	}
	if json.Unmarshal(data, &file) != nil {
		return Preprocessing{}
	}
	c := file.Config
	return Preprocessing{
		Height: c.InputSize[1], Width: c.InputSize[2], Crop: c.CropPct,
		Bicubic: c.Interpolation == "bicubic", Mean: c.Mean, Std: c.Std,
	}
}

// size is a number, or an object with a height and a width or a shortest edge.
type size struct {
	Height, Width int
	ShortestEdge  int `json:"shortest_edge"`
}

func (s *size) UnmarshalJSON(data []byte) error {
	type object size
	if json.Unmarshal(data, &s.Height) == nil {
		s.Width = s.Height
		return nil
	}
	return json.Unmarshal(data, (*object)(s))
}

// numbers is a list of numbers, or one.
type numbers []float64

func (n *numbers) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]float64)(n)) == nil {
		return nil
	}
	*n = numbers{0}
	return json.Unmarshal(data, &(*n)[0])
}

// parseProcessor reads the preprocessor_config.json of transformers.
func parseProcessor(data []byte) (Preprocessing, error) {
	const bicubic, squareFrom = 3, 384
	c := struct {
		Size          size
		CropSize      size    `json:"crop_size"`
		CropPct       float64 `json:"crop_pct"`
		Crop          *bool   `json:"do_center_crop"`
		Rescale       bool    `json:"do_rescale"`
		RescaleFactor float64 `json:"rescale_factor"`
		Normalize     bool    `json:"do_normalize"`
		Mean          numbers `json:"image_mean"`
		Std           numbers `json:"image_std"`
		Flip          bool    `json:"do_flip_channel_order"`
		Resample      int
	}{Rescale: true, RescaleFactor: 1.0 / 255, Normalize: true}
	if err := json.Unmarshal(data, &c); err != nil {
		return Preprocessing{}, err
	}
	p := Preprocessing{Height: cmp.Or(c.Size.Height, c.Size.ShortestEdge), Width: cmp.Or(c.Size.Width, c.Size.ShortestEdge),
		Bicubic: c.Resample == bicubic, BGR: c.Flip, Mean: []float64{0}, Std: []float64{1}}
	switch {
	case c.CropSize.Height > 0 && (c.Crop == nil || *c.Crop):
		p.Crop = min(float64(c.CropSize.Height)/float64(cmp.Or(p.Height, c.CropSize.Height)), 1)
		p.Height, p.Width = c.CropSize.Height, c.CropSize.Width
	case p.Height < squareFrom: // ConvNeXt's processor stretches larger pictures
		p.Crop = c.CropPct
	}
	if c.Normalize && c.Mean != nil && c.Std != nil {
		p.Mean, p.Std = c.Mean, c.Std
	}
	factor := 255.0
	if c.Rescale {
		factor *= c.RescaleFactor
	}
	for _, list := range [][]float64{p.Mean, p.Std} {
		for i := range list {
			list[i] /= factor
		}
	}
	return p, nil
}

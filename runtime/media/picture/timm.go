package picture

import (
	"cmp"
	"fmt"
	"math"
)

// parseTimm reads the settings from which timm makes its transform for evaluation.
func parseTimm(data []byte) (r Recipe, err error) {
	c := struct {
		InputSize     [3]int  `json:"input_size"`
		CropPct       float64 `json:"crop_pct"`
		CropMode      string  `json:"crop_mode"`
		Interpolation string  `json:"interpolation"`
		Mean          numbers `json:"mean"`
		Std           numbers `json:"std"`
	}{InputSize: [3]int{3, 224, 224}, Interpolation: "bicubic", Mean: numbers{0.485, 0.456, 0.406}, Std: numbers{0.229, 0.224, 0.225}}
	if err := unmarshal(data, &c); err != nil {
		return r, err
	}
	r = Recipe{Crop: Size(c.InputSize[1:]), CropRound: halfEven, Mean: c.Mean, Std: c.Std}
	r.Scale = scaling{Size: overShare(r.Crop, cmp.Or(c.CropPct, 0.875)), Filter: c.Interpolation}
	switch size := r.Scale.Size; {
	case size.short() < 1:
		return r, fmt.Errorf("an input_size of %v with a crop_pct of %v leaves no pixels", c.InputSize, c.CropPct)
	case c.CropMode == "squash":
		r.Scale.Rule = stretch
	case c.CropMode == "border":
		r.Scale.Rule, r.Scale.Round, r.Fill = within, halfEven, colourOf(c.Mean, math.RoundToEven)
	case c.CropMode != "" && c.CropMode != "center":
		return r, fmt.Errorf("%q is no crop_mode that Seam has", c.CropMode)
	case size[0] == size[1]:
		r.Scale.Rule, r.Scale.Short = shortSide, size[0]
	default:
		r.Scale.Rule, r.Scale.Round = cover, halfEven
	}
	return r, nil
}

// overShare returns the size of which a crop is that share, rounded down as Python does it.
func overShare(crop Size, share float64) (size Size) {
	for axis, side := range crop {
		size[axis] = int(min(float64(side)/share, math.MaxInt32))
	}
	return size
}

// colourOf turns a mean into levels.
func colourOf(mean []float64, round func(float64) float64) (colour [3]uint8) {
	for i := 0; i < len(colour) && len(mean) > 0; i++ {
		colour[i] = level(float32(round(mean[i%len(mean)] * math.MaxUint8)))
	}
	return colour
}

package dataset

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/jpeg" // for image.Decode
	_ "image/png"
	"math"
	"os"
	"slices"

	"golang.org/x/image/draw"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize"
)

const (
	maxPixels   = 1 << 27
	defaultSide = 224
	// assumedNote is what the user is told when nothing says how to prepare a picture.
	assumedNote = "nothing says how this model's pictures are prepared, so they are stretched to fit and normalized as for ImageNet: " +
		"put its preprocessor_config.json beside the model, or give --mean and --std"
)

// ErrNoPicture says that a file is neither JPEG nor PNG.
var ErrNoPicture = errors.New("it is no JPEG or PNG picture")

// frame is the shape of an input that takes pictures. Sizes that it leaves open are -1.
type frame struct {
	batch, channels, height, width int
	channelsLast                   bool
}

func frameOf(input *ir.Value) (f frame, ok bool) {
	sizes, _ := input.Sizes()
	if len(sizes) == 3 {
		sizes = slices.Concat([]int{1}, sizes)
	}
	isColour := func(n int) bool { return n == 1 || n == 3 }
	switch {
	case len(sizes) != 4 || (!input.DType.IsFloat() && input.DType != ir.U8):
		return f, false
	case isColour(sizes[1]) || (sizes[1] < 0 && !isColour(sizes[3])):
		f = frame{sizes[0], sizes[1], sizes[2], sizes[3], false}
	case isColour(sizes[3]):
		f = frame{sizes[0], sizes[3], sizes[1], sizes[2], true}
	default:
		return f, false
	}
	if f.batch = max(f.batch, 1); f.channels < 0 {
		f.channels = 3
	}
	return f, f.height != 0 && f.width != 0 && max(f.height, f.width) <= maxSide
}

func takesPictures(input *ir.Value) bool {
	_, ok := frameOf(input)
	return ok
}

func (s *Set) addPictures(files []string, m *model.Model) error {
	inputs := m.Entries[0].Graph.Inputs
	if len(inputs) != 1 {
		return fmt.Errorf("%s is a picture, but the model has %d inputs: give .npz files that hold them all", files[0], len(inputs))
	}
	for _, file := range files {
		if _, err := readPicture(file, false); err != nil {
			return fmt.Errorf("%s, for input %q: %w", file, inputs[0].Name, err)
		}
	}
	_, note, err := Pictures(m, inputs[0], files[:1])
	if note != "" {
		s.Notes = append(s.Notes, model.Note{Rule: "preprocessing", Text: note, Warning: true})
	}
	// The sizes of a model take turns.
	for at, turn := 0, 0; at < len(files); turn++ {
		entry := turn % len(m.Entries)
		input := m.Entries[entry].Graph.Inputs[0]
		f, _ := frameOf(input)
		batch := files[at:min(at+max(f.batch, 1), len(files))]
		s.samples = append(s.samples, func() (quantize.Sample, error) {
			t, _, err := Pictures(m, input, batch)
			return quantize.Sample{Name: batch[0], Entry: entry, Inputs: []*ir.Tensor{t}}, err
		})
		at += len(batch)
	}
	return err
}

// Pictures returns files as one of m's inputs, repeating them if its batch is larger. The note,
// if not empty, says what was assumed.
func Pictures(m *model.Model, input *ir.Value, files []string) (t *ir.Tensor, note string, err error) {
	f, ok := frameOf(input)
	if !ok {
		return nil, "", fmt.Errorf("%s is a picture, but input %q is %v, which is no batch of pictures: give it an array",
			files[0], input.Name, input.Type)
	}
	p, err := preprocessingOf(m)
	if err != nil {
		return nil, "", fmt.Errorf("the artifact's picture settings are damaged (%w): compile it again", err)
	}
	if p.Mean == nil && p.Std == nil && input.DType != ir.U8 {
		p.Mean, p.Std, note = imageNet.Mean, imageNet.Std, assumedNote
	}
	if f.height < 0 {
		f.height = cmp.Or(p.Height, defaultSide)
	}
	if f.width < 0 {
		f.width = cmp.Or(p.Width, defaultSide)
	}
	var values []float64
	for i := range f.batch {
		file := files[i%len(files)]
		picture, err := readPicture(file, true)
		if err != nil {
			return nil, "", fmt.Errorf("%s, for input %q: %w", file, input.Name, err)
		}
		values = append(values, p.normalize(p.fit(picture, f), f, input.DType)...)
	}
	shape := []int{f.batch, f.channels, f.height, f.width}
	if f.channelsLast {
		shape = []int{f.batch, f.height, f.width, f.channels}
	}
	return ir.FromFloats(input.DType, values, shape[4-input.Rank():]...), note, nil
}

// readPicture checks a file's header and, if asked, returns its pixels: upright, and without
// transparency.
func readPicture(path string, pixels bool) (*image.RGBA, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	var decoded image.Image
	switch {
	case errors.Is(err, image.ErrFormat):
		return nil, ErrNoPicture
	case err == nil && (config.Width < 1 || config.Height < 1 || int64(config.Width)*int64(config.Height) > maxPixels):
		return nil, fmt.Errorf("its size of %d x %d is out of range: scale it to under %d megapixels", config.Width, config.Height, maxPixels>>20)
	case err == nil && !pixels:
		return nil, nil
	case err == nil:
		decoded, _, err = image.Decode(bytes.NewReader(data))
	}
	if err != nil {
		return nil, fmt.Errorf("the picture is damaged or cut short (%w): replace it, or leave it out", err)
	}
	return upright(opaque(decoded), orientationOf(data)), nil
}

// opaque drops the alpha channel and keeps the colours under it, as Pillow's conversion to RGB does.
func opaque(picture image.Image) *image.RGBA {
	bounds := picture.Bounds()
	out := image.NewRGBA(image.Rect(0, 0, bounds.Dx(), bounds.Dy()))
	if solid, ok := picture.(interface{ Opaque() bool }); ok && solid.Opaque() {
		draw.Draw(out, out.Rect, picture, bounds.Min, draw.Src)
		return out
	}
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			c := color.NRGBAModel.Convert(picture.At(bounds.Min.X+x, bounds.Min.Y+y)).(color.NRGBA)
			out.SetRGBA(x, y, color.RGBA{c.R, c.G, c.B, math.MaxUint8})
		}
	}
	return out
}

// fit scales the picture, with antialiasing, and takes the frame from its centre.
func (p Preprocessing) fit(picture *image.RGBA, f frame) *image.RGBA {
	out := image.NewRGBA(image.Rect(0, 0, f.width, f.height))
	from, to := picture.Rect, out.Rect
	if p.Crop > 0 {
		// A very long picture is cut down first: only its middle is kept anyway.
		const longest = 4
		side := longest * min(from.Dx(), from.Dy()) * max(f.width/f.height, f.height/f.width)
		from = from.Intersect(image.Rect(0, 0, side, side).Add(image.Pt((from.Dx()-side)/2, (from.Dy()-side)/2)))
		const exact = 1e-9
		covering := func(frame, side int) float64 { return math.Floor(float64(frame)/p.Crop+exact) / float64(side) }
		scale := max(covering(f.width, from.Dx()), covering(f.height, from.Dy()))
		width, height := int(scale*float64(from.Dx())+exact), int(scale*float64(from.Dy())+exact)
		to = image.Rect(0, 0, width, height).Sub(image.Pt((width-f.width)/2, (height-f.height)/2))
	}
	filter := draw.BiLinear
	if p.Bicubic {
		filter = draw.CatmullRom
	}
	filter.Scale(out, to, picture, from, draw.Src, nil)
	return out
}

func (p Preprocessing) normalize(picture *image.RGBA, f frame, d ir.DType) []float64 {
	at := func(list []float64, channel int, otherwise float64) float64 {
		if len(list) == 0 {
			return otherwise
		}
		return list[channel%len(list)]
	}
	area := f.height * f.width
	values := make([]float64, f.channels*area)
	for i := range values {
		channel, pixel := i/area, i%area
		if f.channelsLast {
			channel, pixel = i%f.channels, i/f.channels
		}
		rgb := picture.Pix[4*pixel:]
		level := rgb[channel]
		if f.channels == 1 {
			level = color.GrayModel.Convert(color.RGBA{rgb[0], rgb[1], rgb[2], rgb[3]}).(color.Gray).Y
		} else if p.BGR {
			level = rgb[2-channel]
		}
		if values[i] = float64(level); d != ir.U8 {
			values[i] = (values[i]/math.MaxUint8 - at(p.Mean, channel, 0)) / at(p.Std, channel, 1)
		}
	}
	return values
}

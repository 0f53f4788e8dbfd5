package picture

import (
	"errors"
	"image"
	"io"
	"math"
	"strconv"
)

// netpbmHeader matches a binary PGM or PPM file's kind, width, height and brightest level.
var netpbmHeader = magic(`P([56])` + netpbmNumber + netpbmNumber + netpbmNumber + `\s`)

const netpbmNumber = `(?:\s|#[^\n]*\n)+(\d{1,5})`

type netpbm struct {
	image.Config
	channels, white int
	samples         []byte
}

func readNetpbm(r io.Reader) (p netpbm, err error) {
	data, err := io.ReadAll(r)
	header := netpbmHeader.FindSubmatch(data)
	if err != nil || header == nil {
		return p, errors.Join(err, errors.New("it has no header"))
	}
	for i, field := range []*int{&p.channels, &p.Width, &p.Height, &p.white} {
		*field, _ = strconv.Atoi(string(header[i+1]))
	}
	p.channels, p.samples = map[int]int{5: 1, 6: 3}[p.channels], data[len(header[0]):]
	if p.white == 0 || int64(len(p.samples)) < int64(p.Width)*int64(p.Height)*int64(p.channels*p.sampleBytes()) {
		return p, io.ErrUnexpectedEOF
	}
	return p, nil
}

func (p netpbm) sampleBytes() int { return 1 + min(p.white>>8, 1) }

func netpbmConfig(r io.Reader) (image.Config, error) {
	p, err := readNetpbm(r)
	return p.Config, err
}

func netpbmDecode(r io.Reader) (image.Image, error) {
	p, err := readNetpbm(r)
	if err != nil {
		return nil, err
	}
	out := image.NewRGBA(image.Rect(0, 0, p.Width, p.Height))
	for i := range out.Pix {
		sample := p.white
		if channel := i % 4; channel < 3 {
			sample = 0
			for _, b := range p.samples[(i/4*p.channels+channel%p.channels)*p.sampleBytes():][:p.sampleBytes()] {
				sample = sample<<8 | int(b)
			}
		}
		out.Pix[i] = level(float32(sample) * math.MaxUint8 / float32(p.white))
	}
	return out, nil
}

package onnxwire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
)

// MaxSize is the largest message that protobuf libraries, and so other ONNX tools, read.
const MaxSize = math.MaxInt32

// ErrTooLarge says that a model does not fit in MaxSize bytes.
var ErrTooLarge = errors.New("the model is over protobuf's limit of 2 GB")

// Encode returns the model with all its data inside.
func Encode(m *Model) ([]byte, error) {
	var out bytes.Buffer
	err := Write(&out, m)
	return out.Bytes(), err
}

// Fits reports whether the model can be written with all its data inside. It loads no tensor.
func Fits(model *Model) bool {
	m := new(encoder).record(model)
	return m.len() <= MaxSize
}

// Write writes the model with all its data inside. If it does not fit, the
// error is ErrTooLarge and nothing is written.
func Write(w io.Writer, m *Model) error {
	var e encoder
	return e.write(w, e.record(m))
}

// WriteExternal writes the model to w and its larger tensors to data. The
// location is the name under which readers find data beside the model.
func WriteExternal(w, data io.Writer, location string, m *Model) error {
	e := encoder{location: location}
	if err := e.write(w, e.record(m)); err != nil {
		return err
	}
	var padding [externalAlign]byte
	var end int64
	for _, h := range e.external {
		n, err := writeTensor(data, padding[:h.at-end], h.tensor)
		if err != nil {
			return err
		}
		end = h.at + int64(n)
	}
	return nil
}

func (e *encoder) write(to io.Writer, m message) error {
	if e.err != nil {
		return e.err
	}
	if m.len() > MaxSize {
		return ErrTooLarge
	}
	w := bufio.NewWriter(to)
	var done int64
	for _, h := range m.holes {
		if _, err := writeTensor(w, m.bytes[done:h.at], h.tensor); err != nil {
			return err
		}
		done = h.at
	}
	if _, err := w.Write(m.bytes[done:]); err != nil {
		return err
	}
	return w.Flush()
}

// writeTensor writes prefix and then the tensor's data, whose length it returns.
func writeTensor(w io.Writer, prefix []byte, t *Tensor) (int, error) {
	data, err := t.Bytes()
	if err != nil {
		return 0, err
	}
	if _, err := w.Write(prefix); err != nil {
		return 0, err
	}
	return w.Write(data)
}

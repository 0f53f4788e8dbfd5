package onnxwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Limits on what a file may ask of the reader. A subgraph nests three messages deeper.
const (
	maxDepth    = 100
	maxMessages = 1 << 24
)

// Errors that decoding wraps, so that callers can advise on each.
var (
	ErrTruncated = errors.New("the file is cut short")
	ErrMalformed = errors.New("the file is not in ONNX's format, or is damaged")
)

// decoder keeps its first error; after one, every iteration is empty.
type decoder struct {
	depth    int
	messages int
	err      error
}

// field is one tagged value of a message.
type field struct {
	number protowire.Number
	wire   protowire.Type
	varint uint64
	bytes  []byte // the payload of any other wire type
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// fields iterates over an encoded message.
func (d *decoder) fields(b []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		d.depth++
		defer func() { d.depth-- }()
		if d.depth > maxDepth {
			d.fail(fmt.Errorf("messages are nested more than %d deep", maxDepth))
		}
		if d.messages++; d.messages > maxMessages {
			d.fail(fmt.Errorf("the file has more than %d messages", maxMessages))
		}
		for len(b) > 0 && d.err == nil {
			f, n := consumeField(b)
			if n < 0 {
				d.failToParse(n)
				return
			}
			b = b[n:]
			if !yield(f) {
				return
			}
		}
	}
}

// failToParse records protowire's error code. Only the outermost message can
// be cut short: an inner one has a length that its parent has checked.
func (d *decoder) failToParse(code int) {
	if d.depth == 1 && errors.Is(protowire.ParseError(code), io.ErrUnexpectedEOF) {
		d.fail(ErrTruncated)
	}
	d.fail(ErrMalformed)
}

// consumeField returns the first field of b and its length, or a negative error code.
func consumeField(b []byte) (field, int) {
	number, wire, tag := protowire.ConsumeTag(b)
	if tag < 0 {
		return field{}, tag
	}
	f, rest := field{number: number, wire: wire}, b[tag:]
	var n int
	switch wire {
	case protowire.VarintType:
		f.varint, n = protowire.ConsumeVarint(rest)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(rest)
	default:
		n = protowire.ConsumeFieldValue(number, wire, rest)
		f.bytes = rest[:max(n, 0)]
	}
	if n < 0 {
		return field{}, n
	}
	return f, tag + n
}

func (d *decoder) expect(f field, wire protowire.Type) bool {
	if f.wire != wire {
		d.fail(ErrMalformed)
	}
	return f.wire == wire
}

func (d *decoder) bytes(f field) []byte {
	d.expect(f, protowire.BytesType)
	return f.bytes[:len(f.bytes):len(f.bytes)]
}

func (d *decoder) text(f field) string { return string(d.bytes(f)) }

func (d *decoder) int(f field) int64 {
	d.expect(f, protowire.VarintType)
	return int64(f.varint)
}

func (d *decoder) float(f field) float32 {
	if !d.expect(f, protowire.Fixed32Type) {
		return 0
	}
	return math.Float32frombits(binary.LittleEndian.Uint32(f.bytes))
}

// varints iterates over one occurrence of a repeated integer field, packed or not.
func (d *decoder) varints(f field) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		if f.wire == protowire.VarintType {
			yield(int64(f.varint))
			return
		}
		for b := d.bytes(f); len(b) > 0 && d.err == nil; {
			v, n := protowire.ConsumeVarint(b)
			if n < 0 {
				d.fail(ErrMalformed)
				return
			}
			if b = b[n:]; !yield(int64(v)) {
				return
			}
		}
	}
}

// fixed returns the bytes of one occurrence of a repeated fixed-width field, packed or not.
func (d *decoder) fixed(f field, wire protowire.Type, width int) []byte {
	if f.wire != wire && f.wire != protowire.BytesType || len(f.bytes)%width != 0 {
		d.fail(ErrMalformed)
		return nil
	}
	return f.bytes
}

func (d *decoder) appendFloats(list []float32, f field) []float32 {
	for b := d.fixed(f, protowire.Fixed32Type, 4); len(b) > 0; b = b[4:] {
		list = append(list, math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return list
}

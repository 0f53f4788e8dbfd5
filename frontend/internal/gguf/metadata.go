package gguf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
)

// valueType is the type of a metadata value, numbered as in the file.
type valueType uint32

const (
	typeUint8 valueType = iota
	typeInt8
	typeUint16
	typeInt16
	typeUint32
	typeInt32
	typeFloat32
	typeBool
	typeString
	typeArray
	typeUint64
	typeInt64
	typeFloat64
)

var numberBytes = map[valueType]uint64{
	typeUint8: 1, typeInt8: 1, typeBool: 1, typeUint16: 2, typeInt16: 2, typeUint32: 4, typeInt32: 4,
	typeFloat32: 4, typeUint64: 8, typeInt64: 8, typeFloat64: 8,
}

const maxArrayLength = 1 << 23

// A value is a list of items, still encoded. A scalar has one.
type value struct {
	items   valueType
	isArray bool
	count   int
	data    []byte
}

// metadata gives typed access to a file's keys. It keeps its first error, and remembers which
// keys were asked for.
type metadata struct {
	values map[string]value
	asked  map[string]bool
	err    error
}

func parseMetadata(c *cursor, count int) *metadata {
	m := &metadata{values: map[string]value{}, asked: map[string]bool{}}
	for i := 0; i < count && c.err == nil; i++ {
		key := c.name()
		if _, repeated := m.values[key]; repeated {
			c.fail(fmt.Errorf("the key %s appears twice: the file is damaged", key))
		}
		m.values[key] = parseValue(c, key)
	}
	return m
}

func parseValue(c *cursor, key string) value {
	v := value{items: valueType(c.number(4)), count: 1}
	if v.isArray = v.items == typeArray; v.isArray {
		v.items = valueType(c.number(4))
		v.count = c.count("the length of "+key, 8, maxArrayLength)
	}
	start := c.rest
	switch size, isNumber := numberBytes[v.items]; {
	case isNumber:
		c.take(size * uint64(v.count))
	case v.items == typeString:
		for i := 0; i < v.count && c.err == nil; i++ {
			c.take(c.number(8))
		}
	default:
		c.fail(fmt.Errorf("the key %s has type %d, which is no number, string or flat array", key, v.items))
	}
	v.data = start[:len(start)-len(c.rest)]
	return v
}

func (m *metadata) fail(err error) { m.err = cmp.Or(m.err, err) }

func (m *metadata) has(key string) bool {
	m.asked[key] = true
	_, ok := m.values[key]
	return ok
}

// require fails unless the key is present, and returns it.
func (m *metadata) require(key string) string {
	if !m.has(key) {
		m.fail(fmt.Errorf("the key %s is missing: convert the model again", key))
	}
	return key
}

// numbers returns a key's numbers or booleans, or nil if it is absent.
func (m *metadata) numbers(key string) []float64 {
	if !m.has(key) {
		return nil
	}
	v := m.values[key]
	size, ok := numberBytes[v.items]
	if !ok {
		m.fail(fmt.Errorf("the key %s holds text, not numbers", key))
		return nil
	}
	c, numbers := &cursor{rest: v.data}, make([]float64, v.count)
	for i := range numbers {
		switch bits, spare := c.number(size), 64-8*size; v.items {
		case typeFloat32:
			numbers[i] = float64(math.Float32frombits(uint32(bits)))
		case typeFloat64:
			numbers[i] = math.Float64frombits(bits)
		case typeInt8, typeInt16, typeInt32, typeInt64:
			numbers[i] = float64(int64(bits<<spare) >> spare)
		default:
			numbers[i] = float64(bits)
		}
	}
	return numbers
}

// number returns a key's one number. An array of equal numbers, one for each layer, serves.
func (m *metadata) number(key string, otherwise float64) float64 {
	numbers := slices.Compact(m.numbers(key))
	if len(numbers) > 1 {
		m.fail(fmt.Errorf("the key %s differs from layer to layer, which is not supported", key))
	}
	if len(numbers) == 0 {
		return otherwise
	}
	return numbers[0]
}

func (m *metadata) integer(key string, otherwise int) int {
	x := m.number(key, float64(otherwise))
	if x != math.Trunc(x) || math.Abs(x) > math.MaxUint32 {
		m.fail(fmt.Errorf("the key %s is %v, not a whole number of 32 bits", key, x))
		return otherwise
	}
	return int(x)
}

func (m *metadata) flag(key string, otherwise bool) bool {
	if !m.has(key) {
		return otherwise
	}
	return m.number(key, 0) != 0
}

// texts returns a key's strings, or nil if it is absent.
func (m *metadata) texts(key string) []string {
	if !m.has(key) {
		return nil
	}
	v := m.values[key]
	if v.items != typeString {
		m.fail(fmt.Errorf("the key %s holds numbers, not text", key))
		return nil
	}
	// One copy serves all the strings.
	all, c, texts := string(v.data), &cursor{rest: v.data}, make([]string, v.count)
	for i := range texts {
		length := len(c.take(c.number(8)))
		end := len(all) - len(c.rest)
		texts[i] = all[end-length : end]
	}
	return texts
}

func (m *metadata) text(key, otherwise string) string {
	if texts := m.texts(key); len(texts) > 0 {
		return texts[0]
	}
	return otherwise
}

// expect fails if a key is present with another value than the only one that Seam implements.
func (m *metadata) expect(key string, want float64) {
	if got := m.number(key, want); got != want {
		m.fail(fmt.Errorf("the key %s is %v, and only %v is supported", key, got, want))
	}
}

// refuseUnasked fails if the file has keys with this prefix that nothing asked for.
func (m *metadata) refuseUnasked(prefix string) {
	var unknown []string
	for key := range m.values {
		if strings.HasPrefix(key, prefix) && !m.asked[key] {
			unknown = append(unknown, key)
		}
	}
	if len(unknown) == 0 {
		return
	}
	known := map[string]bool{}
	for key, asked := range m.asked {
		if rest, ok := strings.CutPrefix(key, prefix); ok && asked {
			known[rest] = true
		}
	}
	if len(known) == 0 {
		m.fail(fmt.Errorf("the key %s is unknown, and may change the result", checkpoint.Some(unknown)))
	}
	m.fail(fmt.Errorf("the key %s is unknown, and may change the result; under %q Seam knows %s",
		checkpoint.Some(unknown), prefix, checkpoint.Known(known)))
}

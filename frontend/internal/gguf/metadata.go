package gguf

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/internal/formats/gguffile"
)

// metadata gives typed access to a file's keys. It keeps its first error, and remembers which
// keys were asked for.
type metadata struct {
	values map[string]gguffile.Value
	asked  map[string]bool
	err    error
}

func newMetadata(values map[string]gguffile.Value) *metadata {
	return &metadata{values: values, asked: map[string]bool{}}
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
	numbers, ok := m.values[key].Numbers()
	if !ok {
		m.fail(fmt.Errorf("the key %s holds text, not numbers", key))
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
	texts, ok := m.values[key].Texts()
	if !ok {
		m.fail(fmt.Errorf("the key %s holds numbers, not text", key))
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

package gguf

import "github.com/seam/seam/internal/formats/gguffile"

// Settings are the keys under one prefix, such as an architecture's name. The exported methods
// take a key's name without the prefix, and mark the key as read.
type Settings struct {
	*metadata
	prefix string
}

func (s Settings) key(name string) string { return s.prefix + name }

// Has reports whether the file has a key.
func (s Settings) Has(name string) bool { return s.has(s.key(name)) }

// Required returns a whole number, and fails if it is missing.
func (s Settings) Required(name string) int { return s.integer(s.require(s.key(name)), 0) }

// Optional returns a number, or 0.
func (s Settings) Optional(name string) float64 { return s.Number(name, 0) }

// Number returns a number that is the same for all layers.
func (s Settings) Number(name string, otherwise float64) float64 {
	return s.number(s.key(name), otherwise)
}

// Integer returns a whole number that is the same for all layers.
func (s Settings) Integer(name string, otherwise int) int { return s.integer(s.key(name), otherwise) }

// Flag returns a truth that is the same for all layers.
func (s Settings) Flag(name string, otherwise bool) bool { return s.flag(s.key(name), otherwise) }

// Numbers returns all of a key's numbers, or nil.
func (s Settings) Numbers(name string) []float64 { return s.numbers(s.key(name)) }

// Expect fails if a key has another value than the only one that Seam implements.
func (s Settings) Expect(name string, want float64) { s.expect(s.key(name), want) }

// Text returns the text of any key of the file, given its whole name, or "".
func (s Settings) Text(key string) string { return s.text(key, "") }

// Fail keeps the first error, unless it is nil.
func (s Settings) Fail(err error) { s.fail(err) }

// Assume gives a key a value, unless the file has it.
func (s Settings) Assume(name string, x float64) {
	if !s.Has(name) {
		s.Set(name, x)
	}
}

// Set gives a key a value.
func (s Settings) Set(name string, x float64) {
	s.values[s.key(name)] = gguffile.Number(x)
}

// Drop removes a key.
func (s Settings) Drop(name string) { delete(s.values, s.key(name)) }

// Package lora describes LoRA adapters that are applied at run time: where a compiled model has a place for
// one, and the form in which kernels read one. It may change in any release,
// except for its names in testdata/api.txt.
package lora

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
)

// The attachment of a language model that holds its Table, as JSON.
const (
	Attachment = "adapters"
	Version    = 1
)

// Table leads from the weights of a model's source, which adapters name, to its compiled layers. The
// frontend lists the weights, and the compiler adds the sites.
type Table struct {
	// Refusal, unless it is empty, says why the model takes no adapter, and what to do.
	Refusal string `json:"refusal,omitempty"`
	// Rank, unless it is 0, is the highest that there is room for.
	Rank int `json:"rank,omitempty"`
	// Only is "folder" or "gguf" if the source's rows differ from those that the other format has.
	Only string `json:"only,omitempty"`
	// Architectures lists the model's names in GGUF files, and whether Weight.Pairs applies under each.
	Architectures map[string]bool `json:"architectures,omitempty"`
	Weights       []Weight        `json:"weights,omitempty"`
	Sites         []Site          `json:"sites,omitempty"`
}

// Weight is a matrix of the source that only linear layers read.
type Weight struct {
	Name    string   `json:"name"`              // in GGUF
	Modules []string `json:"modules,omitempty"` // in transformers
	Rows    int      `json:"rows"`
	Cols    int      `json:"cols"`
	// Pairs says how a GGUF file reorders the rows: the fields of a gguffile.Pairs.
	Pairs *[3]int `json:"pairs,omitempty"`
	Parts []Part  `json:"parts"`
	// Refusal, unless it is empty, says why the weight takes no adapter.
	Refusal string `json:"refusal,omitempty"`
	// Norm, unless it is 0, is the weight's Frobenius norm, and says that activations have fixed ranges.
	Norm float64 `json:"norm,omitempty"`
}

// Part is the rows of a Weight that the frontend made one layer of.
type Part struct {
	Constant string   `json:"constant,omitempty"` // its name in the imported graph
	Runs     [][2]int `json:"runs"`               // each a first row and a count
	// They are the rows of a site from Row on.
	Site int `json:"site"`
	Row  int `json:"row,omitempty"`
}

// Rows returns how many rows the part has.
func (p Part) Rows() (rows int) {
	for _, run := range p.Runs {
		rows += run[1]
	}
	return rows
}

// Site is a compiled linear layer, which may stack several parts.
type Site struct {
	Rows int `json:"rows"`
	Cols int `json:"cols"`
	Change
}

// Change is what quantization did to a weight before rounding it, which an adapter must go through too. The
// columns are multiplied by Gain, rotated, and multiplied by Factors. The rows are rotated, and
// divided by Divisors. A nil vector is all ones.
type Change struct {
	Gain      Vector `json:"gain,omitempty"`
	TurnsCols bool   `json:"turns_cols,omitempty"`
	Factors   Vector `json:"factors,omitempty"`
	TurnsRows bool   `json:"turns_rows,omitempty"`
	Divisors  Vector `json:"divisors,omitempty"`
	// Refusal, unless it is empty, names a change that the others cannot describe.
	Refusal string `json:"-"`
}

// Vector is stored as base64 of little-endian float32, which is exact and quick to read.
type Vector []float32

// MarshalText implements encoding.TextMarshaler.
func (v Vector) MarshalText() ([]byte, error) {
	data, err := binary.Append(nil, binary.LittleEndian, []float32(v))
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Vector) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if *v = make(Vector, len(data)/4); err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, []float32(*v))
	}
	return err
}

// Scale multiplies element i of a vector of n by a factor.
func (v *Vector) Scale(n, i int, factor float32) {
	if *v == nil {
		*v = slices.Repeat(Vector{1}, n)
	}
	(*v)[i] *= factor
}

// ReadTable decodes a compiled model's table, and checks that it is consistent.
func ReadTable(data []byte) (*Table, error) {
	t := &Table{}
	if json.Unmarshal(data, t) != nil || slices.ContainsFunc(t.Weights, func(w Weight) bool { return !t.fits(w) }) {
		return nil, errors.New("the artifact's record of its layers is damaged; compile it again")
	}
	return t, nil
}

func (t *Table) fits(w Weight) bool {
	const most = 1 << 24
	within := func(first, count, end int) bool { return first >= 0 && count > 0 && end <= most && count <= end-first }
	if p := w.Pairs; p != nil && (!within(0, p[1], p[0]) || p[1]%2 != 0 || w.Rows%p[0] != 0) {
		return false
	}
	return w.Refusal != "" || !slices.ContainsFunc(w.Parts, func(p Part) bool {
		if p.Site < 0 || p.Site >= len(t.Sites) || slices.ContainsFunc(p.Runs, func(r [2]int) bool { return !within(r[0], r[1], w.Rows) }) {
			return true
		}
		s, sized := t.Sites[p.Site], func(v Vector, n int) bool { return v == nil || len(v) == n }
		return s.Cols != w.Cols || !within(p.Row, p.Rows(), s.Rows) || s.TurnsRows && p.Rows() != s.Rows ||
			!sized(s.Gain, s.Cols) || !sized(s.Factors, s.Cols) || !sized(s.Divisors, s.Rows)
	})
}

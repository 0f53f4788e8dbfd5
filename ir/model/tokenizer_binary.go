package model

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
)

// The tables of an encoded tokenizer, in their order. The encoding is the byte length of each
// as a uint32, then the tables themselves. Numbers are little-endian.
const (
	settingsTable = iota // JSON: every field that is not a table below
	textTable
	endsTable   // uint32 for each token
	kindsTable  // a byte for each token
	scoresTable // float32 for each token, or empty
	mergesTable // three int32 for each merge
	tableCount
)

var errTokenizerLength = errors.New("the tokenizer's tables do not match its length")

// MarshalBinary encodes the tokenizer for an artifact. Equal tokenizers give equal bytes.
func (t *Tokenizer) MarshalBinary() ([]byte, error) {
	var tables [tableCount][]byte
	var err error
	if tables[settingsTable], err = json.Marshal(t); err != nil {
		return nil, err
	}
	le := binary.LittleEndian
	tables[textTable] = t.Vocabulary.Text
	for id, end := range t.Vocabulary.Ends {
		tables[endsTable] = le.AppendUint32(tables[endsTable], end)
		tables[kindsTable] = append(tables[kindsTable], byte(t.Vocabulary.Kinds[id]))
	}
	for _, score := range t.Scores {
		tables[scoresTable] = le.AppendUint32(tables[scoresTable], math.Float32bits(score))
	}
	for _, m := range t.Merges {
		for _, id := range [...]int32{m.Left, m.Right, m.Joined} {
			tables[mergesTable] = le.AppendUint32(tables[mergesTable], uint32(id))
		}
	}
	var lengths []byte
	for _, table := range tables {
		lengths = le.AppendUint32(lengths, uint32(len(table)))
	}
	return slices.Concat(append([][]byte{lengths}, tables[:]...)...), nil
}

// UnmarshalBinary decodes and validates what MarshalBinary wrote. It keeps no part of data.
func (t *Tokenizer) UnmarshalBinary(data []byte) error {
	tables, err := cutTables(data)
	if err != nil {
		return err
	}
	*t = Tokenizer{}
	if err := json.Unmarshal(tables[settingsTable], t); err != nil {
		return fmt.Errorf("the tokenizer's settings: %w", err)
	}
	le := binary.LittleEndian
	t.Vocabulary = Vocabulary{
		Text:  slices.Clone(tables[textTable]),
		Ends:  decodeTable(tables[endsTable], 4, le.Uint32),
		Kinds: decodeTable(tables[kindsTable], 1, func(b []byte) TokenKind { return TokenKind(b[0]) }),
	}
	t.Scores = decodeTable(tables[scoresTable], 4, func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) })
	t.Merges = decodeTable(tables[mergesTable], 12, func(b []byte) Merge {
		return Merge{int32(le.Uint32(b)), int32(le.Uint32(b[4:])), int32(le.Uint32(b[8:]))}
	})
	return t.Validate()
}

func cutTables(data []byte) (tables [tableCount][]byte, err error) {
	if len(data) < 4*tableCount {
		return tables, errTokenizerLength
	}
	rest := data[4*tableCount:]
	for i := range tables {
		length := binary.LittleEndian.Uint32(data[4*i:])
		if uint64(length) > uint64(len(rest)) {
			return tables, errTokenizerLength
		}
		tables[i], rest = rest[:length], rest[length:]
	}
	if len(rest) != 0 {
		return tables, errTokenizerLength
	}
	return tables, nil
}

func decodeTable[T any](table []byte, width int, decode func([]byte) T) []T {
	if len(table) == 0 {
		return nil
	}
	items := make([]T, len(table)/width)
	for i := range items {
		items[i] = decode(table[i*width:])
	}
	return items
}

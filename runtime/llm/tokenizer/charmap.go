package tokenizer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"
)

// characterMap is SentencePiece's precompiled normalizer: a double-array trie over byte
// strings, whose values are offsets of their zero-terminated replacements.
type characterMap struct{ trie, replacements []byte }

// maxMappedBytes bounds the strings that are looked up, since a damaged trie can loop.
const maxMappedBytes = 64

func newCharacterMap(table []byte) (rewrite, error) {
	if len(table) < 4 || uint64(binary.LittleEndian.Uint32(table)) > uint64(len(table)-4) {
		return nil, errors.New("its character map is cut short")
	}
	end := 4 + binary.LittleEndian.Uint32(table)
	return characterMap{trie: table[4:end], replacements: table[end:]}.apply, nil
}

func (m characterMap) apply(text string, at place) (string, error) {
	var out strings.Builder
	out.Grow(len(text))
	for text != "" {
		length, replacement := m.longestPrefix(text)
		if length == 0 {
			_, length = utf8.DecodeRuneInString(text)
			out.WriteString(text[:length])
		}
		out.Write(replacement)
		if text = text[length:]; out.Len() > at.room {
			return "", at.errTooLong()
		}
	}
	return out.String(), nil
}

func (m characterMap) longestPrefix(text string) (length int, replacement []byte) {
	node := m.unit(0).offset()
	for i := 0; i < min(len(text), maxMappedBytes) && text[i] != 0; i++ {
		node ^= uint32(text[i])
		u := m.unit(node)
		if u.label() != uint32(text[i]) {
			break
		}
		node ^= u.offset()
		if at := m.unit(node).value(); u.hasLeaf() && uint64(at) < uint64(len(m.replacements)) {
			length = i + 1
			replacement, _, _ = bytes.Cut(m.replacements[at:], []byte{0})
		}
	}
	return length, replacement
}

// trieUnit is one cell of the trie, in the packing of the darts-clone library.
type trieUnit uint32

func (u trieUnit) offset() uint32 { return uint32(u>>10) << (u & (1 << 9) >> 6) }
func (u trieUnit) label() uint32  { return uint32(u & (1<<31 | 0xff)) }
func (u trieUnit) hasLeaf() bool  { return u&(1<<8) != 0 }
func (u trieUnit) value() uint32  { return uint32(u &^ (1 << 31)) }

func (m characterMap) unit(index uint32) trieUnit {
	if uint64(index) >= uint64(len(m.trie)/4) {
		return 0
	}
	return trieUnit(binary.LittleEndian.Uint32(m.trie[4*index:]))
}

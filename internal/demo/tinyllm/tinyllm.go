// Package tinyllm embeds the demo's language model, which also serves as a test fixture.
//
// It is a llama of 3 layers and width 128, with 4 query heads over 2 KV heads, 768 byte-level BPE
// tokens, a ChatML template and a context of 256. train.py makes it from the sentences of
// grammar.py. It tells short stories about animals, names eight capitals and explains what a seam is.
package tinyllm

import _ "embed"

// GGUF is the model as a Q8_0 GGUF file. Callers must not modify it.
//
//go:embed tiny.gguf
var GGUF []byte

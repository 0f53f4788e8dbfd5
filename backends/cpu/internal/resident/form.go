package resident

import (
	"slices"

	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir/op"
)

// Storage is a number format. The zero Storage is F32.
type Storage struct {
	vec.Encoding
	Encoded bool
}

func (s Storage) size() int {
	if s.Encoded {
		return s.Kind.Bytes()
	}
	return 4
}

// A Read is one layer's past, and how its two tensors are stored.
type Read struct {
	op.CacheRead
	Keys, Values Storage
}

// A Form is the layout of all that a step reads. Steps that read the same have the same Form, and so
// share blocks.
type Form struct {
	reads  []Read
	layers []layer // for each read
	rings  []ring
	slots  int // of the largest ring
	bytes  int
}

// A ring is the slots of the layers that hold the same positions.
type ring struct{ slots, window int }

type layer struct {
	op.CacheRead
	keys, values tensor
	ring         int
}

type tensor struct {
	Storage
	at, bytes int
}

func (t *tensor) in(memory []byte) []byte { return memory[t.at:][:t.bytes:t.bytes] }

// Form returns the form of some reads.
func (k *Keeper) Form(reads []Read) *Form {
	if at := slices.IndexFunc(k.forms, func(f *Form) bool { return slices.Equal(f.reads, reads) }); at >= 0 {
		return k.forms[at]
	}
	f := &Form{reads: reads}
	for _, r := range reads {
		place := func(s Storage) tensor {
			const alignment = 64
			t := tensor{s, f.bytes, r.Heads * r.Dim * r.Slots * s.size()}
			f.bytes += (t.bytes + alignment - 1) / alignment * alignment
			return t
		}
		if !slices.Contains(f.rings, ring{r.Slots, r.Window}) {
			f.rings, f.slots = append(f.rings, ring{r.Slots, r.Window}), max(f.slots, r.Slots)
		}
		f.layers = append(f.layers, layer{r.CacheRead, place(r.Keys), place(r.Values), slices.Index(f.rings, ring{r.Slots, r.Window})})
	}
	k.forms = append(k.forms, f)
	return f
}

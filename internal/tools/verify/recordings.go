package verify

import (
	"errors"
	"io"
	"slices"

	"github.com/seam/seam/internal/system/atomicfile"
	"github.com/seam/seam/ir"
)

// heldBytes is how much of the reference's tensors stays in memory. The rest goes to a temporary file.
const heldBytes = 32 << 20

// recordings are the reference's tensors on one sample, by name.
type recordings struct {
	byName  map[string]recorded
	held    []byte
	spool   *atomicfile.Spool
	spooled int64
	buffer  []byte
	err     error // the first; nothing is recorded or found after it
}

type recorded struct {
	ir.Tensor // without its Data, if that is in the spool
	offset    int64
}

func (r *recordings) reset() {
	r.byName, r.held, r.spooled = map[string]recorded{}, r.held[:0], 0
	if r.spool != nil && r.err == nil {
		_, r.err = r.spool.Seek(0, io.SeekStart)
	}
}

func (r *recordings) add(name string, t *ir.Tensor) {
	entry := recorded{ir.Tensor{DType: t.DType, Shape: slices.Clone(t.Shape)}, r.spooled}
	if r.held == nil {
		r.held = ir.AlignedBytes(heldBytes)[:0]
	}
	if start := (len(r.held) + 7) &^ 7; start+len(t.Data) <= heldBytes {
		r.held = append(r.held[:start], t.Data...)
		entry.Data = r.held[start:]
	} else {
		r.write(t.Data)
	}
	r.byName[name] = entry
}

func (r *recordings) write(data []byte) {
	if r.spool == nil && r.err == nil {
		r.spool, r.err = atomicfile.NewSpool()
	}
	if r.err == nil {
		_, r.err = r.spool.Write(data)
		r.spooled += int64(len(data))
	}
}

// get returns a copy that the caller may change, and that is valid until the next call.
func (r *recordings) get(name string) *ir.Tensor {
	entry, ok := r.byName[name]
	if !ok || r.err != nil {
		return nil
	}
	t, size := entry.Tensor, entry.Len()*entry.DType.Size()
	if len(r.buffer) < size {
		r.buffer = ir.AlignedBytes(size)
	}
	if t.Data = r.buffer[:size]; entry.Data != nil {
		copy(t.Data, entry.Data)
	} else if _, r.err = r.spool.ReadAt(t.Data, entry.offset); r.err != nil {
		return nil
	}
	return &t
}

func (r *recordings) close() error {
	if r.spool == nil {
		return r.err
	}
	return errors.Join(r.err, r.spool.Close())
}

package tensorfile

import (
	"io"
	"sync"
)

const (
	// manyMembers is how many arrays make an archive's small reads worth gathering.
	manyMembers = 64
	aheadBytes  = 16 << 10
)

// readAhead serves small reads from the last block that it read, once it is turned on.
type readAhead struct {
	file io.ReaderAt
	on   bool

	mu    sync.Mutex
	start int64
	block []byte
}

func (r *readAhead) ReadAt(p []byte, at int64) (int, error) {
	if !r.on || len(p) > aheadBytes/4 {
		return r.file.ReadAt(p, at)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if at < r.start || at+int64(len(p)) > r.start+int64(len(r.block)) {
		if r.block == nil {
			r.block = make([]byte, aheadBytes)
		}
		n, err := r.file.ReadAt(r.block[:aheadBytes], at)
		if r.start, r.block = at, r.block[:n]; n < len(p) {
			return copy(p, r.block), err
		}
	}
	return copy(p, r.block[at-r.start:]), nil
}

// bufferBytes is how much to read at a time for unpacking a member.
func (r *readAhead) bufferBytes() int {
	if r.on {
		return aheadBytes / 4
	}
	return blockBytes
}

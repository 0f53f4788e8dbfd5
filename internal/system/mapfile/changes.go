package mapfile

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// ErrChanged reports that a mapped file no longer holds what was read from it.
var ErrChanged = errors.New("was overwritten or truncated while in use")

// settling is how long a write is given to copy its bytes, since it stamps the file first.
const settling = time.Second

// A stamp is what the file system says of a file's contents. Changed moves with every write, but
// also when the file is renamed, replaced or given another mode.
type stamp struct{ size, modified, changed int64 }

// Check returns an error with ErrChanged if Data may differ from what it was at first, and from
// then on always does. Replacing the file by a rename, or deleting it, changes nothing.
func (f *File) Check() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.failure != nil || f.Data == nil {
		return f.failure
	}
	now, err := stampOf(f.file)
	if err != nil {
		return fmt.Errorf("%s can no longer be read: %w", f.file.Name(), err)
	}
	if !f.unchanged(now) {
		f.failure = fmt.Errorf("%s %w; start again to load it, and in future replace it by renaming a new file to its name",
			f.file.Name(), ErrChanged)
	}
	return f.failure
}

func (f *File) unchanged(now stamp) bool {
	switch {
	case now.size != f.stamp.size:
		return false
	case f.Intact == nil:
		return now.modified == f.stamp.modified
	case now != f.stamp:
		f.stamp, f.recheck = now, time.Now().Add(settling)
	case f.recheck.IsZero() || time.Now().Before(f.recheck):
		return true
	default:
		f.recheck = time.Time{}
	}
	return survives(f.Intact)
}

// survives is test, but false if the file is cut short under it.
func survives(test func() bool) bool {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	return test()
}

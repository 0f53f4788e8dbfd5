package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A draft is a file being written. Where the system allows, it has no name until it is whole, so
// that not even SIGKILL or a crash leaves it behind.
type draft struct {
	file                   *os.File
	temporary, destination string
	nameless               bool
}

func newDraft(path string, mode fs.FileMode) (_ *draft, err error) {
	d := &draft{destination: Destination(path)}
	d.temporary = filepath.Join(filepath.Dir(d.destination), ".seam-"+rand.Text()[:10]+".tmp")
	unfinished.Store(d.temporary, nil)
	if d.file, d.nameless = openNameless(filepath.Dir(d.destination), mode); d.nameless {
		return d, nil
	}
	if d.file, err = os.OpenFile(d.temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL, mode); err != nil {
		unfinished.Delete(d.temporary)
		return nil, explain(err, d.temporary, path)
	}
	return d, nil
}

func (d *draft) publish() error {
	err := d.file.Sync()
	if err == nil && d.nameless {
		err = giveName(d.file, d.temporary)
	}
	if err = errors.Join(err, d.file.Close()); err != nil {
		return err
	}
	return os.Rename(d.temporary, d.destination)
}

func (d *draft) discard() {
	_ = d.file.Close()
	remove(d.temporary)
}

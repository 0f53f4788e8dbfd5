package llm

import (
	"runtime/debug"

	"github.com/seam/seam/internal/system/mapfile"
)

// ErrFileChanged reports that a file whose weights the model reads in place has been overwritten
// or truncated. Only opening the model again helps.
var ErrFileChanged = mapfile.ErrChanged

// Err returns nil while the model can answer, and else the error that every request would get.
func (m *Model) Err() error {
	for _, file := range m.source.Files {
		if mapping, ok := file.Mapping.(interface{ Check() error }); ok {
			if err := mapping.Check(); err != nil {
				return err
			}
		}
	}
	if m.draft != nil {
		return m.draft.Err()
	}
	return nil
}

// watch guards work that reads weights, until its result is called. A read past the end of a
// truncated file then reaches the engine as a panic, and a file that has changed replaces *err.
func (m *Model) watch(err *error) (done func()) {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		if changed := m.Err(); changed != nil {
			*err = changed
		}
	}
}

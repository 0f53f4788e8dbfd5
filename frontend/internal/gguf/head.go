package gguf

import (
	"errors"
	"fmt"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf/internal/blocks"
	"github.com/seam/seam/internal/formats/gguffile"
)

// CheckHead returns the error that Open would give for the architecture or the weight types of a
// file that starts with head, so that a download can stop early. whole says that no longer start
// would tell more. Damage is left for Open to describe.
func (architectures Architectures) CheckHead(head []byte) (whole bool, err error) {
	f, err := parse(head)
	if errors.Is(err, gguffile.ErrCutShort) {
		return false, architectures.checkArchitecture(newMetadata(gguffile.LeadingValues(head)))
	} else if err != nil {
		return true, nil
	}
	if err := architectures.checkArchitecture(f.metadata); err != nil {
		return true, err
	}
	for _, e := range f.Entries {
		if _, err := blocks.Lookup(e.Type); err != nil {
			return true, fmt.Errorf("tensor %s: %w", e.Name, err)
		}
	}
	return true, nil
}

// checkArchitecture passes a file that names none, as the later parts of a split model do.
func (architectures Architectures) checkArchitecture(m *metadata) error {
	name := m.text("general.architecture", "")
	if _, known := architectures[name]; known || name == "" {
		return nil
	}
	return fmt.Errorf("the architecture %q is not supported; Seam knows %s", name, checkpoint.Known(architectures))
}

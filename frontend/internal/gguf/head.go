package gguf

import (
	"errors"
	"fmt"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf/internal/blocks"
)

// CheckHead returns the error that Open would give for the architecture or the weight types of a
// file that starts with head, so that a download can stop early. whole says that no longer start
// would tell more. Damage is left for Open to describe.
func (architectures Architectures) CheckHead(head []byte) (whole bool, err error) {
	f, err := parse(head)
	if errors.Is(err, errCutShort) {
		return false, architectures.checkArchitecture(leadingKeys(head))
	} else if err != nil {
		return true, nil
	}
	if err := architectures.checkArchitecture(f.metadata); err != nil {
		return true, err
	}
	for _, e := range f.entries {
		if _, err := blocks.Lookup(e.typeID); err != nil {
			return true, fmt.Errorf("tensor %s: %w", e.name, err)
		}
	}
	return true, nil
}

// leadingKeys returns the keys that lie wholly in the start of a file.
func leadingKeys(head []byte) *metadata {
	c := &cursor{rest: head}
	c.take(uint64(len(Magic)) + 4 + 8) // the version, and the number of tensors
	m := parseMetadata(c, 0)
	for range c.count("the number of keys", 8, maxKeys) {
		key := c.name()
		v := parseValue(c, key)
		if c.err != nil {
			break
		}
		m.values[key] = v
	}
	return m
}

// checkArchitecture passes a file that names none, as the later parts of a split model do.
func (architectures Architectures) checkArchitecture(m *metadata) error {
	name := m.text("general.architecture", "")
	if _, known := architectures[name]; known || name == "" {
		return nil
	}
	return fmt.Errorf("the architecture %q is not supported; Seam knows %s", name, checkpoint.Known(architectures))
}

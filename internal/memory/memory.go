// Package memory refuses work that this machine has no room for, before the system would kill
// the process for trying.
package memory

import (
	"fmt"
	"os"

	"github.com/seam/seam/internal/units"
)

// Variable, if set to a size such as 8GiB, stands for what the system has free.
const Variable = "SEAM_MEMORY"

// unchecked is a size too small to be worth asking the system about.
const unchecked = 16 << 20

// Need returns an error with both figures unless there are that many bytes free. what is the
// subject of the sentence.
func Need(what string, bytes int) error {
	if bytes < unchecked {
		return nil
	}
	free, known := available()
	if stated := os.Getenv(Variable); stated != "" {
		size, err := units.ParseBytes(stated)
		if err != nil {
			return fmt.Errorf("%s: %w", Variable, err)
		}
		free, known = size, true
	}
	if !known || int64(bytes) <= free {
		return nil
	}
	return fmt.Errorf("%s needs %s of memory, but this machine has %s free: use fewer bits or smaller dimensions, or set %s to what it may use",
		what, units.Bytes(bytes), units.Bytes(free), Variable)
}

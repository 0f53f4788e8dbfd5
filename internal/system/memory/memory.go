// Package memory refuses work that this machine has no room for, before the system would kill
// the process for trying.
package memory

import (
	"cmp"
	"fmt"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/internal/system/environment"
	"github.com/seam/seam/ir"
)

// Variable, if set to a size such as 8GiB, stands for what the system has free.
const Variable = "SEAM_MEMORY"

// unchecked is a size too small to be worth asking the system about.
const unchecked = 16 << 20

// Need returns an error with both figures unless there are that many bytes free. what is the
// subject of the sentence.
func Need(what string, bytes int) error {
	return cmp.Or(NeedAddresses(what, bytes), NeedResident(what, bytes))
}

// NeedResident is Need for bytes that may have their addresses already, as those of a mapped file do.
func NeedResident(what string, bytes int) error {
	if bytes < unchecked {
		return nil
	}
	free, known := available()
	if stated := environment.Get(Variable); stated != "" {
		size, err := units.ParseBytes(stated)
		if err != nil {
			return fmt.Errorf("%s: %w", Variable, err)
		}
		free, known = size, true
	}
	if !known || int64(bytes) <= free {
		return nil
	}
	remedy := "set " + Variable + " to what it may use"
	if environment.Ignored() {
		remedy = "free some memory"
	}
	return fmt.Errorf("%s needs %s of memory, but this machine has %s free: use fewer bits or smaller dimensions, or %s",
		what, units.Bytes(bytes), units.Bytes(free), remedy)
}

// evaluatedBytes is what the plain evaluation takes for each element of a result: the element,
// and two float64 copies of it.
const evaluatedBytes = 24

// NeedToEvaluate is Need for running a node on its plain evaluation.
func NeedToEvaluate(n *ir.Node, in []*ir.Tensor) error {
	types, _ := ir.InferFrom(n.Op, in) // the evaluation reports what is wrong with the operands
	elements := 0
	for _, t := range types {
		elements += t.Elements()
	}
	if err := Need("its plain evaluation", elements*evaluatedBytes); err != nil {
		return n.Blame(err)
	}
	return nil
}

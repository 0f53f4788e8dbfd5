package provider

import (
	"errors"

	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
)

// piece is a run of an HTP region's nodes that works, or else one node that does not. To work is to
// compile and, where it is run, to give the right values.
type piece struct {
	start, end int
	context    *contexts.Context // nil for a node that must go to the CPU
	// failure is why the node must go, or why the piece cannot be joined to the one before.
	failure *vendorlib.Failure
}

// attempt tries the nodes from start up to end. It returns a context, or how they failed, or
// an error that is not their fault.
type attempt func(start, end int) (*contexts.Context, *vendorlib.Failure, error)

// blame sorts an error of the compiler as an attempt must.
func blame(err error) (*vendorlib.Failure, error) {
	if failure, ok := errors.AsType[*vendorlib.Failure](err); ok && !failure.Setup {
		return failure, nil
	}
	return nil, err
}

// settle cuts a region into pieces. It takes the longest run that works, which it finds by
// bisection. The next node then goes to the CPU if it fails alone too, or starts a new run.
func settle(start, end int, try attempt) (pieces []piece, _ error) {
	var split *vendorlib.Failure
	for start < end {
		run, failure, err := longestRun(start, end, try)
		if err != nil {
			return nil, err
		}
		if run.context != nil {
			run.failure = split
			pieces, start = append(pieces, run), run.end
		}
		if split = failure; start == end {
			break
		}
		if run.context != nil {
			if _, failure, err = try(start, start+1); err != nil {
				return nil, err
			}
		}
		if failure != nil {
			pieces, start, split = append(pieces, piece{start: start, end: start + 1, failure: failure}), start+1, nil
		}
	}
	return pieces, nil
}

// longestRun returns a run from start that works, which may be empty, and how it fails with
// one node more.
func longestRun(start, end int, try attempt) (good piece, failure *vendorlib.Failure, _ error) {
	good = piece{start: start, end: start}
	for bad, next := end+1, end; bad-good.end > 1; next = (good.end + bad) / 2 {
		switch compiled, failed, err := try(start, next); {
		case err != nil:
			return good, nil, err
		case failed != nil:
			bad, failure = next, failed
		default:
			good.end, good.context = next, compiled
		}
	}
	return good, failure, nil
}

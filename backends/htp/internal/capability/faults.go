package capability

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

const ruleFault = "device.fault"

// checkFaults refuses a fault that could match no node, since it would protect nothing.
func (t *table) checkFaults(faults []target.Fault) error {
	for _, f := range faults {
		if t.rows[f.Op] == nil {
			return fmt.Errorf("the target has a fault of %q, which is no op of the HTP: spell it as ONNX does, such as Conv", f.Op)
		} else if err := checkClass(f.Type); err != nil {
			return fmt.Errorf("the target's fault of %s: %w", f.Op, err)
		}
	}
	return nil
}

// fault is the verdict of the target's own faults on a node that the table accepts.
func (s *subject) fault() Verdict {
	at := slices.IndexFunc(s.target.Faults, target.Fault{Op: s.Op, Type: string(s.class)}.Same)
	if at < 0 {
		return accepted
	}
	return Verdict{
		Supported: true, Rule: ruleFault,
		Hazard: fmt.Sprintf("this device has failed at %s on %s data: %s", s.Op, s.class.describe(), cmp.Or(s.target.Faults[at].Seen, "its target file says so")),
		Remedy: "try another ‹precision›, or run `seam selftest` again after an update of Qualcomm's runtime",
	}
}

// Kinds lists the ONNX ops and types that a node is exported as, in the form of the faults that would match it.
func (ch *Checker) Kinds(n *ir.Node) (kinds []target.Fault) {
	if ir.Is[op.StepAttention](n) {
		n = export.Sample(n)
	}
	units, _ := export.Node(withConversions(n))
	for _, x := range units {
		if s := (&subject{ONNXNode: x, target: ch.target, row: ch.table.rows[x.Op]}); s.row != nil {
			s.classify()
			if kind := (target.Fault{Op: x.Op, Type: string(s.class)}); !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

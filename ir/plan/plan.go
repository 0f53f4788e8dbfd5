// Package plan records where each node of a graph runs, and why. It is plain data.
package plan

import (
	"errors"
	"fmt"
)

// Device is a processor of the target.
type Device string

// The devices.
const (
	CPU Device = "cpu"
	HTP Device = "htp"
)

// Plan places one graph, whose nodes are ordered so that each region is a run of them.
type Plan struct {
	Verdicts []Verdict // one for each node, in the graph's order
	Regions  []Region  // in the order in which they run
}

// Verdict says where a node runs and why. A Supported node on the CPU could run on the HTP,
// but is pinned or is not worth the hand-off.
type Verdict struct {
	Device    Device
	Supported bool   // the HTP accepts the node
	Rule      string // the stable id of the rule that decided, if one did
	Reason    string
	Remedy    string
	Hazard    string // why an accepted node is known to fail or miscompute
}

// Region is the nodes from Start up to End, which run on one device in one call.
type Region struct {
	Device     Device
	Start, End int
}

// OnCPU returns the plan that keeps a graph of count nodes on the CPU, for one reason.
func OnCPU(count int, reason string) *Plan {
	p := &Plan{Verdicts: make([]Verdict, count)}
	for i := range p.Verdicts {
		p.Verdicts[i] = Verdict{Device: CPU, Reason: reason}
	}
	if count > 0 {
		p.Regions = []Region{{CPU, 0, count}}
	}
	return p
}

// Check reports whether the regions cover a graph of count nodes and agree with the verdicts.
func (p *Plan) Check(count int) error {
	if len(p.Verdicts) != count {
		return fmt.Errorf("the plan places %d nodes of %d", len(p.Verdicts), count)
	}
	next := 0
	for i, r := range p.Regions {
		if r.Start != next || r.End <= r.Start || r.End > count || (r.Device != CPU && r.Device != HTP) {
			return fmt.Errorf("region %d is out of place", i)
		}
		for _, v := range p.Verdicts[r.Start:r.End] {
			if v.Device != r.Device {
				return fmt.Errorf("region %d is on the %s, but holds a node on the %s", i, r.Device, v.Device)
			}
		}
		next = r.End
	}
	if next != count {
		return errors.New("the regions leave out some nodes")
	}
	return nil
}

package provider

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/seam/seam/internal/system/machine"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/partition/soc"
)

// host is the machine that Qualcomm's runtime runs on.
type host struct {
	emulated bool
	chip     func() string
}

var here = host{Emulated, sync.OnceValue(func() string { return machine.This().Chip })}

// soc returns the host's SoC, or nil if it is unknown. own may come from a user's file.
func (h host) soc(own *target.Target) *target.Target {
	return machine.Machine{Chip: h.chip()}.SoC(append([]*target.Target{own}, soc.All()...))
}

// device returns the SoC that a model runs on. named may be nil. An unknown chip gets no model number,
// so that no context fits it.
func (h host) device(compiledFor, named *target.Target) (*target.Target, error) {
	wanted := cmp.Or(named, compiledFor)
	if !wanted.HasHTP() {
		return nil, option.Errorf("%v has no HTP to run on: give ‹soc› an SoC", wanted)
	}
	if h.emulated {
		return wanted, nil
	}
	switch found := h.soc(wanted); {
	case named != nil && found != nil && found.SoCModel != named.SoCModel:
		return nil, option.Errorf("this machine is %v, and only an x86 machine can emulate %v: leave ‹soc› out", found, named)
	case named != nil || found != nil:
		return cmp.Or(named, found), nil
	}
	unknown := *compiledFor
	unknown.ID, unknown.Name, unknown.SoCModel = "unknown", fmt.Sprintf("a chip that Seam does not know, %q", h.chip()), 0
	return &unknown, nil
}

// compilesFor refuses on a Snapdragon all but its own SoC: there the compiler passes over the one that it is told.
func (h host) compilesFor(wanted *target.Target) error {
	if h.emulated {
		return nil
	}
	const rule = "on a Snapdragon, Qualcomm's compiler compiles for that chip alone"
	switch found := h.soc(wanted); {
	case found == nil:
		return fmt.Errorf("%s, and Seam cannot tell that %q is %v: use an x86 PC, or add that name to the aliases in a target file", rule, h.chip(), wanted)
	case found.SoCModel != wanted.SoCModel:
		return option.Errorf("%s, which here is %v: give that as ‹target›, or use an x86 PC for %v", rule, found, wanted)
	}
	return nil
}

// Package backends lists the devices that Seam compiles for. It links their compiling halves, so
// nothing that only runs a model imports it. It may change in any release.
package backends

import (
	"fmt"

	"github.com/seam/seam/backends/htp"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// Known makes the compiler of each kind of device, for a target that has one.
var Known = map[plan.Device]func(*target.Target) (device.Compiler, error){
	plan.HTP: htp.NewCompiler,
}

// For returns the compilers of a target's devices.
func For(t *target.Target) (all device.Compilers, _ error) {
	for _, d := range t.Devices() {
		if Known[d.Name] == nil {
			return nil, fmt.Errorf("the target has a device %q, which this version of Seam does not know: use a newer one", d.Name)
		}
		c, err := Known[d.Name](t)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

// Package contexts keeps compiled HTP regions in a model, with what each was compiled for.
// Qualcomm's runtime loads a context for the wrong SoC without a word, so that is checked here.
package contexts

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/target"
)

const version = 1

// Context is one compiled region. Seam never looks inside Qualcomm's binary.
type Context struct {
	SoC        string      `json:"soc"`
	SoCModel   int         `json:"soc_model"`
	Arch       target.Arch `json:"arch"`
	VTCMBytes  int64       `json:"vtcm_bytes"`
	SDKVersion string      `json:"sdk_version"`
	// Shared says that Binary holds other regions too, over one copy of their weights.
	Shared bool `json:"shared,omitempty"`
	// BinaryName is the file that Model expects beside it, if it does not embed its binary.
	BinaryName string `json:"binary_name,omitempty"`
	// Inputs and Outputs name the model's ports in the region's order. The first release left them out.
	Inputs  []string `json:"inputs,omitempty"`
	Outputs []string `json:"outputs,omitempty"`

	Model  []byte `json:"-"` // an ONNX model of one EPContext node
	Binary []byte `json:"-"`
	// Path, if set, is a file that stands for Model, with any Binary beside it.
	Path string `json:"-"`
}

func name(e *model.Entry, region int) string { return fmt.Sprintf("qnn/%s/%d", e.Name, region) }

// Store attaches the context of a region to m.
func Store(m *model.Model, e *model.Entry, region int, c *Context) error {
	description, err := json.Marshal(c)
	m.Attach(name(e, region), version, description)
	m.Attach(name(e, region)+"/model", version, c.Model)
	if c.BinaryName != "" {
		m.Attach(name(e, region)+"/binary", version, c.Binary)
	}
	return err
}

// Find returns the context of a region, or nil if m has none that this version can use.
func Find(m *model.Model, e *model.Entry, region int) *Context {
	c := &Context{Model: m.Attached(name(e, region)+"/model", version), Binary: m.Attached(name(e, region)+"/binary", version)}
	if json.Unmarshal(m.Attached(name(e, region), version), c) != nil || c.Model == nil ||
		(c.BinaryName != "" && c.BinaryName != filepath.Base(c.BinaryName)) {
		return nil
	}
	if c.Outputs == nil && slices.Contains(m.Target.Assumed, "vtcm_mib") {
		c.VTCMBytes = 4 << 20 // the first release left an assumed size to the compiler
	}
	return c
}

// Difference is a field in which a device or its runtime differs from what a context was compiled for.
type Difference struct {
	// Field is "SoC", "architecture", "VTCM size" or "SDK version".
	Field          string
	Prepared, Here string
}

// Misfit is empty if c can be loaded. A runtime loads older contexts. Of a device without a model
// number, only the name is known.
func (c *Context) Misfit(device *target.Target, sdkVersion string) (found []Difference) {
	differs := func(is bool, field, prepared, here string) {
		if is {
			found = append(found, Difference{field, prepared, here})
		}
	}
	if device.SoCModel == 0 {
		differs(true, "SoC", strings.ToUpper(c.SoC), device.Name)
	} else {
		differs(c.SoCModel != device.SoCModel, "SoC", strings.ToUpper(c.SoC), strings.ToUpper(device.ID))
		differs(c.Arch != device.Arch, "architecture", c.Arch.String(), device.Arch.String())
		differs(c.VTCMBytes > device.VTCMBytes, "VTCM size", units.Bytes(c.VTCMBytes), units.Bytes(device.VTCMBytes))
	}
	differs(sdkVersion != "" && release(c.SDKVersion) > release(sdkVersion), "SDK version", c.SDKVersion, sdkVersion)
	return found
}

// SharesWith reports whether two contexts of a model are in one binary.
func (c *Context) SharesWith(other *Context) bool {
	return c.Shared && other != nil && len(c.Binary) > 0 && len(other.Binary) > 0 && &c.Binary[0] == &other.Binary[0]
}

// release orders versions such as "v2.51.0.260101" by their first two numbers.
func release(version string) int {
	var major, minor int
	_, _ = fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &major, &minor)
	return major<<16 + minor
}

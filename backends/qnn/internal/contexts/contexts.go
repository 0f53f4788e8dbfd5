// Package contexts keeps compiled HTP regions in a model, with what each was compiled for.
// Qualcomm's runtime loads a context for the wrong SoC without a word, so that is checked here.
package contexts

import (
	"encoding/json"
	"fmt"
	"path/filepath"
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

	Model  []byte `json:"-"` // an ONNX model of one EPContext node
	Binary []byte `json:"-"`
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
	return c
}

// Misfit names each field in which the device or its runtime differs from what c was compiled
// for, with both values. It is empty if c can be loaded. A runtime loads older contexts.
func (c *Context) Misfit(device *target.Target, sdkVersion string) string {
	var fields []string
	differs := func(is bool, field, prepared, here string) {
		if is {
			fields = append(fields, fmt.Sprintf("%s (%s, but here %s)", field, prepared, here))
		}
	}
	differs(c.SoCModel != device.SoCModel, "SoC", strings.ToUpper(c.SoC), strings.ToUpper(device.ID))
	differs(c.Arch != device.Arch, "architecture", c.Arch.String(), device.Arch.String())
	differs(c.VTCMBytes > device.VTCMBytes, "VTCM size", units.Bytes(c.VTCMBytes), units.Bytes(device.VTCMBytes))
	differs(sdkVersion != "" && release(c.SDKVersion) > release(sdkVersion), "SDK version", c.SDKVersion, sdkVersion)
	return strings.Join(fields, ", ")
}

// release orders versions such as "v2.51.0.260101" by their first two numbers.
func release(version string) int {
	var major, minor int
	_, _ = fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &major, &minor)
	return major<<16 + minor
}

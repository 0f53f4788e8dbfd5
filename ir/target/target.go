// Package target describes what a model is compiled for: a Snapdragon SoC, or a plain CPU.
// It is plain data. Package partition/soc holds the known SoCs and reads a user's own.
package target

import (
	"fmt"
	"strings"
)

// Target is one SoC. Its zero Arch means that there is no HTP.
type Target struct {
	ID      string   // lower-case part number, such as "sm8650"
	Name    string   // marketing name, such as "Snapdragon 8 Gen 3"
	Aliases []string // other part numbers and names for the same silicon

	SoCModel  int   // the number by which Qualcomm's runtime knows the SoC
	Arch      Arch  // Hexagon generation
	VTCMBytes int64 // the HTP's tightly coupled memory
	FP16      bool  // whether the HTP computes in floating point; Arch does not imply it
	MemoryCap int64 // the most bytes that one HTP region may hold

	// Assumed names the fields of the target file whose values no public source confirms.
	Assumed []string
	// OpTable is the path of a user's capability table, or empty for the built-in one.
	OpTable string

	Rates Rates
}

// Arch is a Hexagon architecture version, such as 75 for v75.
type Arch int

// String gives Qualcomm's spelling, such as "v75".
func (a Arch) String() string {
	if a == 0 {
		return "none"
	}
	return fmt.Sprintf("v%d", int(a))
}

// CPU returns the target that has no HTP.
func CPU() *Target { return &Target{ID: "cpu", Name: "CPU only"} }

// HasHTP reports whether any node can be offloaded.
func (t *Target) HasHTP() bool { return t.Arch != 0 }

// String names the target for a message, such as "SM8650 (Snapdragon 8 Gen 3)".
func (t *Target) String() string {
	if !t.HasHTP() {
		return t.ID
	}
	part := strings.ToUpper(t.ID)
	if t.Name == "" || t.Name == part {
		return part
	}
	return fmt.Sprintf("%s (%s)", part, t.Name)
}

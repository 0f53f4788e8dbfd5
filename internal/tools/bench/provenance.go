package bench

import (
	"github.com/seam/seam/internal/system/machine"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
)

// Provenance says what was measured, and on what.
type Provenance struct {
	model.Provenance
	Model string `json:"model"`
	// ArtifactHash identifies the compiled model, whether it came from a file or was made on the fly.
	ArtifactHash string `json:"artifact_hash"`
	Target       string `json:"target"`
	Engine       string `json:"engine"`
	CPU          string `json:"cpu"`
	System       string `json:"system"`
	Kernels      string `json:"kernels"`
	Threads      int    `json:"threads"`
}

func provenanceOf(s *Subject) Provenance {
	this := machine.This()
	p := Provenance{
		Provenance: s.Model.Provenance, Model: s.Model.Name, ArtifactHash: s.Model.Identity, Target: s.Model.Target.ID,
		Engine: s.Engine.Name(), Kernels: "plain", Threads: 1,
		CPU: this.CPU, System: this.OS + "/" + this.Arch,
	}
	if e, ok := s.Engine.(*engine.Engine); ok {
		p.Kernels, p.Threads = e.Kernels(), e.Threads()
	}
	return p
}

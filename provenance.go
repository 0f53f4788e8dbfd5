package seam

import (
	"context"
	"crypto/sha256"
	"fmt"
	"runtime/debug"

	"github.com/seam/seam/internal/formats/modelfiles"
	"github.com/seam/seam/ir/model"
)

const modulePath = "github.com/seam/seam"

// Version is the version of this module in the running program, or "devel" if the build
// recorded none.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == modulePath && module.Version != "" && module.Version != "(devel)" {
				return module.Version
			}
		}
	}
	return "devel"
}

// stamp records what the model was compiled from.
func stamp(_ context.Context, m *model.Model, o *Options) error {
	hash, err := modelfiles.Fingerprint(m, o.Progress)
	if err != nil {
		return err
	}
	m.Provenance = model.Provenance{SourceHash: hash, Options: o.flags(), Tool: "seam " + Version()}
	m.Identity = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", m.Provenance)))
	return nil
}

package seam

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime/debug"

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

// stamp records what the model was compiled from. The hash of a model of one file is that
// file's SHA-256.
func stamp(_ context.Context, m *model.Model, o *Options) error {
	hash := sha256.New()
	for i, file := range m.Files {
		o.Progress("Hashing the source", int64(i), int64(len(m.Files)))
		if err := copyFile(hash, file.Path); err != nil {
			return err
		}
	}
	o.Progress("Hashing the source", 1, 1)
	m.Provenance = model.Provenance{SourceHash: fmt.Sprintf("sha256:%x", hash.Sum(nil)), Options: o.flags(), Tool: "seam " + Version()}
	m.Identity = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", m.Provenance)))
	return nil
}

func copyFile(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	_, err = io.Copy(w, f)
	return err
}

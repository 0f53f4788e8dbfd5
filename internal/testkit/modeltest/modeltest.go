// Package modeltest helps tests to find targets, and to save and run models.
package modeltest

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/target"
	"github.com/seam/seam/partition/soc"
	"github.com/seam/seam/runtime/engine"
)

// SoC returns the target of that name.
func SoC(t testing.TB, name string) *target.Target {
	t.Helper()
	found, err := soc.Lookup(name)
	require.NoError(t, err)
	return found
}

// Reopened returns m as it is read back from an artifact.
func Reopened(t testing.TB, m *model.Model) *model.Model {
	t.Helper()
	var file bytes.Buffer
	require.NoError(t, artifacts.Write(&file, m, nil))
	read, err := artifacts.Read(file.Bytes())
	require.NoError(t, err)
	return read
}

// Engine returns a native engine, which is closed when the test ends.
func Engine(t testing.TB, o engine.Options) *engine.Engine {
	t.Helper()
	e, err := engine.New(o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return e
}

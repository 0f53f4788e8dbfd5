package provider

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/internal/testkit/modeltest"
)

func TestPreparedOnlyNeverCompiles(t *testing.T) {
	m := allOnHTP(t, layer)
	_, err := New(m, Options{PreparedOnly: true})
	require.ErrorIs(t, err, ErrUnprepared)

	soc, e := m.Target, m.Entries[0]
	broken := &contexts.Context{SoC: soc.ID, SoCModel: soc.SoCModel, Arch: soc.Arch, Model: []byte("x"), BinaryName: "b", Binary: []byte("x")}
	require.NoError(t, contexts.Store(m, e, 0, broken))
	_, err = New(m, Options{PreparedOnly: true, Device: modeltest.SoC(t, "sm8550")})
	require.ErrorContains(t, err, "SM8650, but here SM8550")

	compiler(t)
	cache := filepath.Join(t.TempDir(), "absent")
	offloader, err := New(m, Options{PreparedOnly: true, CacheDir: cache})
	require.NoError(t, err)
	_, err = offloader.Prepare(e, 0, e.Graph)
	require.ErrorIs(t, err, ErrUnprepared)
	assert.ErrorContains(t, err, cache)
}

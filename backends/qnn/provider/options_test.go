package provider

import (
	"errors"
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
	misfit, ok := errors.AsType[*MisfitError](err)
	require.True(t, ok, err)
	assert.Equal(t, []Difference{{Field: "SoC", Prepared: "SM8650", Here: "SM8550"}, {Field: "architecture", Prepared: "v75", Here: "v73"}}, misfit.Differences)

	compiler(t)
	offloader, err := New(m, Options{PreparedOnly: true, CacheDir: t.TempDir()})
	require.NoError(t, err)
	_, err = offloader.Prepare(e, 0, e.Graph)
	require.ErrorIs(t, err, ErrUnprepared)
	assert.ErrorContains(t, err, "does not load")
}

func TestOptionsCannotUndoTheChecks(t *testing.T) {
	_, err := New(allOnHTP(t, layer), Options{ProviderOptions: map[string]string{"vtcm_mb": "16"}})
	assert.ErrorContains(t, err, "the target's vtcm_mib")
}

func on(chip string) host { return host{chip: func() string { return chip }} }

func TestASnapdragonIsToldWithoutOptions(t *testing.T) {
	m := sharedModel(t)
	_, err := on("SM8650P").newOffloader(m, Options{PreparedOnly: true})
	require.NoError(t, err)
	_, err = on("SM8750").newOffloader(m, Options{PreparedOnly: true})
	assert.ErrorContains(t, err, "SoC (SM8650, but here SM8750)")
	_, err = on("Snapdragon").newOffloader(m, Options{PreparedOnly: true})
	assert.ErrorContains(t, err, `here a chip that Seam does not know, "Snapdragon"); if it is that SoC, say so with ‹soc›`)
	_, err = on("Snapdragon").newOffloader(m, Options{PreparedOnly: true, Device: m.Target})
	require.NoError(t, err)
	_, err = on("SM8750").newOffloader(m, Options{Device: m.Target})
	assert.ErrorContains(t, err, "this machine is SM8750")
}

func TestASnapdragonPreparesForItselfAloneAndSharesNothing(t *testing.T) {
	m := allOnHTP(t, layer, layer)
	require.NoError(t, on("SM8650").compilesFor(m.Target))
	assert.ErrorContains(t, on("SM8750").compilesFor(m.Target), "here is SM8750")
	assert.ErrorContains(t, on("").compilesFor(m.Target), "cannot tell")

	defer func(usual host) { here = usual }(here)
	here = on("SM8650")
	assert.False(t, (&Compiler{}).shares(m))
	assert.Contains(t, m.Notes[0].Text, "own copy of the weights")
}

func TestAnAssumedVTCMOfTheFirstReleaseWasTheCompilersOwn(t *testing.T) {
	m := allOnHTP(t, layer)
	m.Target = modeltest.SoC(t, "sm7450")
	old := &contexts.Context{SoC: "sm7450", SoCModel: m.Target.SoCModel, Arch: m.Target.Arch, VTCMBytes: m.Target.VTCMBytes, Model: []byte("x")}
	require.NoError(t, contexts.Store(m, m.Entries[0], 0, old))
	_, err := on("SM7450").newOffloader(m, Options{PreparedOnly: true})
	assert.ErrorContains(t, err, "VTCM size (4 MiB, but here 2 MiB)")
}

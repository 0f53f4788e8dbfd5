package provider

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/qnn/internal/contexts"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/runtime/engine"
)

// sharedModel has the variants a, b and c in one of the fake's binaries. Their middle nodes are offloaded.
func sharedModel(t *testing.T) *model.Model {
	const source = "%x = input f32[1,32]\n%a = abs %x\n%b = abs %a\n%y = neg %b\noutput %y"
	m := allOnHTP(t, source, source, source)
	for _, e := range m.Entries {
		e.Plan.Regions = []plan.Region{{Device: plan.CPU, End: 1}, {Device: plan.HTP, Start: 1, End: 2}, {Device: plan.CPU, Start: 2, End: 3}}
		e.Plan.Verdicts[0].Device, e.Plan.Verdicts[2].Device = plan.CPU, plan.CPU
		require.NoError(t, contexts.Store(m, e, 1, &contexts.Context{
			SoC: m.Target.ID, SoCModel: m.Target.SoCModel, Arch: m.Target.Arch, SDKVersion: "v2.51.0", Shared: true,
			Inputs: []string{"a"}, Outputs: []string{"b"}, Model: []byte(e.Name), BinaryName: "shared.bin", Binary: []byte("a b c"),
		}))
	}
	return modeltest.Reopened(t, m)
}

func prepared(t *testing.T, o *Offloader, entry int) device.RunFunc {
	e := o.model.Entries[entry]
	part, _, _ := e.Graph.Extract(1, 2, e.Graph.Users())
	run, err := o.Prepare(e, 1, part)
	require.NoError(t, err)
	return run
}

func runOn(t *testing.T, run device.RunFunc, out, in []byte) {
	require.NoError(t, run(t.Context(), []*ir.Tensor{{Data: out}}, []*ir.Tensor{{Data: in}}))
}

func TestASharedBinaryIsReadOnceForEachModelAndWrittenOnce(t *testing.T) {
	fake, cache := newFake(t), t.TempDir()
	first := fake.offloader(sharedModel(t), Options{CacheDir: cache})
	prepared(t, first, 1)
	files, err := filepath.Glob(filepath.Join(cache, "*", "*", "shared.bin"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	written, err := os.Stat(files[0])
	require.NoError(t, err)

	second := fake.offloader(sharedModel(t), Options{CacheDir: cache})
	prepared(t, second, 2)
	require.NoError(t, first.Close())
	for _, entry := range []int{0, 1, 1} {
		prepared(t, second, entry)
	}
	assert.Equal(t, 2, fake.reads)
	now, err := os.Stat(files[0])
	require.NoError(t, err)
	assert.True(t, os.SameFile(written, now))

	require.NoError(t, os.WriteFile(files[0], []byte("x y z"), 0o600))
	prepared(t, fake.offloader(sharedModel(t), Options{CacheDir: cache}), 0)
}

func TestAContextOfANewerSDKIsNeverOpened(t *testing.T) {
	fake, m := newFake(t), sharedModel(t)
	o := fake.offloader(m, Options{CacheDir: t.TempDir()})
	o.libraries.SDKVersion = "v2.40.0.250101"
	_, err := o.Prepare(m.Entries[0], 1, nil)
	var misfit *MisfitError
	require.ErrorAs(t, err, &misfit)
	assert.Equal(t, "SDK version", misfit.Differences[0].Field)
	assert.Zero(t, fake.reads)
}

func TestTheEngineHandsOverSharedMemoryIfThereIsAny(t *testing.T) {
	for noFastRPC, copies := range map[bool]int{false: 0, true: 2} {
		fake, m := newFake(t), sharedModel(t)
		fake.noFastRPC = noFastRPC
		runner, err := modeltest.Engine(t, engine.Options{Offloader: fake.offloader(m, Options{CacheDir: t.TempDir()})}).Load(m.Entries[1])
		require.NoError(t, err)
		g := m.Entries[1].Graph
		call := &model.Call{Inputs: irtest.Inputs(g, 0)}
		require.NoError(t, call.Do(t.Context(), runner))
		irtest.RequireClose(t, irtest.Run(t, g, call.Inputs), call.Outputs, 0)
		assert.Equal(t, copies, fake.copies)
	}
}

func TestALargerTensorAtAKnownAddressIsCopied(t *testing.T) {
	fake := newFake(t)
	o := fake.offloader(sharedModel(t), Options{CacheDir: t.TempDir(), Notice: func(message string) { t.Error(message) }})
	short, long := prepared(t, o, 0), prepared(t, o, 1)
	block := o.Allocate(1024)
	assert.Equal(t, make([]byte, 1024), block)
	runOn(t, short, block[512:576], block[:64])
	runOn(t, long, block[512:576], block[:32])
	assert.Zero(t, fake.copies)
	runOn(t, long, block[512:576], block[:128])
	assert.Equal(t, 1, fake.copies)

	o.Free(block)
	assert.Empty(t, fake.blocks)
	runOn(t, short, block[512:576], block[:64])
	assert.Equal(t, 3, fake.copies, "its address is ordinary memory's now")
}

func TestTheClockBurstsWhileThereIsWorkUnlessTheGovernorSaysOtherwise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := newFake(t)
		o := fake.offloader(sharedModel(t), Options{CacheDir: t.TempDir()})
		prepared(t, o, 0)
		run := prepared(t, o, 2)
		for range 5 {
			runOn(t, run, nil, nil)
			time.Sleep(idleAfter / 2)
		}
		assert.Equal(t, []string{"burst"}, fake.voted())
		time.Sleep(idleAfter)
		runOn(t, run, nil, nil)
		o.SetPerformanceMode("power_saver")
		runOn(t, run, nil, nil)
		assert.Equal(t, []string{"burst", idleMode, "burst", "power_saver"}, fake.voted())
	})
}

func TestShorterContextsOfALargeModelNeedSharedWeights(t *testing.T) {
	m := sharedModel(t)
	m.Entries[1].Positions, m.Entries[2].Positions = 512, 1024
	o := newFake(t).offloader(m, Options{CacheDir: t.TempDir()})
	o.mostCopied = -1
	prepared(t, o, 1)
	o.libraries.SDKVersion = "v2.40.0.250101" // so that each would be compiled again
	_, err := o.Prepare(m.Entries[2], 1, nil)
	assert.ErrorIs(t, err, model.ErrDeclined)
}

package cpu

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/plan"
)

// packed returns a copy of g, packed as if all its nodes ran on one device.
func packed(t *testing.T, g *ir.Graph, device plan.Device) *ir.Graph {
	e := &model.Entry{Graph: g.Clone(), Plan: &plan.Plan{Regions: []plan.Region{{Device: device, End: len(g.Nodes)}}}}
	require.NoError(t, Pack(&model.Model{Entries: []*model.Entry{e}}))
	return e.Graph
}

func TestPackedWeightsKeepTheirNumbersAndTheirKernels(t *testing.T) {
	for _, name := range []string{"convolutions", "depthwise and pooling", "transposed convolutions", "winograd",
		"quantized products", "quantized convolutions", "groups across panels", "weights of four bits"} {
		t.Run(name, func(t *testing.T) {
			g := kernelGraph(t, name)
			_, want := traceOf(t, g, randomInputs(g, 0))
			_, got := traceOf(t, packed(t, g, plan.CPU), randomInputs(g, 0))
			require.Equal(t, want, got)
			requireKernels(t, packed(t, g, plan.CPU))
			requireKernels(t, packed(t, g, plan.HTP))
		})
	}
}

// keptByKernel returns the memory that a backend holds once it has run g's one node, and the size of the weight.
func keptByKernel(t *testing.T, b *Backend, g *ir.Graph) (kept, weightBytes int) {
	n := g.Nodes[0]
	weight, err := b.Load(n.In[1].Const)
	require.NoError(t, err)
	sizes, _ := n.Out[0].Sizes()
	out, in := []*ir.Tensor{ir.NewTensor(n.Out[0].DType, sizes...)}, append(randomInputs(g, 0), weight)
	before := testkit.LiveHeap()
	kernel, err := b.Kernel(n)
	require.NoError(t, err)
	require.NoError(t, kernel(out, in))
	kept = testkit.LiveHeap() - before
	runtime.KeepAlive([]any{kernel, out, in})
	return kept, len(weight.Data)
}

// The first of two like nodes leaves scratch memory that the second shares, so what the second adds is
// all that its weight costs.
func TestPackedWeightsAreNotCopied(t *testing.T) {
	const codes, floats = "%x = input u8", "%x = input f32"
	const scale = "{scale=0.1 zero=9}\n%w = const "
	for name, source := range map[string]string{
		"float":                floats + "[1,512]\n%w = const f32[256,512]\n%y = linear %x, %w",
		"grouped":              floats + "[1,480,3,3]\n%w = const f32[480,24,3,3]\n%y = conv %x, %w {groups=20}",
		"depthwise":            floats + "[1,2048,7,7]\n%w = const f32[2048,1,7,7]\n%y = conv %x, %w {groups=2048}",
		"transposed":           floats + "[1,256,1,1]\n%w = const f32[256,128,2,2]\n%y = conv_transpose %x, %w",
		"winograd":             floats + "[1,96,16,16]\n%w = const f32[96,96,3,3]\n%y = conv %x, %w",
		"integer":              codes + "[1,1024]" + scale + "i8[256,1024]{axis=0}\n%y = linear %x, %w",
		"integer of four bits": codes + "[1,2048]" + scale + "i4[256,2048]{axis=0}\n%y = linear %x, %w",
		"integer grouped":      codes + "[1,288,3,3]" + scale + "i8[360,96,3,3]{axis=0}\n%y = conv %x, %w {groups=3}",
		"integer transposed":   codes + "[1,256,1,1]" + scale + "i8[256,256,2,2]{axis=1}\n%y = conv_transpose %x, %w",
		"integer by floats":    floats + "[1,1024]\n%w = const i8[256,1024]{axis=0}\n%y = linear %x, %w",
		"integer, dynamic":     floats + "[1,1024]\n%w = const u8[256,1024]{scale=0.1 zero=99}\n%y = dynamic_linear %x, %w",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBackend(slices.Max(isa.Available()), 1)
			keptByKernel(t, b, packed(t, parseGraph(t, source), plan.CPU))
			kept, size := keptByKernel(t, b, packed(t, parseGraph(t, source), plan.CPU))
			require.Less(t, kept, size/10)
			copied, _ := keptByKernel(t, b, parseGraph(t, source))
			require.Greater(t, copied, size/2, "a weight that is not packed")
			b.Close()
		})
	}
}

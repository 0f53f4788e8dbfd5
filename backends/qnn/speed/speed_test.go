package speed

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/plan"
)

const (
	shuffle = `%x = input f32[1,12,3,2]
		%r = reshape %x, i64[5](1,2,6,3,2)
		%t = transpose %r {perm=[0,2,1,3,4]}
		%s = reshape %t, i64[4](1,12,3,2)
		`
	picture = "%x = input f32[1,3,64,130]\n"
	bytes   = picture + "%q = convert %x : u8[1,3,64,130]{scale=0.03 zero=120}\n"
	rows    = `%x = input f32[1,32,8]
		%w = const f32[192,8]
		%b = const f32[192]
		%l = linear %x, %w, %b
		`
	heads = rows + `%r = reshape %l, i64[5](1,32,3,2,32)
		%t = transpose %r {perm=[2,0,3,1,4]}
		%q = gather %t, i64[](0)
		%k = gather %t, i64[](1)
		%v = gather %t, i64[](-1)
		`
	pyramid = `%a = input f32[2,7,2,3]
		%b = input f32[2,7,1,2]
		%c = reshape %a, i64[3](2,7,6)
		%d = reshape %b, i64[3](2,7,2)
		%j = concat %c, %d {axis=2}
		%u, %v = split %j {axis=1 sizes=[6,1]}
		`
	joinHeads = "\n%y = transpose %a {perm=[0,2,1,3]}"
)

// conv is a Conv of the value named from, with random weights.
func conv(from, shape, attributes string) string {
	filters, _, _ := strings.Cut(shape, ",")
	return "%w = const f32[" + shape + "]\n%b = const f32[" + filters + "]\n%y = conv %" + from + ", %w, %b {" + attributes + "}"
}

// cases give a graph that ends in %y, after the rules that must change it. "none" is for one that no rule may.
var cases = map[string]string{
	"pixel-shuffle: after a Conv": `%x = input f32[1,4,3,2]
		%w = const f32[18,4,1,1]
		%b = const f32[18]
		%c = conv %x, %w, %b {act.fn=relu}
		%r = reshape %c, i64[5](2,3,3,3,2)
		%m = max %r, f32[](-65504)
		%t = transpose %m {perm=[0,3,1,4,2]}
		%y = reshape %t, i64[4](1,2,9,6)`,
	"pixel-shuffle: of an input": `%x = input f32[2,12,3,5]
		%r = reshape %x, i64[5](6,2,2,3,5)
		%t = transpose %r {perm=[0,3,1,4,2]}
		%y = reshape %t, i64[4](2,3,6,10)`,
	"pixel-shuffle: with the channels last": `%x = input f32[1,12,3,5]
		%r = reshape %x, i64[5](2,2,3,3,5)
		%t = transpose %r {perm=[2,3,0,4,1]}
		%y = reshape %t, i64[4](1,3,6,10)`,
	"none: pixels in another order": `%x = input f32[1,12,3,5]
		%r = reshape %x, i64[5](3,2,2,3,5)
		%t = transpose %r {perm=[0,3,2,4,1]}
		%y = reshape %t, i64[4](1,3,6,10)`,
	"pixel-shuffle channel-shuffle: undone before a Conv": `%x = input f32[1,3,6,4]
		%r = reshape %x, i64[5](3,3,2,2,2)
		%t = transpose %r {perm=[0,2,4,1,3]}
		%s = reshape %t, i64[4](1,12,3,2)
		` + conv("s", "5,12,3,3", "pads=[1,1,1,1]"),
	"channel-shuffle: halves":                           shuffle + "%u, %v = split %s {axis=1 sizes=[5,7]}\n%w = const f32[4,7,1,1]\n%c = conv %v, %w\n%y = concat %u, %c {axis=1}",
	"channel-shuffle: a slice, before a depthwise Conv": shuffle + "%u = slice %s, i64[1](2), i64[1](8), i64[1](1)\n" + conv("u", "6,1,1,2", "groups=6"),
	"channel-shuffle: of bytes": `%x = input f32[1,4,1,3]
		%q = convert %x : u8[1,4,1,3]{scale=0.03 zero=120}
		%r = reshape %q, i64[3](2,2,3) : u8[2,2,3]{scale=0.03 zero=120}
		%t = transpose %r {perm=[1,0,2]} : u8[2,2,3]{scale=0.03 zero=120}
		%s = reshape %t, i64[4](1,4,1,3) : u8[1,4,1,3]{scale=0.03 zero=120}
		%y = convert %s`,
	"stem: 7x7 by 2":    picture + conv("x", "2,3,7,7", "strides=[2,2] pads=[3,3,3,3] act.fn=relu"),
	"stem: uneven pads": picture + conv("x", "2,3,3,2", "strides=[2,2] pads=[0,1,1,0]"),
	"stem: 5x5":         "%x = input f32[1,1,64,64]\n" + conv("x", "32,1,5,5", "pads=[2,2,2,2]"),
	"stem: bytes, with a zero point in the weight": bytes + `%w = const u8[2,3,3,3]{scale=0.002 zero=100}
		%c = conv %q, %w {strides=[2,2] pads=[1,1,1,1]} : u8[1,2,32,65]{scale=0.05 zero=128}
		%y = convert %c`,
	"none: a stem of odd width":          "%x = input f32[1,3,64,65]\n" + conv("x", "2,3,3,3", "strides=[2,2]"),
	"whole-groups: some left over":       "%x = input f32[1,40,3,3]\n" + conv("x", "40,8,3,3", "groups=5 pads=[1,1,1,1] act.fn=relu"),
	"whole-groups: too few":              "%x = input f32[1,24,3,3]\n" + conv("x", "24,8,3,3", "groups=3"),
	"none: groups that fill the lanes":   "%x = input f32[1,32,3,3]\n" + conv("x", "32,8,3,3", "groups=4"),
	"dense-groups: wider results":        "%x = input f32[1,8,3,3]\n" + conv("x", "12,4,3,3", "groups=2"),
	"time-as-height: dilated":            "%x = input f32[2,3,9]\n" + conv("x", "4,3,3", "dilations=[2] pads=[2,1]"),
	"fold-time: a long kernel":           "%x = input f32[1,32,45]\n" + conv("x", "32,1,35", "groups=32 pads=[17,17] act.fn=relu"),
	"fold-time: with a stride":           "%x = input f32[2,32,100]\n" + conv("x", "2,16,33", "groups=2 strides=[2] pads=[3,0]"),
	"fold-time: few channels, dilated":   "%x = input f32[1,5,1030]\n" + conv("x", "2,5,3", "dilations=[3] pads=[3,3]"),
	"time-as-rows: with a stride":        "%x = input f32[1,64,36]\n" + conv("x", "3,64,3", "strides=[2] act.fn=gelu"),
	"time-as-rows: dilated and padded":   "%x = input f32[2,64,50]\n" + conv("x", "3,64,3", "strides=[3] dilations=[2] pads=[1,4]"),
	"time-as-rows: a Gelu apart":         "%x = input f32[1,256,18]\n" + conv("x", "3,256,3", "act.fn=gelu"),
	"time-as-rows: frames of a waveform": "%x = input f32[1,1,103]\n" + conv("x", "3,1,12", "strides=[5]"),
	"averages: padded": `%x = input f32[1,2,4,4]
		%q = convert %x : u16[1,2,4,4]{scale=0.0002 zero=32768}
		%a = average_pool %q {kernel=[3,3] pads=[1,1,1,1] count_pads=true} : u16[1,2,4,4]{scale=0.0001 zero=30000}
		%y = convert %a`,
	"none: an average that leaves its padding out": `%x = input f32[1,2,4,4]
		%q = convert %x : u16[1,2,4,4]{scale=0.0002 zero=32768}
		%a = average_pool %q {kernel=[3,3] pads=[1,1,1,1]} : u16[1,2,4,4]{scale=0.0001 zero=30000}
		%y = convert %a`,
	"time-as-rows: quantized, with zeros at the end alone": `%x = input f32[1,192,35]
		%q = convert %x : u16[1,192,35]{scale=0.0002 zero=30000}
		%w = const i8[2,192,3]{scale=0.002 zero=0}
		%c = conv %q, %w {strides=[2] pads=[0,2]} : u16[1,2,18]{scale=0.0008 zero=30000}
		%y = convert %c`,
	"none: quantized rows that number 8n+4": `%x = input f32[1,192,52]
		%q = convert %x : u16[1,192,52]{scale=0.0002 zero=30000}
		%w = const i8[2,192,3]{scale=0.002 zero=0}
		%c = conv %q, %w {pads=[1,1]} : u16[1,2,52]{scale=0.0008 zero=30000}
		%y = convert %c`,
	"bytes-as-height: with a stride": `%x = input f32[1,128,9]
		%q = convert %x : u8[1,128,9]{scale=0.03 zero=120}
		%w = const i8[2,128,3]{scale=0.002 zero=0}
		%c = conv %q, %w {strides=[2] pads=[1,1]} : u8[1,2,5]{scale=0.1 zero=128}
		%y = convert %c`,
	"levels: boxes and scores": pyramid + `%r = reshape %u, i64[4](2,2,3,8)
		%t = transpose %r {perm=[0,2,1,3]}
		%p = softmax %t {axis=1}
		%m = conv %p, f32[1,3,1,1](0,1,2), f32[1](0.5)
		%n = reshape %m, i64[3](2,2,8)
		%s = sigmoid %v
		%y = concat %n, %s {axis=1}`,
	"none: bins that are not neighbours": pyramid + `%r = reshape %u, i64[4](2,3,2,8)
		%p = softmax %r {axis=1}
		%y = conv %p, f32[1,3,1,1](0,1,2)`,
	"none: a kernel of one tap":         "%x = input f32[1,64,36]\n" + conv("x", "3,64,1", ""),
	"projections: columns":              rows + "%u, %v = split %l {axis=2 sizes=[96,96]}\n%y = sub %u, %v",
	"none: rows of a Linear":            rows + "%u, %v = split %l {axis=1 sizes=[16,16]}\n%y = sub %u, %v",
	"scales: through a Transpose":       rows + "%t = transpose %l {perm=[0,2,1]}\n%y = mul f32[](0.3), %t",
	"none: a scale of a shared result":  rows + "%m = mul %l, f32[](0.3)\n%y = add %m, %l",
	"none: a scale after an activation": "%x = input f32[2,8]\n%w = const f32[4,8]\n%l = linear %x, %w {act.fn=gelu}\n%y = mul %l, f32[](0.5)",
	"scales: quantized": `%x = input f32[2,8]
		%q = convert %x : u16[2,8]{scale=0.0002 zero=32768}
		%w = const i8[4,8]{scale=0.002 zero=0}
		%l = linear %q, %w : u16[2,4]{scale=0.0002 zero=30000}
		%m = mul %l, u16[]{scale=0.25 zero=0}(1) : u16[2,4]{scale=0.00005 zero=30000}
		%y = convert %m`,
	"projections scales heads: causal": heads + "%a = attention %q, %k, %v {scale=0.17 causal=true}" + joinHeads,
	"projections heads: a bias for each head, and a factor for each row": heads + `%m = const f32[1,2,32,32]
		%f = input f32[1,1,32,1]
		%g = mul %q, %f
		%a = attention %g, %k, %v, %m {scale=1}` + joinHeads,
	"projections: a softmax across heads": heads + `%j = transpose %k {perm=[0,1,3,2]}
		%s = matmul %q, %j
		%p = softmax %s {axis=1}
		%a = matmul %p, %v` + joinHeads,
}

func TestRulesKeepWhatAGraphComputes(t *testing.T) {
	tested := map[string]bool{}
	for name, source := range cases {
		t.Run(name, func(t *testing.T) {
			named, _, _ := strings.Cut(name, ":")
			want := slices.DeleteFunc(strings.Fields(named), func(name string) bool { return name == "none" })
			var names []string
			for _, r := range Rules() {
				if !r.Optional || slices.Contains(want, r.Name) {
					names = append(names, r.Name)
				}
			}
			before := irtest.Parse(t, source+"\noutput %y")
			after := before.Clone()
			assert.ElementsMatch(t, want, Apply(after, names...))
			require.NoError(t, ir.Verify(after))
			for _, n := range after.Nodes {
				assert.True(t, !strings.Contains(source, "convert") || n.Out[0].Quant != nil || n.Op == op.Convert{}, "%s is in float", n.Op.Name())
			}
			inputs := irtest.Inputs(before, 1)
			irtest.RequireClose(t, irtest.Run(t, before, inputs), irtest.Run(t, after, inputs), 2e-4)
			for _, name := range want {
				tested[name] = true
			}
		})
	}
	assert.Len(t, tested, len(Rules()))
}

func TestAnEntryIsRewrittenOnlyWhereItsRegionsSaySo(t *testing.T) {
	g := irtest.Parse(t, shuffle+`%a = tanh %s
		%u = reshape %a, i64[5](1,2,6,3,2)
		%v = transpose %u {perm=[0,2,1,3,4]}
		%w = reshape %v, i64[4](1,12,3,2)
		%y = add %w, %s
		output %y
		output %w`)
	p := plan.OnCPU(len(g.Nodes), "")
	p.Regions = []plan.Region{{Device: plan.CPU, End: 4}, {Device: plan.HTP, Start: 4, End: 7, Rewrites: "channel-shuffle of-a-later-release"}, {Device: plan.CPU, Start: 7, End: 8}}
	e := Entry(&model.Entry{Graph: g, Plan: p})
	require.NoError(t, ir.Verify(e.Graph))
	require.NoError(t, e.Plan.Check(len(e.Graph.Nodes)))
	require.Len(t, e.Graph.Nodes, 6)
	assert.IsType(t, op.Conv{}, e.Graph.Nodes[4].Op)
	assert.Len(t, g.Nodes, 8)
	inputs := irtest.Inputs(g, 1)
	irtest.RequireClose(t, irtest.Run(t, g, inputs), irtest.Run(t, e.Graph, inputs), 0)
}

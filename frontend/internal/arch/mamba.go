package arch

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// mamba holds the settings of a model's Mamba-2 layers.
type mamba struct {
	scanSettings
	normFirst bool // the norm comes before the gate
	// scales, unless they are 0, multiply the projections: the gate, x, B, C and the step.
	scales [5]float64
}

// mambaModules names the modules of a Mamba-2 layer under a prefix, beside some others.
func mambaModules(prefix string, others map[string]string) map[string]string {
	for module, name := range map[string]string{
		"in_proj": "ssm_in", "conv1d": "ssm_conv1d", "dt_bias": "ssm_dt.bias.", "A_log": "ssm_a.", "D": "ssm_d.", "norm": "ssm_norm", "out_proj": "ssm_out",
	} {
		others[prefix+module] = name
	}
	return others
}

const mambaKeys = "mamba_n_heads mamba_n_groups mamba_d_state mamba_d_head mamba_d_conv mamba_expand mamba_conv_bias mamba_proj_bias time_step_limit "

// mambaFolder holds the keys of config.json that describe Mamba-2 layers.
type mambaFolder struct {
	Heads   int     `json:"mamba_n_heads"`
	Groups  int     `json:"mamba_n_groups"`
	State   int     `json:"mamba_d_state"`
	HeadDim any     `json:"mamba_d_head"` // or "auto"
	Taps    int     `json:"mamba_d_conv"`
	Expand  float64 `json:"mamba_expand"`
	Inner   *int    `json:"mamba_d_ssm"`
	// Steps may hold an infinity, which transformers writes as an object.
	Steps []any `json:"time_step_limit"`
}

func readMambaFolder(c *hf.Config) (mamba, error) {
	var f mambaFolder
	if err := c.Decode(&f); err != nil {
		return mamba{}, err
	}
	inner := f.Expand * float64(c.Width)
	if f.Inner != nil {
		inner = float64(*f.Inner)
	}
	size, stated := f.HeadDim.(float64)
	if !stated {
		size = inner / float64(max(f.Heads, 1))
	}
	return f.resolve(int(min(size, math.MaxInt32)))
}

func (f mambaFolder) resolve(headDim int) (mamba, error) {
	m := mamba{scanSettings: scanSettings{op.Scan{Heads: f.Heads, KeyHeads: f.Groups, KeyDim: f.State, ValueDim: headDim}, f.Taps}}
	if f.Steps != nil && len(f.Steps) != 2 {
		return m, errors.New("time_step_limit must hold two numbers")
	}
	for i, limit := range f.Steps {
		if x, is := limit.(float64); is && x < math.MaxFloat32 {
			*[]*float32{&m.MinStep, &m.MaxStep}[i] = float32(x)
		}
	}
	return m, checkSizes(map[string]int{
		"the number of Mamba heads": m.Heads, "the number of Mamba groups": m.KeyHeads, "the size of Mamba's state": m.KeyDim,
		"the size of a Mamba head": m.ValueDim, "the length of Mamba's convolution": m.taps,
	})
}

// mamba2 is a Mamba-2 layer, from its input projection to its output one.
func (l layer) mamba2(m mamba, x *ir.Value) *ir.Value {
	l.unfuse("ssm_in", 1, part{"ssm_gate", m.values()}, part{"ssm_xbc", m.values() + 2*m.keys()}, part{"ssm_step", m.Heads})
	gate, xbc := l.scaled("ssm_gate_scale", l.linear("ssm_gate", x), m.scales[0]), l.linear("ssm_xbc", x)
	steps, sizes := l.scaled("ssm_step_scale", l.linear("ssm_step", x), m.scales[4]), []int{m.values(), m.keys(), m.keys()}
	if m.scales != [5]float64{} && l.b.Err() == nil {
		var factors []float32
		for i, size := range sizes {
			factors = append(factors, slices.Repeat([]float32{float32(m.scales[1+i])}, size)...)
		}
		xbc = l.emit("ssm_xbc_scale", op.Mul, xbc, ir.Const(ir.FromSlice(factors)))
	}
	parts := l.mixed(xbc, m.taps, sizes...)
	y := l.scan(m.Scan, parts[2], parts[1], parts[0], steps, l.flat("ssm_d", m.Heads))
	gated := func(y *ir.Value) *ir.Value {
		return l.emit("ssm_gated", op.Mul, y, l.emit("ssm_gate_act", op.SiLU, gate))
	}
	switch {
	case !l.has("ssm_norm.weight"):
		y = gated(y)
	case m.normFirst:
		y = gated(l.mambaNorm(m, y))
	default:
		y = l.mambaNorm(m, gated(y))
	}
	return l.linear("ssm_out", y)
}

func (l layer) mambaNorm(m mamba, y *ir.Value) *ir.Value {
	gain := l.flat("ssm_norm.weight", m.values())
	if m.KeyHeads == 1 {
		return l.groupNorm("ssm_norm", y, 1, gain)
	}
	return l.emit("ssm_norm_gain", op.Mul, l.groupNorm("ssm_norm", y, m.KeyHeads), gain)
}

func withoutRoPE(c *checkpoint.Config) {
	for i := range c.Layers {
		c.Layers[i].RoPE = nil
	}
}

// keyHeadsByTensor counts the key and value heads in a file whose converter took every layer for Mamba.
func keyHeadsByTensor(s gguf.Settings, c *checkpoint.Checkpoint) {
	for i := 0; i < len(c.Config.Layers) && !s.Has("attention.head_count_kv"); i++ {
		if t := c.Tensors[fmt.Sprintf("blk.%d.attn_k.weight", i)]; t != nil {
			c.Config.KVHeads = t.Rows() / c.Config.HeadDim
		}
	}
	s.Fail(c.Config.Check())
}

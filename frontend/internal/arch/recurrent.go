package arch

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/gguf"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// This file has what the families with recurrent layers share. Which kind a layer is follows from its tensors.

// prepareHybrid reads a GGUF file's key and value heads, of which a layer without attention has none. It drops the
// last layers if they only guess further tokens.
func prepareHybrid(s gguf.Settings, c *checkpoint.Checkpoint) {
	const heads, guessing = "attention.head_count_kv", "nextn_predict_layers"
	if counts := slices.DeleteFunc(s.Numbers(heads), func(n float64) bool { return n == 0 }); len(counts) == 0 {
		s.Drop(heads)
	} else if slices.Min(counts) == slices.Max(counts) {
		s.Set(heads, counts[0])
	}
	if extra := s.Integer(guessing, 0); extra > 0 {
		layers := s.Required("block_count") - extra
		s.Set("block_count", float64(layers))
		maps.DeleteFunc(c.Tensors, func(name string, _ *checkpoint.Tensor) bool {
			var block int
			_, err := fmt.Sscanf(name, "blk.%d.", &block)
			return err == nil && block >= layers && block < layers+extra
		})
	}
}

// rename gives a tensor another name, if it is there.
func rename(c *checkpoint.Checkpoint, from, to string) {
	if t := c.Tensors[from]; t != nil && c.Tensors[to] == nil {
		c.Tensors[to] = t
		delete(c.Tensors, from)
	}
}

// biasesBy is a HasBias. It maps a part of a tensor's name to the key that allows its bias, or to "" if it always has one.
func biasesBy(keys map[string]string) func(*hf.Config, string) bool {
	return func(c *hf.Config, name string) bool {
		var given map[string]any
		_ = c.Decode(&given) // it has been decoded before
		for part, key := range keys {
			if strings.Contains(name, part) && (key == "" || given[key] == true) {
				return true
			}
		}
		return false
	}
}

// decayRates turns a folder's A_log into the rates that GGUF stores.
func decayRates(name string, t *checkpoint.Tensor) *checkpoint.Tensor {
	if !strings.HasSuffix(name, ".ssm_a") {
		return t
	}
	return t.Map(func(x float32) float32 { return -float32(math.Exp(float64(x))) })
}

// checkSizes refuses settings, given by name, that are no sizes.
func checkSizes(sizes map[string]int) error {
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if err := checkpoint.InRange(name, sizes[name], 1, checkpoint.MaxWidth); err != nil {
			return err
		}
	}
	return nil
}

// shaped returns a small tensor in a shape, whichever shape with so many elements the file gives it.
func (s scope) shaped(name string, as func(*checkpoint.Tensor) *checkpoint.Tensor, shape ...int) *ir.Value {
	t := s.tensor(name)
	if t != nil && ir.Count(t.Shape) != ir.Count(shape) {
		s.b.Fail(fmt.Errorf("the tensor %s has shape %v, but the model's settings ask for %v", t.Name, t.Shape, shape))
		return nil
	}
	return s.constant(name, func(t *checkpoint.Tensor) *ir.Constant {
		plain := t.Plus(0)
		if plain.Shape = shape; as != nil {
			plain = as(plain)
		}
		return plain.Plain()
	})
}

func (s scope) flat(name string, length int) *ir.Value { return s.shaped(name, nil, length) }

func (d *decoder) nextState() int {
	d.states++
	return d.states - 1
}

// shortConv convolves each channel of x with the rows before it.
func (l layer) shortConv(name string, x *ir.Value, taps int) *ir.Value {
	d, width := l.decoder, x.Dim(-1).Size
	weights := l.shaped(name+".weight", (*checkpoint.Tensor).Transposed, width, taps)
	if weights == nil || width < 1 {
		return x
	}
	bias := ir.Const(ir.NewTensor(ir.F32, width))
	if l.has(name + ".bias") {
		bias = l.flat(name+".bias", width)
	}
	return l.emit(name, op.ShortConv{Layer: d.nextState(), Taps: taps, Width: width}, x, weights, bias, d.positions, d.sequences)
}

// scanSettings describe the layers of Mamba-2 or of the gated delta rule.
type scanSettings struct {
	op.Scan
	taps int
}

func (m scanSettings) keys() int   { return m.KeyHeads * m.KeyDim }
func (m scanSettings) values() int { return m.Heads * m.ValueDim }

// readScan reads the keys that GGUF has for both.
func readScan(s gguf.Settings) scanSettings {
	m := scanSettings{taps: s.Required("ssm.conv_kernel"), Scan: op.Scan{
		Heads: s.Required("ssm.time_step_rank"), KeyHeads: s.Required("ssm.group_count"), KeyDim: s.Required("ssm.state_size"),
	}}
	inner := s.Required("ssm.inner_size")
	m.ValueDim = inner / max(m.Heads, 1)
	s.Fail(checkSizes(map[string]int{
		"ssm.conv_kernel": m.taps, "ssm.time_step_rank": m.Heads, "ssm.group_count": m.KeyHeads, "ssm.state_size": m.KeyDim, "ssm.inner_size": inner,
	}))
	return m
}

// mixed convolves and activates x, and cuts it into three parts.
func (l layer) mixed(x *ir.Value, taps int, sizes ...int) []*ir.Value {
	x = l.emit("ssm_act", l.config.Activation, l.shortConv("ssm_conv1d", x, taps))
	return l.split("ssm_part", x, sizes...)
}

func (l layer) scan(o op.Scan, q, k, v, steps, gates *ir.Value) *ir.Value {
	d := l.decoder
	o.Layer = d.nextState()
	return l.emit("ssm", o, q, k, v, steps, l.flat("ssm_dt.bias", o.Heads), l.flat("ssm_a", o.Heads), gates, d.positions, d.sequences)
}

// groupNorm normalizes each of some groups of x's columns by itself. A gain is for one group.
func (s scope) groupNorm(name string, x *ir.Value, groups int, gain ...*ir.Value) *ir.Value {
	width, norm := x.Dim(-1).Size, op.RMSNorm{Axis: -1, Eps: float32(s.config.Eps)}
	if groups == 1 {
		return s.emit(name, norm, append([]*ir.Value{x}, gain...)...)
	}
	x = s.emit(name+".groups", op.Reshape{}, x, op.Ints(0, groups, width/max(groups, 1)))
	return s.emit(name+".joined", op.Reshape{}, s.emit(name, norm, append([]*ir.Value{x}, gain...)...), op.Ints(0, width))
}

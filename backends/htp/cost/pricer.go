package cost

import (
	"encoding/binary"
	"fmt"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
	"github.com/seam/seam/ir/target"
)

// Pricer prices work on one target. It counts like nodes once, and is not for several goroutines.
type Pricer struct {
	target *target.Target
	known  map[string]*work
	key    []byte
}

// New returns a Pricer for a target that has an HTP.
func New(t *target.Target) *Pricer { return &Pricer{target: t, known: map[string]*work{}} }

func (p *Pricer) newTally() *tally {
	return &tally{vtcm: float64(p.target.VTCMBytes), forms: map[*ir.Value]form{}}
}

// work counts n's work, given the forms of its operands, and adds those of its results.
func (p *Pricer) work(n *ir.Node, forms map[*ir.Value]form) *work {
	p.describe(n, forms)
	w := p.known[string(p.key)]
	if w == nil {
		w = p.count(n, forms)
		p.known[string(p.key)] = w
	}
	for i, v := range n.Out {
		forms[v] = w.out[i]
	}
	return w
}

// describe sets key to all that n's work depends on.
func (p *Pricer) describe(n *ir.Node, forms map[*ir.Value]form) {
	key := fmt.Append(append(p.key[:0], n.Op.Name()...), n.Op)
	for _, values := range [][]*ir.Value{n.In, n.Out} {
		for _, v := range values {
			if key = append(key, ' '); v == nil {
				continue
			}
			key = append(append(key, v.Layout...), forms[v].maker...)
			key = append(key, byte(v.DType), bit(v.IsConst()), bit(forms[v].image), bit(v.Quant != nil), bit(v.Quant != nil && v.Quant.Block > 0))
			for _, d := range v.Shape {
				key = binary.AppendVarint(binary.AppendVarint(key, int64(d.Size)), int64(d.Max))
			}
		}
	}
	p.key = key
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (p *Pricer) count(n *ir.Node, forms map[*ir.Value]form) *work {
	t := p.newTally()
	act := op.ActivationOf(n.Op)
	t.clips = act.Fn == op.FnClip && act.Beta < ir.MaxHalf
	for _, v := range n.In {
		t.forms[v] = forms[v]
	}
	exported, err := export.Node(n)
	if err != nil { // placement asks about nodes that it will take apart
		exported = []*ir.ONNXNode{{In: n.In, Out: n.Out}}
	}
	for _, x := range exported {
		t.op(x, op.WorkOf(n.Op))
	}
	w := t.work
	for _, v := range n.Out {
		w.out = append(w.out, t.forms[v])
	}
	return &w
}

// Node is the time that n adds to a region, as far as that can be told without its neighbours.
func (p *Pricer) Node(n *ir.Node) float64 {
	forms := map[*ir.Value]form{}
	if ir.Is[op.Conv](n) || len(n.In) > 0 && n.In[0] != nil && n.In[0].Rank() == 4 && op.WorkOf(n.Op) == op.WorkReduction {
		forms[n.In[0]] = form{image: true}
	}
	var busy [units]float64
	for _, a := range p.work(n, forms).amounts {
		busy[a.unit()] += a.micros(&p.target.Rates)
	}
	return overlapped(busy)
}

// bindMicros is assumed, since no published measurement isolates it.
const bindMicros = 1.0

// HandOff is the time of making v an input or an output of a call, apart from the HTP's own work. The CPU and
// the HTP share memory, so only floats that change width are copied. The KV cache already has the HTP's
// format, and a float that is only quantized, by its first reader, never becomes fp16.
func HandOff(r *target.Rates, v *ir.Value, reader *ir.Node) (bind, convert float64) {
	_, past := ir.DefinedBy[op.CacheRead](v)
	if v.DType != ir.F32 || past || op.Is(v, op.Convert{}) || (reader != nil && reader.Op == (op.Convert{})) {
		return bindMicros, 0
	}
	return bindMicros, r.Micros(target.HandOff, float64(v.Elements()))
}

package contexts

import (
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// build tells this program from others, which may export a graph in another way.
var build = sync.OnceValue(func() string {
	info, _ := debug.ReadBuildInfo()
	program, _ := os.Executable()
	if file, err := os.Stat(program); err == nil {
		return fmt.Sprint(info, file.Size(), file.ModTime().UnixNano())
	}
	return fmt.Sprint(info)
})

// Key digests all that a compiled region depends on: its graph, its weights as they are stored, and
// the settings as they print.
func (c *Cache) Key(g *ir.Graph, settings ...any) (string, error) {
	hash := xxh3.New()
	k := &keyWriter{Cache: c, w: hash, numbers: map[*ir.Value]int{nil: 0}}
	k.print(build(), settings)
	g.Walk(func(g *ir.Graph) {
		k.values(g.Inputs...)
		for _, n := range g.Nodes {
			k.print(n.Op.Name(), op.Attributes(n.Op))
			k.values(n.In...)
			k.values(n.Out...)
		}
		for _, o := range g.Outputs {
			k.values(o.Value)
		}
	})
	return hex(hash.Sum128()), k.err
}

type keyWriter struct {
	*Cache
	w       io.Writer
	numbers map[*ir.Value]int
	err     error
}

func (k *keyWriter) print(parts ...any) { _, _ = fmt.Fprintln(k.w, parts...) }

func (k *keyWriter) values(list ...*ir.Value) {
	k.print(len(list))
	for _, v := range list {
		if _, seen := k.numbers[v]; !seen {
			k.numbers[v] = len(k.numbers)
			k.print(v.DType, v.Shape, v.Layout)
			k.constant(v.Const)
			if q := v.Quant; q != nil {
				k.print(q.Axis, q.Block)
				k.constant(q.Scale)
				k.constant(q.Zero)
				k.constant(q.Steps)
			}
		}
		k.print(k.numbers[v])
	}
}

func (k *keyWriter) constant(c *ir.Constant) {
	if _, known := k.digests[c]; !known && c != nil && k.err == nil {
		var t *ir.Tensor
		if t, k.err = c.Load(); k.err == nil {
			k.digests[c] = xxh3.Hash128(t.Data)
		}
	}
	k.print(k.digests[c])
}

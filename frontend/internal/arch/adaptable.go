package arch

import (
	"maps"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir/lora"
)

// origin is the rows of one of the checkpoint's tensors that a part of it has.
type origin struct {
	name string
	rows []int
}

func (w *weights) originOf(name string, t *checkpoint.Tensor) origin {
	if o, isPart := w.origins[name]; isPart {
		return o
	}
	whole := origin{name, make([]int, t.Outputs())}
	for i := range whole.rows {
		whole.rows[i] = i
	}
	return whole
}

// pick is the origin of a checkpoint.Tensor's Pick.
func (o origin) pick(count int, source func(int) int) origin {
	picked := origin{name: o.name}
	for i := range count {
		if row := source(i); row < len(o.rows) { // a misfit fails the build
			picked.rows = append(picked.rows, o.rows[row])
		}
	}
	return picked
}

func (o origin) runs() (runs [][2]int) {
	for i, row := range o.rows {
		if i == 0 || row != o.rows[i-1]+1 {
			runs = append(runs, [2]int{row, 0})
		}
		runs[len(runs)-1][1]++
	}
	return runs
}

// adaptable lists the checkpoint's matrices that went whole into linear layers, but for the head.
func (w *weights) adaptable(c *checkpoint.Checkpoint) *lora.Table {
	parts, rows := map[string][]lora.Part{}, map[string]int{}
	for _, name := range w.layers {
		o := w.originOf(name, w.tensors[name])
		parts[o.name] = append(parts[o.name], lora.Part{Constant: name, Runs: o.runs()})
		rows[o.name] += len(o.rows)
	}
	table := &lora.Table{Architectures: map[string]bool{}}
	for name, a := range GGUF {
		if a.Family == c.Config.Family {
			table.Architectures[name] = a.PairsAdjacent
		}
	}
	if c.Config.ConverterChanges {
		table.Only = c.Format
	}
	modulesOf := HF.ModulesOf(&c.Config)
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if t := c.Tensors[name]; t != nil && name != checkpoint.Head && rows[name] == t.Rows() {
			table.Weights = append(table.Weights, lora.Weight{
				Name: name, Modules: modulesOf(name), Rows: t.Rows(), Cols: t.Cols(), Parts: parts[name], Pairs: GGUF.PairsOf(name, t.Rows(), &c.Config),
			})
		}
	}
	return table
}

package arch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/op"
)

// weights hands out a checkpoint's tensors, each as one constant however often it is asked
// for, and knows which were never asked for.
type weights struct {
	tensors map[string]*checkpoint.Tensor
	values  map[string]*ir.Value
	origins map[string]origin // of the parts of fused tensors
	layers  []string          // the tensors that linear has applied
}

func newWeights(tensors map[string]*checkpoint.Tensor) *weights {
	return &weights{tensors: maps.Clone(tensors), values: map[string]*ir.Value{}, origins: map[string]origin{}}
}

func (w *weights) unused() (names []string) {
	for name, t := range w.tensors {
		if w.values[name] == nil {
			names = append(names, t.Name)
		}
	}
	return names
}

// A scope emits the nodes of one part of a model, named as its tensors are.
type scope struct {
	b       *ir.Builder
	config  *checkpoint.Config
	weights *weights
	prefix  string
}

func (s scope) block(i int) scope {
	s.prefix = fmt.Sprintf("blk.%d.", i)
	return s
}

// emit adds a node, and gives its result the same name.
func (s scope) emit(name string, o ir.Op, in ...*ir.Value) *ir.Value {
	s.b.Sources = []string{s.prefix + name}
	v := s.b.Emit(o, in...)
	v.Name = s.prefix + name
	return v
}

func (s scope) has(name string) bool { return s.weights.tensors[s.prefix+name] != nil }

// tensor returns a tensor, or fails the build and returns nil.
func (s scope) tensor(name string) *checkpoint.Tensor {
	t := s.weights.tensors[s.prefix+name]
	if t == nil {
		s.b.Fail(fmt.Errorf("the tensor %s is missing: the weights do not match the model's settings", s.prefix+name))
	}
	return t
}

// take removes a tensor, for the caller to put its parts in its place.
func (s scope) take(name string) *checkpoint.Tensor {
	defer delete(s.weights.tensors, s.prefix+name)
	return s.tensor(name)
}

func (s scope) put(name string, t *checkpoint.Tensor) { s.weights.tensors[s.prefix+name] = t }

// constant returns a tensor as a constant, or fails the build and returns nil.
func (s scope) constant(name string, as func(*checkpoint.Tensor) *ir.Constant) *ir.Value {
	full := s.prefix + name
	if t := s.tensor(name); t != nil && s.weights.values[full] == nil {
		s.weights.values[full] = ir.ConstValue(full, as(t))
	}
	return s.weights.values[full]
}

// matrix returns a weight, in the number format that the file has it in.
func (s scope) matrix(name string) *ir.Value {
	if t := s.weights.tensors[s.prefix+name+".weight"]; t != nil && t.Format.Columns != nil {
		s.b.Fail(t.ErrActOrder())
	}
	return s.constant(name+".weight", (*checkpoint.Tensor).Matrix)
}

// vector returns a gain or a bias of the given length.
func (s scope) vector(name string, length ir.Dim) *ir.Value {
	if t := s.tensor(name); t != nil && !slices.Equal(t.Shape, []int{length.Size}) {
		s.b.Fail(fmt.Errorf("the tensor %s has shape %v, but the model's settings ask for [%v]", t.Name, t.Shape, length))
	}
	return s.constant(name, (*checkpoint.Tensor).Plain)
}

// linear applies the named weight, and its bias if it has one.
func (s scope) linear(name string, x *ir.Value) *ir.Value {
	if t := s.weights.tensors[s.prefix+name+".weight"]; t != nil && t.Format.Columns != nil && name+".weight" != checkpoint.Head {
		return s.linearInActOrder(name, x, t.Format.Columns)
	}
	weight := s.matrix(name)
	s.weights.layers = append(s.weights.layers, s.prefix+name+".weight")
	if weight == nil || !s.has(name+".bias") {
		return s.emit(name, op.Linear{}, x, weight)
	}
	return s.emit(name, op.Linear{}, x, weight, s.vector(name+".bias", weight.Dim(0)))
}

// linearInActOrder puts the columns of x in the order in which the weight stores them.
func (s scope) linearInActOrder(name string, x *ir.Value, columns []int) *ir.Value {
	if x.Dim(-1).Size == len(columns) { // or else the product is refused
		x = s.emit(name+"_order", op.Gather{Axis: x.Rank() - 1}, x, op.Ints(columns...))
	}
	in := []*ir.Value{x, s.constant(name+".weight", (*checkpoint.Tensor).AsStored)}
	if s.has(name + ".bias") {
		in = append(in, s.vector(name+".bias", in[1].Dim(0)))
	}
	return s.emit(name, op.Linear{}, in...)
}

// split cuts the columns of x into parts of some sizes.
func (s scope) split(name string, x *ir.Value, sizes ...int) []*ir.Value {
	s.b.Sources = []string{s.prefix + name}
	parts := s.b.EmitN(len(sizes), op.Split{Axis: -1, Sizes: sizes}, x)
	for i, v := range parts {
		v.Name = fmt.Sprintf("%s%s.%d", s.prefix, name, i)
	}
	return parts
}

// A part is some of the rows of a fused weight.
type part struct {
	name string
	rows int // 0 for an equal share
}

// unfuse replaces a weight, and its bias if it has one, by their parts. If the weight stacks
// several experts, each is cut alike.
func (s scope) unfuse(name string, experts int, parts ...part) {
	s.cut(name, ".weight", experts, parts)
	if s.has(name + ".bias") {
		s.cut(name, ".bias", experts, parts)
	}
}

func (s scope) cut(name, suffix string, experts int, parts []part) {
	fused := s.take(name + suffix)
	if fused == nil {
		return
	}
	stride, first, whole := fused.Outputs()/experts, 0, s.weights.originOf(s.prefix+name+suffix, fused)
	for _, p := range parts {
		start, rows := first, cmp.Or(p.rows, max(stride/len(parts), 1))
		source := func(i int) int { return i/rows*stride + start + i%rows }
		s.put(p.name+suffix, fused.Pick(experts*rows, source))
		s.weights.origins[s.prefix+p.name+suffix] = whole.pick(experts*rows, source)
		first += rows
	}
	if first*experts != fused.Outputs() {
		s.b.Fail(fmt.Errorf("the tensor %s has shape %v, which the model's settings cannot divide", fused.Name, fused.Shape))
	}
}

func scalar(x float64) *ir.Value { return ir.Const(ir.Scalar(float32(x))) }

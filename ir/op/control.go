package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

func init() { register(WorkOther, 0, If{}, Loop{}) }

// MaxLoopTrips ends a Loop that would otherwise never end.
const MaxLoopTrips = 1 << 20

var errNeedsEngine = errors.New("an op with subgraphs is run by ir.Evaluate or by an engine")

// If (condition, captures...) gives the outputs of one branch. Both take all the captures.
type If struct {
	Then, Else *ir.Graph `json:"-"`
}

// Name implements ir.Op.
func (If) Name() string { return "if" }

// Subgraphs implements ir.Control.
func (o If) Subgraphs() []*ir.Graph { return []*ir.Graph{o.Then, o.Else} }

// WithSubgraphs implements ir.Control.
func (If) WithSubgraphs(g []*ir.Graph) ir.Op { return If{g[0], g[1]} }

// Infer implements ir.Op.
func (o If) Infer(in []*ir.Value) ([]ir.Type, error) {
	if len(in) == 0 || in[0] == nil {
		return nil, errors.New("the condition is missing")
	}
	if err := errors.Join(feeds(in[1:], o.Then.Inputs), feeds(in[1:], o.Else.Inputs)); err != nil {
		return nil, err
	}
	if len(o.Then.Outputs) != len(o.Else.Outputs) {
		return nil, fmt.Errorf("the branches have %d and %d outputs", len(o.Then.Outputs), len(o.Else.Outputs))
	}
	types := make([]ir.Type, len(o.Then.Outputs))
	for i := range types {
		var err error
		if types[i], err = either(o.Then.Outputs[i].Value.Type, o.Else.Outputs[i].Value.Type); err != nil {
			return nil, err
		}
	}
	return types, nil
}

// feeds checks the values that become a subgraph's inputs.
func feeds(values, inputs []*ir.Value) error {
	if len(values) != len(inputs) || slices.Contains(values, nil) {
		return fmt.Errorf("a subgraph takes %d values, but is given %d", len(inputs), len(values))
	}
	for i, v := range values {
		if !v.Agrees(inputs[i].Type) {
			return fmt.Errorf("a subgraph takes %v for %q, but is given %v", inputs[i].Type, inputs[i].Label(), v.Type)
		}
	}
	return nil
}

// either returns the type that covers both a and b.
func either(a, b ir.Type) (ir.Type, error) {
	a, b = a.Plain(), b.Plain()
	switch {
	case a.DType != b.DType || a.Sequence != b.Sequence:
		return a, fmt.Errorf("a result is either %v or %v", a, b)
	case a.Sequence:
		return a, nil
	case a.Rank() != b.Rank():
		return a.WithoutShape(), nil
	}
	a.Shape = slices.Clone(a.Shape)
	for i, d := range b.Shape {
		if a.Shape[i] != d {
			a.Shape[i] = ir.Unknown
		}
	}
	return a, nil
}

// Eval implements ir.Op.
func (If) Eval(_, _ []*ir.Tensor) error { return errNeedsEngine }

// Drive implements ir.Control.
func (If) Drive(run func(int, []*ir.Tensor) ([]*ir.Tensor, error), in []*ir.Tensor) ([]*ir.Tensor, error) {
	holds, err := scalarOr(in[0], 0)
	if err != nil {
		return nil, err
	}
	if holds != 0 {
		return run(0, in[1:])
	}
	return run(1, in[1:])
}

func scalarOr(t *ir.Tensor, otherwise int64) (int64, error) {
	switch {
	case t == nil:
		return otherwise, nil
	case t.Len() != 1 || t.Items != nil:
		return 0, fmt.Errorf("a condition or trip count has shape %v, want one element", t.Shape)
	}
	return t.Ints()[0], nil
}

// Loop ([trips], [condition], carried..., captures...) runs Body, from (trip, condition,
// carried..., captures...) to (condition, carried..., scanned...). Its results are the last
// carried values, then each scanned value stacked over the trips. Without a condition
// operand, the body's is ignored.
type Loop struct {
	Body    *ir.Graph `json:"-"`
	Carried int
}

// Name implements ir.Op.
func (Loop) Name() string { return "loop" }

// Subgraphs implements ir.Control.
func (o Loop) Subgraphs() []*ir.Graph { return []*ir.Graph{o.Body} }

// WithSubgraphs implements ir.Control.
func (o Loop) WithSubgraphs(g []*ir.Graph) ir.Op { return Loop{g[0], o.Carried} }

// Infer implements ir.Op.
func (o Loop) Infer(in []*ir.Value) ([]ir.Type, error) {
	given := in[min(2, len(in)):]
	if o.Carried < 0 || o.Carried > len(given) || len(o.Body.Inputs) < 2 || len(o.Body.Outputs) < 1+o.Carried {
		return nil, fmt.Errorf("the body does not carry %d values", o.Carried)
	}
	if err := feeds(given, o.Body.Inputs[2:]); err != nil {
		return nil, err
	}
	types := make([]ir.Type, len(o.Body.Outputs)-1)
	for i, output := range o.Body.Outputs[1:] {
		var err error
		switch t := output.Value.Plain(); {
		case i < o.Carried:
			types[i], err = either(given[i].Type, t)
		case t.Sequence:
			err = errors.New("a scanned value is a sequence")
		case t.Unranked:
			types[i] = t
		default:
			types[i] = t.WithShape(append(ir.Shape{ir.Unknown}, t.Shape...))
		}
		if err != nil {
			return nil, err
		}
	}
	return types, nil
}

// Eval implements ir.Op.
func (Loop) Eval(_, _ []*ir.Tensor) error { return errNeedsEngine }

// Drive implements ir.Control.
func (o Loop) Drive(run func(int, []*ir.Tensor) ([]*ir.Tensor, error), in []*ir.Tensor) ([]*ir.Tensor, error) {
	trips, err := scalarOr(ir.Optional(in, 0), MaxLoopTrips+1)
	if err != nil {
		return nil, err
	}
	given := in[min(2, len(in)):]
	condition, carried, captures := ir.Optional(in, 1), given[:o.Carried], given[o.Carried:]
	scanned := make([][]*ir.Tensor, len(o.Body.Outputs)-1-o.Carried)
	for trip := range trips {
		if holds, err := scalarOr(condition, 1); err != nil {
			return nil, err
		} else if holds == 0 {
			break
		}
		if trip == MaxLoopTrips {
			return nil, fmt.Errorf("the loop has not ended at the limit of %d trips", MaxLoopTrips)
		}
		counters := []*ir.Tensor{ir.Scalar(trip), ir.Scalar(true)}
		for i, counter := range counters {
			counter.Shape = slices.Repeat([]int{1}, len(o.Body.Inputs[i].Shape))
		}
		results, err := run(0, slices.Concat(counters, carried, captures))
		if err != nil {
			return nil, err
		}
		if carried = results[1 : 1+o.Carried]; condition != nil {
			condition = results[0]
		}
		for i, t := range results[1+o.Carried:] {
			scanned[i] = append(scanned[i], t)
		}
	}
	out := slices.Clone(carried)
	for i, items := range scanned {
		stacked, err := stack(items, o.Body.Outputs[1+o.Carried+i].Value.Type)
		if err != nil {
			return nil, err
		}
		out = append(out, stacked)
	}
	return out, nil
}

// stack joins tensors of type t along a new first axis.
func stack(items []*ir.Tensor, t ir.Type) (*ir.Tensor, error) {
	shape, _ := t.Shape.Bounds()
	if len(items) > 0 {
		shape = items[0].Shape
	}
	out := ir.NewTensor(t.DType, append([]int{len(items)}, shape...)...)
	for i, item := range items {
		if !slices.Equal(item.Shape, shape) {
			return nil, fmt.Errorf("a scanned value changes shape from %v to %v", shape, item.Shape)
		}
		copy(out.Data[i*len(item.Data):], item.Data)
	}
	return out, nil
}

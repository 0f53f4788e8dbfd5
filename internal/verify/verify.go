// Package verify measures how far a compiled model's results are from a reference's: at its
// outputs, at every layer, and on labelled examples. It names the first layer that drifts,
// with the likely cause and a remedy.
package verify

import (
	"context"
	"errors"
	"fmt"

	"github.com/seam/seam/internal/score"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/passes/quantize"
)

// Options say what to compare, and how to run it.
type Options struct {
	Tested, Reference *model.Model
	Data              quantize.Data // may be nil if there is a task
	Task              string        // the path of labelled examples, if any
	// Engine computes the tested model's outputs.
	Engine model.Engine
	// Native starts the native engine, which runs the reference, and both models when their
	// layers are compared. observe may be nil.
	Native   func(observe func(*ir.Value, *ir.Tensor)) (model.Engine, error)
	Progress func(task string, done, total int64)
}

// Result is what was measured. An SQNR of 200 dB means that there is no difference.
type Result struct {
	Engine  string   `json:"engine"`
	Target  string   `json:"target"`
	Samples int      `json:"samples"`
	Outputs []Output `json:"outputs"`
	*Text
	Layers       []Layer          `json:"layers"`
	FirstDrift   *Layer           `json:"first_drift,omitempty"`
	Task         *TaskResult      `json:"task,omitempty"`
	Quantization *quantize.Report `json:"quantization,omitempty"`
}

// Output compares one of the model's outputs, pooled over the samples, without padding.
type Output struct {
	Name   string  `json:"name"`
	Cosine float64 `json:"cosine"`
	SQNR   float64 `json:"sqnr_db"`
}

// Text compares a language model's predictions.
type Text struct {
	Tokens              int     `json:"tokens"`
	Perplexity          float64 `json:"perplexity"`
	ReferencePerplexity float64 `json:"reference_perplexity"`
	KL                  float64 `json:"kl"`
	Top1                float64 `json:"top1"`
}

// Run compares the two models. It names the values of their graphs that have no name.
func Run(ctx context.Context, o Options) (_ *Result, err error) {
	if err := checkAlike(o.Tested, o.Reference); err != nil {
		return nil, err
	}
	r := &Result{Engine: o.Engine.Name(), Target: o.Tested.Target.ID, Outputs: []Output{}, Layers: []Layer{}}
	if r.Quantization, _, err = quantize.ReportOf(o.Tested); err != nil {
		return nil, err
	}
	native, err := o.Native(nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, native.Close()) }()
	pair := pair{newSide(o.Tested, o.Engine), newSide(o.Reference, native)}
	if o.Task != "" {
		if r.Task, err = pair.runTask(ctx, o); err != nil {
			return nil, err
		}
	}
	if o.Data == nil {
		return r, nil
	}
	if err := pair.compareOutputs(ctx, o, r); err != nil {
		return nil, err
	}
	if r.Layers, err = compareLayers(ctx, o); err != nil {
		return nil, err
	}
	r.FirstDrift = firstDrift(r.Layers)
	return r, nil
}

func checkAlike(tested, reference *model.Model) error {
	const remedy = "give --against the model that the artifact was compiled from, or another build of it"
	got, want := tested.Entries[0].Graph, reference.Entries[0].Graph
	switch {
	case (tested.Language == nil) != (reference.Language == nil):
		return errors.New("only one of the two is a language model: " + remedy)
	case len(got.Inputs) != len(want.Inputs) || len(got.Outputs) != len(want.Outputs):
		return fmt.Errorf("the artifact has %d inputs and %d outputs, but the reference has %d and %d: %s",
			len(got.Inputs), len(got.Outputs), len(want.Inputs), len(want.Outputs), remedy)
	}
	for i, o := range got.Outputs {
		a, b := o.Value, want.Outputs[i].Value
		if a.Dim(-1).Conflicts(b.Dim(-1)) && (tested.Language != nil || len(tested.Entries)+len(reference.Entries) == 2) {
			return fmt.Errorf("output %q is %v, but the reference's is %v: %s", o.Name, a.Type, b.Type, remedy)
		}
	}
	return nil
}

// pair is the two models, ready to run.
type pair struct{ tested, reference *side }

func (p pair) compareOutputs(ctx context.Context, o Options, r *Result) error {
	outputs := o.Tested.Entries[0].Graph.Outputs
	signals := make([]score.Signal, len(outputs))
	var text score.Text
	r.Samples = o.Data.Len()
	for i := range r.Samples {
		o.Progress("Comparing outputs", int64(i), int64(r.Samples))
		s, err := o.Data.Sample(ctx, i)
		if err != nil {
			return err
		}
		if o.Tested.Language != nil {
			err = p.compareLogits(ctx, s.Tokens, &text, &signals[0])
		} else {
			err = p.compareTensors(ctx, s, signals)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	for i, output := range outputs {
		r.Outputs = append(r.Outputs, Output{output.Name, signals[i].Cosine(), signals[i].SQNR()})
	}
	if o.Tested.Language != nil {
		r.Text = &Text{Tokens: text.Positions, KL: text.KL(), Top1: text.Top1()}
		r.Perplexity, r.ReferencePerplexity = text.Perplexities()
	}
	return nil
}

func (p pair) compareTensors(ctx context.Context, s quantize.Sample, signals []score.Signal) error {
	want, err := p.reference.run(ctx, s.Inputs)
	if err != nil {
		return fmt.Errorf("the reference: %w", err)
	}
	got, err := p.tested.run(ctx, s.Inputs)
	for i := range got {
		a, b := numbers(want[i]), numbers(got[i])
		if len(a) != len(b) {
			// An output whose size depends on the data may come out longer or shorter.
			size := max(len(a), len(b))
			signals[i].Add(append(a, make([]float32, size-len(a))...), append(b, make([]float32, size-len(b))...))
			continue
		}
		s.Padding.Spans(want[i].Shape, func(from, to int) { signals[i].Add(a[from:to], b[from:to]) })
	}
	return err
}

// compareLogits lets the models take turns, so that few rows of logits are held at once.
func (p pair) compareLogits(ctx context.Context, tokens []int32, text *score.Text, signal *score.Signal) error {
	const turn = 128
	reference, err := p.reference.session()
	if err != nil {
		return err
	}
	tested, err := p.tested.session()
	want := make([][]float32, turn)
	for from := 0; from < len(tokens) && err == nil; from += turn {
		piece := tokens[from:min(from+turn, len(tokens))]
		err = reference.Score(ctx, piece, func(position int, logits []float32) {
			want[position-from] = append(want[position-from][:0], logits...)
		})
		if err != nil {
			return fmt.Errorf("the reference: %w", err)
		}
		err = tested.Score(ctx, piece, func(position int, logits []float32) {
			next := -1
			if position+1 < len(tokens) {
				next = int(tokens[position+1])
			}
			text.Add(want[position-from], logits, next)
			signal.Add(want[position-from], logits)
		})
	}
	return err
}

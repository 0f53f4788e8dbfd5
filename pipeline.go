package seam

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/seam/seam/backends"
	"github.com/seam/seam/backends/cpu"
	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/internal/formats/dataset"
	"github.com/seam/seam/internal/formats/modelfiles"
	"github.com/seam/seam/internal/tools/check"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/hidden"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
	"github.com/seam/seam/partition"
	"github.com/seam/seam/passes"
	"github.com/seam/seam/passes/adapt"
	"github.com/seam/seam/passes/numerics"
	"github.com/seam/seam/passes/probe"
	"github.com/seam/seam/passes/quantize"
	"github.com/seam/seam/passes/specialize"
	"github.com/seam/seam/runtime/engine"
)

// when says who runs a pass.
type when int

const (
	planning when = 1 << iota
	building
	probing // in Build, each time that probing has to keep more nodes on the CPU
)

type pass struct {
	name string
	when when
	run  passes.Func
}

// passes is the pipeline, in order.
func (c *compilation) passes() []pass {
	return []pass{
		{"import", planning | building, c.admit},
		{"absorb", planning | building, passes.EachGraph(passes.Absorb)}, // before folding expands quantized weights
		{"simplify", planning | building, passes.EachGraph(passes.Simplify)},
		{"fuse", planning | building, passes.EachGraph(passes.Fuse)}, // its patterns look for folded constants
		{"merge", planning | building, c.merge},                      // a gate's activation must be one node by now
		{"quantize", planning | building, c.quantize},
		{"stabilize", planning | building, c.stabilize},
		{"adapt", planning | building, func(m *model.Model) error { return c.adapters.MakeRoom(m) }},
		{"narrow", planning | probing, c.narrow},
		{"specialize", planning | probing, c.specialize},
		{"legalize", planning | probing, c.onDevices(device.Unplaced)},
		{"place", planning | probing, c.place},
		{"decompose", planning | probing, c.onDevices(device.Placed)},
		{"ladder", planning | probing, func(m *model.Model) error { return specialize.Ladder(m, c.Language.Ladder) }},
		{"probe", building, c.probe},
		{"rescale", building, c.onDevices(device.Scaled)},
		{"share", building, func(m *model.Model) error { return probe.ShareWeights(m.Entries) }},
		{"tune", planning | building, func(m *model.Model) error { return c.devices.Tune(c.ctx, m, c.Tune, c.Progress) }},
		{"prepare", building, c.prepare},
		{"lower", building, c.onDevices(device.Final)},
		{"pack", building, cpu.Pack},
		{"omit", building, c.omit},
		{"finish", building, c.finish},
	}
}

// compilation is what the passes of one Plan or Build share.
type compilation struct {
	Options
	ctx       context.Context
	goal      when
	devices   device.Compilers
	quantizer quantize.Options

	adapters    *adapt.Tracker
	calibration quantize.Calibration
	kept        numerics.Kept
	narrowed    []numerics.Narrowed
}

func compile(ctx context.Context, imported *model.Model, o Options, goal when) (_ *model.Model, err error) {
	o.fillDefaults()
	c := &compilation{Options: o, ctx: ctx, goal: goal, kept: numerics.Kept{}}
	if c.devices, err = backends.For(o.Target); err != nil {
		return nil, err
	}
	q := o.Quantization
	c.quantizer = quantize.Options{MinSQNR: q.MinSQNR, MaxKL: q.MaxKL, AcceptLoss: q.AcceptLoss, Samples: q.Samples, Progress: o.Progress}
	if err := cmp.Or(c.quantizer.Parse(q.Precision, q.NodePrecisions, q.Without), c.checkDump()); err != nil {
		return nil, err
	}
	c.quantizer.Suit(c.devices)
	if err := imported.Lifetime.Hold(); err != nil {
		return nil, err
	}
	defer imported.Lifetime.Release()
	m := imported.Clone()
	m.Target = o.Target
	if err := c.run(m, goal); err != nil {
		return nil, err
	}
	for _, e := range m.Entries {
		e.Planned = goal == planning
	}
	m.ShareLifetime()
	return m, nil
}

func (c *compilation) run(m *model.Model, now when) (err error) {
	for _, p := range c.passes() {
		var dump io.Writer
		if p.name == c.DumpAfter {
			dump = c.Dump
		}
		if err = cmp.Or(err, c.ctx.Err()); err == nil && p.when&now != 0 {
			err = passes.Run(m, p.name, p.run, dump)
		}
	}
	return err
}

func (c *compilation) checkDump() error {
	var names []string
	for _, p := range c.passes() {
		if c.goal == building || p.when&planning != 0 {
			names = append(names, p.name)
		} else if p.name == c.DumpAfter {
			return option.Errorf("‹dump-after› %s needs a full compile, and this stops after %s", p.name, names[len(names)-1])
		}
	}
	if c.DumpAfter == "" || slices.Contains(names, c.DumpAfter) {
		return nil
	}
	return option.Errorf("‹dump-after› %q names no pass: choose among %s", c.DumpAfter, strings.Join(names, ", "))
}

func (c *compilation) onDevices(phase device.Phase) passes.Func {
	return func(m *model.Model) error { return c.devices.Run(phase, m) }
}

func (c *compilation) admit(m *model.Model) (err error) {
	narrow := c.quantizer.Precision == quantize.W8A8 || c.quantizer.Precision == quantize.Shadow
	room := adapt.Options{Rank: c.Language.AdapterRank, Static: c.quantizer.Static(), Narrow: narrow, Measure: c.goal == building}
	if c.adapters, err = adapt.Track(m, room); err != nil {
		return err
	}
	if err := specialize.CheckLadder(m, c.Language.Ladder); err != nil || c.goal == planning {
		return err
	}
	if c.DeviceOnly && c.Prepare == nil {
		return option.Errorf("‹device-only› applies only with ‹prepare›")
	}
	return cmp.Or(passes.RequireExecutable(m), c.Quantization.Inputs.Apply(m))
}

func (c *compilation) merge(m *model.Model) error {
	if c.adapters.Fused(m); c.apart || c.quantizer.Static() { // each layer needs a range, and a name, of its own
		return nil
	}
	return passes.EachGraph(passes.Merger(c.adapters.Stacked).Merge)(m)
}

func (c *compilation) quantize(m *model.Model) (err error) {
	var product cpu.Multiplier
	o := c.quantizer
	if o.Changes = c.adapters.Changes; c.goal == building {
		o.Open, o.Multiply = engine.Open, product.Multiply
		if o.Data, err = dataset.Calibration(c.ctx, c.Quantization.Calibration, m, &o); err != nil {
			return err
		}
	}
	c.calibration, err = quantize.Run(c.ctx, m, o)
	return cmp.Or(err, product.Close())
}

func (c *compilation) stabilize(m *model.Model) error {
	if c.goal == building {
		probe.HoldWeights(m, c.calibration.Floats)
	}
	return numerics.StabilizeModel(m, c.goal == building)
}

func (c *compilation) narrow(m *model.Model) (err error) {
	c.narrowed, err = numerics.NarrowModel(m, c.kept)
	return err
}

func (c *compilation) specialize(m *model.Model) error {
	err := specialize.FixRows(m, c.Language.Chunk, c.quantizer.Precision == quantize.Shadow, c.devices)
	if err == nil && c.DeviceOnly {
		err = specialize.FixFirstRows(m, c.devices)
	}
	if err == nil {
		c.adapters.Lower(m)
	}
	return err
}

func (c *compilation) place(m *model.Model) error {
	o := partition.Options{Max: c.Placement.Max || c.Placement.NoFallback || c.DeviceOnly && m.Language != nil, OnCPU: c.Placement.OnCPU, Unsafe: c.kept}
	o.Typical = func(e *model.Entry) *model.Entry { return specialize.Typical(m, e, c.Language.Ladder) }
	if c.quantizer.Precision == quantize.Shadow {
		o.IsShadow = quantize.IsShadow
	}
	if err := partition.Place(m, c.devices, o); err != nil {
		return err
	}
	specialize.PreferPaged(m, c.devices, o.Max, c.Language.Ladder)
	return nil
}

func (c *compilation) probe(m *model.Model) error {
	o := probe.Options{Engine: engine.Open, Calibration: c.calibration, Progress: c.Progress}
	o.Place = func(m *model.Model, kept numerics.Kept) ([]numerics.Narrowed, error) {
		c.kept = kept
		err := c.run(m, probing)
		return c.narrowed, err
	}
	if c.Quantization.Calibration == "" {
		o.BuiltInText = func(tokens int) (quantize.Data, error) {
			return dataset.BuiltIn(m, dataset.Options{Limit: 1, Window: tokens})
		}
	}
	return probe.Run(c.ctx, m, o)
}

// prepare leaves placement final, so it is also where NoFallback is held to.
func (c *compilation) prepare(m *model.Model) error {
	if c.Prepare != nil {
		if err := c.Prepare(c.ctx, m); err != nil {
			return err
		}
	}
	return check.NoFallback(m, c.Placement.NoFallback)
}

func (c *compilation) omit(m *model.Model) error {
	if !c.DeviceOnly {
		return nil
	}
	return qnn.OmitWeights(m)
}

func (c *compilation) finish(m *model.Model) error {
	hidden.Declare(m)
	return cmp.Or(c.adapters.Finish(m), m.CheckFunctions(), modelfiles.Stamp(m, c.settings(), "seam "+Version(), c.Progress))
}

package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/device"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/runtime/engine"
)

// Split divides the time of a generated token between the HTP's regions and all else.
type Split struct {
	HostMS    float64 `json:"token_host_median_ms"`
	HostP99MS float64 `json:"token_host_p99_ms"`
	HTPMS     float64 `json:"token_htp_median_ms"`
	// StandIn says that this machine's CPU computed the regions, so that HTPMS tells nothing of an HTP.
	StandIn bool `json:"token_htp_stand_in"`
}

// decodesOffloaded reports whether some generated tokens leave the CPU.
func decodesOffloaded(m *model.Model) bool {
	return m.Task() == model.Logits && slices.ContainsFunc(m.Entries, func(e *model.Entry) bool { return e.Decode && e.Plan.Offloads() })
}

// split times the host and the regions apart, in runs of their own.
func (r *Report) split(ctx context.Context, open Opener, o Options) error {
	var offloaded time.Duration
	probe := func(n *ir.Node, _, _ []*ir.Tensor, took time.Duration) {
		if ir.Is[engine.Region](n) {
			offloaded += took
		}
	}
	withExecutor := func(probe Probe) (*Subject, error) {
		s, err := open(probe)
		if err == nil && s.Offloader == nil {
			err = s.useStandIn(probe, r.Provenance.Threads)
		}
		return s, err
	}
	return with(withExecutor, probe, o, func(s *Subject, w workload, _ time.Time) error {
		g := w.(*generation)
		g.offloaded = &offloaded
		err := g.prepare(ctx)
		for i := 0; i < min(r.Runs, 3) && err == nil; i++ {
			err = g.run(ctx, func(string) {})
		}
		if err == nil {
			r.Split = &Split{percentile(g.hosts, 50), percentile(g.hosts, 99), percentile(g.regions, 50), s.Offloader == nil}
		}
		return err
	})
}

// useStandIn replaces the native engine by one whose host does just what it does beside an HTP. It closes
// the model if it fails.
func (s *Subject) useStandIn(probe Probe, threads int) error {
	regions, err := engine.New(engine.Options{Threads: threads})
	if err = errors.Join(err, s.Engine.Close()); err == nil {
		s.Engine, err = engine.New(engine.Options{Threads: threads, Profile: probe, Offloader: standIn{regions}})
	}
	if err != nil {
		return errors.Join(err, s.Model.Close())
	}
	return nil
}

// standIn is an executor that runs regions on a native engine of its own.
type standIn struct{ *engine.Engine }

func (s standIn) Prepare(e *model.Entry, _ int, g *ir.Graph) (device.RunFunc, error) {
	runner, err := s.Load(&model.Entry{Name: e.Name, Graph: g, Lifetime: e.Lifetime})
	call := &model.Call{Borrow: true}
	return func(ctx context.Context, out, in []*ir.Tensor) error {
		call.Inputs = in
		if err := call.Do(ctx, runner); err != nil {
			return err
		}
		for i, t := range call.Outputs {
			copy(out[i].Data, t.Data)
		}
		return nil
	}, err
}

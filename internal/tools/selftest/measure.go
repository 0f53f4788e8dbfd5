package selftest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/ir/target"
)

// mostFactor is how far the built-in estimate may be from the median kernel's time, either way.
const mostFactor = 2

// measure times the kernels. Only a Snapdragon's times are set beside estimates, or give rates.
func (s *selftest) measure() {
	var timed []priced
	var failures []string
	var factors []float64
	r, micros := s.report, map[target.Term]float64{}
	for i := range kernels {
		k := &kernels[i]
		if !k.onCPU() && (s.outOfOrder != "" || k.precision == "" && k.term != target.Call && !s.SoC.FP16) {
			continue
		}
		s.Progress("Timing kernels", int64(i), int64(len(kernels)))
		p, err := k.plan(s.ctx, s.SoC, r.Snapdragon)
		if s.err = cmp.Or(s.err, err); s.err != nil {
			return
		} else if !k.onCPU() && !p.offloaded() {
			continue
		}
		a := s.ask(request{Action: timeRuns, Case: k.testCase(r.Snapdragon), Target: k.target(s.SoC)})
		if problem := cmp.Or(a.Error, a.Failure); problem != "" {
			failures = append(failures, k.label+": "+problem)
		}
		if a.Micros == 0 {
			continue
		}
		t := Timing{Term: k.term, Kernel: k.label, Device: plan.HTP, Micros: a.Micros, OnDevice: r.Snapdragon}
		if k.onCPU() {
			t.Device = plan.CPU
		}
		if t.TakenOn = r.where(k.onCPU()); r.Snapdragon && s.err == nil {
			t.EstimatedMicros, _, s.err = p.estimate(s.SoC.Rates)
			timed, micros[k.term] = append(timed, p), a.Micros
			factors = append(factors, math.Max(t.Micros/t.EstimatedMicros, t.EstimatedMicros/t.Micros))
		}
		r.Timings = append(r.Timings, t)
	}
	if failures == nil {
		s.claim("kernels", "The timed kernels run", Held, fmt.Sprint(len(r.Timings), " kernels"))
	} else {
		s.claim("kernels", "The timed kernels run", Failed, fmt.Sprintf("%d of %d failed", len(failures), len(failures)+len(r.Timings)), failures...)
	}
	s.checkEstimates(factors)
	if timed != nil && s.err == nil {
		s.Progress("Fitting the rates", 0, 0)
		r.Rates = new(target.Rates)
		*r.Rates, s.err = fit(s.SoC.Rates, timed, micros)
	}
}

// offloaded reports whether the kernel is one HTP region, as it is unless the SoC lacks an op or has a fault.
func (p priced) offloaded() bool {
	onHTP := slices.DeleteFunc(slices.Clone(p.placed.Entries[0].Plan.Regions), func(r plan.Region) bool { return !r.Offloaded() })
	return len(onHTP) == 1 && 2*(onHTP[0].End-onHTP[0].Start) > len(p.placed.Entries[0].Graph.Nodes)
}

func (s *selftest) checkEstimates(factors []float64) {
	const id, text = "estimates", "The SoC's estimates are within a factor of 2 for most kernels"
	if factors == nil {
		s.claim(id, text, Untried, "no time was taken on a Snapdragon")
		return
	}
	slices.Sort(factors)
	median, verdict := factors[len(factors)/2], Held
	if median > mostFactor {
		verdict = Failed
	}
	s.claim(id, text, verdict, fmt.Sprintf("the median factor is %.2f, and the largest %.2f", median, factors[len(factors)-1]))
}

package schedule

import (
	"cmp"
	"slices"

	"github.com/seam/seam/ir/plan"
)

// Run is when a task ran.
type Run struct {
	Task
	Device     plan.Device
	Start, End float64
}

// Timeline is a simulated schedule, in the order in which its tasks end.
type Timeline []Run

// Simulate follows a new Scheduler on a simulated clock. time gives a task's duration; if it is
// nil, each takes its stage's time.
func Simulate(stages []Stage, chunks, inFlight int, time func(Task) float64) (ended Timeline) {
	if time == nil {
		time = func(t Task) float64 { return stages[t.Stage].Time }
	}
	var running []Run
	devices := append(Offloaded(stages), plan.CPU)
	for s, now := New(stages, chunks, inFlight), 0.0; !s.Finished(); {
		for _, device := range devices {
			if t, ok := s.Start(device); ok {
				running = append(running, Run{t, device, now, now + time(t)})
			}
		}
		slices.SortStableFunc(running, func(a, b Run) int { return cmp.Compare(a.End, b.End) })
		now, ended = running[0].End, append(ended, running[0])
		s.Done(running[0].Task)
		running = slices.Delete(running, 0, 1)
	}
	return ended
}

// Length is when the last task ends.
func (t Timeline) Length() float64 {
	if len(t) == 0 {
		return 0
	}
	return t[len(t)-1].End
}

// Idle is the share of the timeline's length in which a device does nothing.
func (t Timeline) Idle(device plan.Device) float64 {
	idle := 1.0
	for _, r := range t {
		if r.Device == device && r.End > r.Start {
			idle -= (r.End - r.Start) / t.Length()
		}
	}
	return idle
}

package estimate

import (
	"fmt"
	"time"

	"github.com/seam/seam/internal/formats/units"
	"github.com/seam/seam/runtime/power"
)

// Endurance describes work that goes on without a pause, from a cold start.
type Endurance struct {
	// Duration is 0 if no such estimate is wanted.
	Duration time.Duration
	Thermal  power.Thermal
	// BatteryWattHours is the battery's capacity.
	BatteryWattHours float64
}

// DefaultEndurance is a typical phone, with 5000 mAh at 3.85 V.
func DefaultEndurance() Endurance {
	return Endurance{Thermal: power.DefaultThermal(), BatteryWattHours: 19.25}
}

// Check reports a figure that cannot describe a device.
func (e Endurance) Check() error {
	if e.Duration < 0 || !(e.BatteryWattHours > 0) {
		return fmt.Errorf("the duration is %v and the battery %v Wh: both must be above 0", e.Duration, e.BatteryWattHours)
	}
	return e.Thermal.Check()
}

// Sustained is what heat leaves of the burst speed, which the rest of a report gives.
type Sustained struct {
	Seconds float64 `json:"duration_s"`
	// SpeedFraction holds at the end, and MeanSpeedFraction over the whole time.
	SpeedFraction     float64 `json:"speed_fraction"`
	MeanSpeedFraction float64 `json:"mean_speed_fraction"`
	PeakSkinC         float64 `json:"peak_skin_c"`
	// ThrottleSeconds is when the skin reaches its limit, if it does.
	ThrottleSeconds *float64 `json:"throttle_at_s,omitempty"`
	LatencyMillis   float64  `json:"latency_ms,omitempty"`
	DecodePerSecond float64  `json:"decode_tok_s,omitempty"`
	Joules          float64  `json:"energy_j"`
	BatteryFraction float64  `json:"battery_fraction"`
}

func (r *Report) sustain(e Endurance) {
	f := e.Thermal.Forecast(e.Duration)
	r.Sustained = &Sustained{
		Seconds: e.Duration.Seconds(), SpeedFraction: f.FinalSpeed, MeanSpeedFraction: f.MeanSpeed, PeakSkinC: f.PeakSkinC,
		LatencyMillis: r.LatencyMillis / f.FinalSpeed, Joules: f.Joules, BatteryFraction: f.Joules / 3600 / e.BatteryWattHours,
	}
	if f.Throttles {
		r.Sustained.ThrottleSeconds = new(f.ThrottleAt.Seconds())
	}
	if r.Language != nil {
		r.Sustained.DecodePerSecond = r.DecodePerSecond * f.FinalSpeed
	}
	r.Errors["sustained"] = Error{Basis: "no published measurement backs it: it is a first-order thermal model of a typical phone"}
}

func (s *Sustained) write(p page, atLeast string) {
	speed := atLeast + millis(s.LatencyMillis) + " an inference"
	if s.DecodePerSecond > 0 {
		speed = units.Number(s.DecodePerSecond) + " tokens/s"
	}
	p.line("Sustained\t%s after %v, which is %s of the burst speed",
		speed, time.Duration(s.Seconds*float64(time.Second)), units.Percent(s.SpeedFraction))
	throttling := "never throttles"
	if s.ThrottleSeconds != nil {
		throttling = fmt.Sprintf("throttles after %.0f s", *s.ThrottleSeconds)
	}
	p.line("\t%s; the skin peaks at %.1f °C; %s of the battery is used", throttling, s.PeakSkinC, units.Percent(s.BatteryFraction))
}

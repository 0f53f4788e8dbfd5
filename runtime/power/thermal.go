package power

import (
	"errors"
	"math"
	"time"
)

// Thermal is a first-order model of a device's skin: at a steady power it approaches
// AmbientC + KelvinPerWatt × watts, with one time constant. An idle device draws nothing.
type Thermal struct {
	TimeConstant  time.Duration
	LimitC        float64
	AmbientC      float64
	KelvinPerWatt float64
	FullWatts     float64 // at the full clock
	LowWatts      float64 // at the low clock
	LowSpeed      float64 // as a fraction of the full clock's
}

// DefaultThermal describes a typical phone in a room. The ambient temperature and the kelvin per
// watt are assumptions.
func DefaultThermal() Thermal {
	return Thermal{
		TimeConstant: 200 * time.Second, LimitC: 45, AmbientC: 25, KelvinPerWatt: 6,
		FullWatts: 5.2, LowWatts: 2.5, LowSpeed: 0.5,
	}
}

// Check returns an error if the model cannot describe a device.
func (t Thermal) Check() error {
	within := func(x, low, high float64) bool { return x > low && x < high }
	const huge = 1e4
	switch {
	case !within(t.AmbientC, -huge, t.LimitC) || t.LimitC > huge:
		return errors.New("the ambient temperature must be below the skin's limit")
	case t.TimeConstant <= 0 || !within(t.KelvinPerWatt, 0, huge):
		return errors.New("the time constant and the kelvin per watt must be positive")
	case !within(t.FullWatts, 0, huge) || !within(t.LowWatts, 0, t.FullWatts) || !within(t.LowSpeed, 0, 1):
		return errors.New("the low clock must draw less power than the full one, be slower, and not stand still")
	}
	return nil
}

// After returns the temperature of a skin at skinC once the device has drawn watts for d.
func (t Thermal) After(skinC, watts float64, d time.Duration) float64 {
	steady := t.AmbientC + t.KelvinPerWatt*watts
	return steady + (skinC-steady)*math.Exp(-d.Seconds()/t.TimeConstant.Seconds())
}

// sustainedWatts is the power that the device can draw for ever.
func (t Thermal) sustainedWatts() float64 {
	return min(t.FullWatts, (t.LimitC-t.AmbientC)/t.KelvinPerWatt)
}

// sustainedSpeed is the fraction of full speed that the best mix of the two clocks and of rest can
// keep up for ever.
func (t Thermal) sustainedSpeed() float64 {
	watts := t.sustainedWatts()
	withLow := t.LowSpeed * watts / t.LowWatts
	if watts > t.LowWatts {
		withLow = t.LowSpeed + (1-t.LowSpeed)*(watts-t.LowWatts)/(t.FullWatts-t.LowWatts)
	}
	return max(withLow, watts/t.FullWatts)
}

// Forecast is an estimate for steady work that starts on a cold device.
type Forecast struct {
	// ThrottleAt is when the skin reaches its limit, if Throttles says that it does in time.
	Throttles  bool
	ThrottleAt time.Duration
	// FinalSpeed and MeanSpeed are fractions of full speed: at the end, and over the whole time.
	FinalSpeed, MeanSpeed float64
	PeakSkinC             float64
	Joules                float64
}

// Forecast estimates d of work at the full clock until the limit, and at sustainedSpeed from there.
func (t Thermal) Forecast(d time.Duration) Forecast {
	if peak := t.After(t.AmbientC, t.FullWatts, d); peak <= t.LimitC {
		return Forecast{FinalSpeed: 1, MeanSpeed: 1, PeakSkinC: peak, Joules: t.FullWatts * d.Seconds()}
	}
	burst := -t.TimeConstant.Seconds() * math.Log(1-t.sustainedWatts()/t.FullWatts)
	rest := d.Seconds() - burst
	return Forecast{
		Throttles: true, ThrottleAt: time.Duration(burst * float64(time.Second)),
		FinalSpeed: t.sustainedSpeed(), MeanSpeed: (burst + rest*t.sustainedSpeed()) / d.Seconds(),
		PeakSkinC: t.LimitC, Joules: burst*t.FullWatts + rest*t.sustainedWatts(),
	}
}

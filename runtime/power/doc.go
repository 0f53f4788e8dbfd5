// Package power keeps long work within a phone's heat and battery, and loads a model just before
// it is wanted. It has a thermal model, a governor, Linux and Android sensors, and a usage predictor.
//
// # The thermal model
//
// At a steady power P, the skin of the device approaches ambient + resistance × P with a time constant of 200 s. The
// limit is 45 °C. The full clock draws 5.2 W, and the low clock 2.5 W at half the speed. The ambient 25 °C and the
// resistance of 6 K/W are assumptions. With these, a cold device reaches the limit after 205 s at the full clock. It
// can then draw 3.33 W indefinitely, at which the best mix of the two clocks gives 65% of full speed.
//
// # The governor
//
// Its margins apply to the temperature that the model predicts for the end of the next step. Within 0.55 K of the
// limit it takes the low clock, until 1 K below the limit, and within 0.35 K it pauses. If 30 s of pause at the limit
// cool the skin by less than 0.2 K, it goes on at the low clock. An entry that uses both the NPU and the CPU is slowed
// by the NPU's mode, and pauses only at the limit. AwaitSpare returns once the skin is 5 K under the limit, and the
// device is on mains or above half charge.
//
// The battery is read from /sys/class/power_supply, and the skin from a zone in /sys/class/thermal whose name has
// "skin" or "shell". Board thermistors such as xo-therm and quiet-therm run hotter than the case, and are not used.
// One beside a chip, such as sdm-skin-therm, is used only on a device that has a battery and no better zone. With one
// sensor, the governor follows that one.
package power

// Package units writes and reads quantities as people do.
package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Bytes gives a size in binary units, such as "1.5 MiB".
func Bytes[T int | int64](n T) string {
	x, names := float64(n), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for math.Abs(x) >= 1024 && len(names) > 1 {
		x, names = x/1024, names[1:]
	}
	return Number(x) + " " + names[0]
}

// Micros gives a time, such as "140 µs" or "1.25 ms".
func Micros(us float64) string {
	switch size := math.Abs(us); {
	case size >= 1e6:
		return Number(us/1e6) + " s"
	case size >= 1e3:
		return Number(us/1e3) + " ms"
	}
	return Number(us) + " µs"
}

// Number gives three significant digits, or the whole part if that is longer.
func Number(x float64) string {
	if math.Abs(x) >= 100 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

// Percent gives a fraction, and says 0% or 100% only if it is exactly that.
func Percent(fraction float64) string {
	if fraction > 0 && fraction < 1 {
		fraction = min(max(fraction, 0.001), 0.999)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 100*fraction), ".0") + "%"
}

// Count gives a number with a noun whose plural takes an s, such as "2 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

var multiples = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
}

// ParseBytes reads a size such as "512MiB" or "1.5 GB". A bare number is in bytes.
func ParseBytes(text string) (int64, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	digits := strings.TrimRight(lower, "kmgtib")
	x, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	x *= multiples[lower[len(digits):]]
	if err != nil || !(x >= 1 && x < 1<<60) {
		return 0, fmt.Errorf("%q is not a size: write one such as 512MiB or 4GB", text)
	}
	return int64(x), nil
}

// Large gives a count with a decimal prefix, such as "1.82 G".
func Large(x float64) string {
	names := []string{"", " k", " M", " G", " T", " P"}
	for x >= 1000 && len(names) > 1 {
		x, names = x/1000, names[1:]
	}
	return Number(x) + names[0]
}

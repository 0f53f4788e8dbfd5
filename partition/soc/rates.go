package soc

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/seam/seam/ir/target"
)

// ratesFile is written by scripts/judge/estimates.py.
//
//go:embed data/rates.json
var ratesFile []byte

// fitted holds the rates of the SoCs that have published measurements.
var fitted = sync.OnceValue(func() (rates map[string]target.Rates) {
	if err := json.Unmarshal(ratesFile, &rates); err != nil {
		panic(err) // embedded, and read by every test
	}
	return rates
})

// standIn names the measured SoC whose rates serve for others of an architecture.
func standIn(arch target.Arch) string {
	switch {
	case arch <= 68:
		return "qcm6490"
	case arch < 73:
		return "sm8450"
	case arch < 75:
		return "sm8550"
	case arch < 79:
		return "sm8650"
	case arch < 81:
		return "sm8750"
	}
	return "sm8850"
}

// completeRates lays what a target file says over the rates of a measured SoC.
func completeRates(given target.Rates, id string, arch target.Arch) (target.Rates, error) {
	if _, measured := fitted()[id]; !measured {
		id = standIn(arch)
	}
	basis := cmp.Or(strings.ToLower(given.Basis), id)
	rates, ok := fitted()[basis]
	if !ok {
		return rates, fmt.Errorf("rates can be like those of %s, not %q", strings.Join(slices.Sorted(maps.Keys(fitted())), ", "), basis)
	}
	rates.PerNanosecond, rates.Basis = maps.Clone(rates.PerNanosecond), basis
	rates.CallMicros, rates.StepMicros = cmp.Or(given.CallMicros, rates.CallMicros), cmp.Or(given.StepMicros, rates.StepMicros)
	for _, term := range slices.Sorted(maps.Keys(given.PerNanosecond)) {
		if _, known := rates.PerNanosecond[term]; !known {
			return rates, fmt.Errorf("unknown rate %q; the rates are %v", term, slices.Sorted(maps.Keys(rates.PerNanosecond)))
		}
		rates.PerNanosecond[term] = given.PerNanosecond[term]
	}
	if given.CallMicros != 0 || given.StepMicros != 0 || len(given.PerNanosecond) > 0 {
		rates.Basis = ""
	}
	return rates, rates.Check()
}

// Package probes holds small ONNX models, with what Qualcomm's validator and emulator made of them. Tests
// hold the capability table to them, and the selftest puts a sample to a device. It may change in any release.
package probes

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
)

// record is written by scripts/judge/probes.py.
//
//go:embed probes.gz
var record []byte

// Probe is one model.
type Probe struct {
	// Name is a family, such as an op, and a number after a slash. Kind is the type of its data.
	Name, Kind string
	// Outcomes holds, by SoC, one of refused, fails, crash, wrong and right.
	Outcomes map[string]string

	model []byte
}

// All returns every probe. Callers must not change them.
var All = sync.OnceValue(func() (all []Probe) {
	var rest []byte
	unpacked, err := gzip.NewReader(bytes.NewReader(record))
	if err == nil {
		rest, err = io.ReadAll(unpacked)
	}
	for err == nil && len(rest) > 0 {
		var line []byte
		var size int
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		fields := strings.Fields(string(line))
		size, err = strconv.Atoi(fields[2])
		p := Probe{Name: fields[0], Kind: fields[1], Outcomes: map[string]string{}, model: rest[:size]}
		for _, field := range fields[3:] {
			soc, outcome, _ := strings.Cut(field, "=")
			p.Outcomes[soc] = outcome
		}
		all, rest = append(all, p), rest[size:]
	}
	if err != nil {
		panic(err) // embedded, and read by tests
	}
	return all
})

// Save writes the probe's model to path. It removes the last one first, because some file systems
// flush a file that is truncated and rewritten.
func (p Probe) Save(path string) error {
	return errors.Join(os.RemoveAll(path), os.WriteFile(path, p.model, 0o600))
}

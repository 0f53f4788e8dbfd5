package irtest

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Probe is a small ONNX model, with what Qualcomm's validator and emulator made of it.
type Probe struct {
	Name, Kind string
	// Outcomes holds, by SoC, one of refused, fails, crash, wrong and right.
	Outcomes map[string]string

	model []byte
}

// Probes reads the file that scripts/judge/probes.py records.
func Probes(t testing.TB, path string) []Probe {
	packed, err := os.ReadFile(path)
	require.NoError(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	rest, err := io.ReadAll(unpacked)
	require.NoError(t, err)
	var probes []Probe
	for len(rest) > 0 {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		fields := strings.Fields(string(line))
		size, err := strconv.Atoi(fields[2])
		require.NoError(t, err)
		p := Probe{Name: fields[0], Kind: fields[1], Outcomes: map[string]string{}, model: rest[:size]}
		for _, field := range fields[3:] {
			soc, outcome, _ := strings.Cut(field, "=")
			p.Outcomes[soc] = outcome
		}
		probes, rest = append(probes, p), rest[size:]
	}
	return probes
}

// Save writes the probe's model to path. It removes the last one first, because some file systems
// flush a file that is truncated and rewritten.
func (p Probe) Save(t testing.TB, path string) {
	require.NoError(t, os.RemoveAll(path))
	require.NoError(t, os.WriteFile(path, p.model, 0o600))
}

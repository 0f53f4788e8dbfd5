package bench

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// energyMeter sums the counters of the CPU packages in Linux's powercap folder. Elsewhere, and where
// only root may read them, it counts nothing.
type energyMeter struct {
	files       fs.FS
	zones       []energyZone
	microjoules int64
}

type energyZone struct {
	counter     string
	last, limit int64
}

func newEnergyMeter(powercap fs.FS) *energyMeter {
	m := &energyMeter{files: powercap}
	names, _ := fs.Glob(powercap, "intel-rapl:*/name") // AMD's counters have this name too
	for _, file := range names {
		name, _ := fs.ReadFile(powercap, file)
		zone := energyZone{counter: path.Join(path.Dir(file), "energy_uj")}
		var readable bool
		zone.limit, _ = m.number(path.Join(path.Dir(file), "max_energy_range_uj"))
		if zone.last, readable = m.number(zone.counter); readable && strings.HasPrefix(string(name), "package") {
			m.zones = append(m.zones, zone)
		}
	}
	return m
}

// read returns the millijoules used so far. It must be called before a counter can wrap twice.
func (m *energyMeter) read() float64 {
	for i := range m.zones {
		zone := &m.zones[i]
		now, ok := m.number(zone.counter)
		if !ok {
			continue
		}
		if now < zone.last {
			m.microjoules += zone.limit
		}
		m.microjoules, zone.last = m.microjoules+now-zone.last, now
	}
	return float64(m.microjoules) / 1000
}

func (m *energyMeter) number(file string) (int64, bool) {
	text, _ := fs.ReadFile(m.files, file)
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return n, err == nil
}

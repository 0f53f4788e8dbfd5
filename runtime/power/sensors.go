package power

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Reading is what a device's sensors say.
type Reading struct {
	HasBattery bool
	Battery    float64 // the charge, from 0 to 1
	Plugged    bool
	HasSkin    bool
	SkinC      float64
	HasStatus  bool
	Status     Status
}

func (r Reading) empty() bool { return !r.HasBattery && !r.HasSkin && !r.HasStatus }

// Status is the system's own verdict on its heat. The values are those of Android's
// PowerManager.getCurrentThermalStatus, since an app there cannot read a thermometer.
type Status int

// The statuses, and what the governor makes of each.
const (
	StatusNone     Status = iota
	StatusLight           // background work waits
	StatusModerate        // a sustainable speed
	StatusSevere          // the low clock
	StatusCritical        // work rests, as it does at the two that follow
	StatusEmergency
	StatusShutdown
)

// Sensors read a device. An app that has the platform's own API can supply them.
type Sensors interface{ Read() Reading }

// Thermal zones are told by their names. Those on the die and on the board, such as xo-therm and
// quiet-therm, run hotter than the case, and say nothing about the skin's limit.
var (
	onCase = regexp.MustCompile(`skin|shell`)
	// besideChip matches the likes of sdm-skin-therm. A phone's is near its case; a development
	// board has one too, but no case that anybody holds.
	besideChip = regexp.MustCompile(`msm|sdm|soc|cpu|gpu|pmic|modem|chg|charg`)
)

type sysfs struct {
	root          fs.FS
	battery, skin string // folders, or empty
}

// systemSensors returns the battery and the skin thermometer of Linux or Android, as far as the
// machine has them and the process may read them.
func systemSensors() Sensors { return newSysfs(os.DirFS("/sys/class")) }

func newSysfs(root fs.FS) *sysfs {
	s := &sysfs{root: root}
	s.battery = s.find("power_supply/*", func(folder string) bool {
		// A mouse's battery has the scope "Device".
		_, readable := s.number(folder, "capacity")
		return s.text(folder, "type") == "battery" && s.text(folder, "scope") != "device" && readable
	})
	if s.skin = s.findSkin(false); s.skin == "" && s.battery != "" {
		s.skin = s.findSkin(true)
	}
	return s
}

func (s *sysfs) findSkin(nearChip bool) string {
	return s.find("thermal/thermal_zone*", func(folder string) bool {
		name := s.text(folder, "type")
		if !onCase.MatchString(name) || besideChip.MatchString(name) != nearChip {
			return false
		}
		_, readable := s.celsius(folder)
		return readable
	})
}

func (s *sysfs) find(pattern string, matches func(folder string) bool) string {
	folders, _ := fs.Glob(s.root, pattern) // the pattern is well formed
	if i := slices.IndexFunc(folders, matches); i >= 0 {
		return folders[i]
	}
	return ""
}

// text returns a file's content in lower case, or nothing if it cannot be read.
func (s *sysfs) text(folder, name string) string {
	data, _ := fs.ReadFile(s.root, path.Join(folder, name))
	return strings.ToLower(strings.TrimSpace(string(data)))
}

func (s *sysfs) number(folder, name string) (float64, bool) {
	n, err := strconv.Atoi(s.text(folder, name))
	return float64(n), err == nil
}

// celsius reads a zone, in the kernel's thousandths of a degree or in the whole degrees of older
// drivers. A zone that is switched off reads as 0, or as absurdly cold or hot.
func (s *sysfs) celsius(zone string) (float64, bool) {
	t, ok := s.number(zone, "temp")
	if t >= 200 || t <= -200 {
		t /= 1000
	}
	return t, ok && t != 0 && t > -40 && t < 120
}

func (s *sysfs) Read() (r Reading) {
	if s.battery != "" {
		percent, ok := s.number(s.battery, "capacity")
		status := s.text(s.battery, "status")
		r.HasBattery, r.Battery = ok, percent/100
		r.Plugged = status == "charging" || status == "full" || status == "not charging"
	}
	if s.skin != "" {
		r.SkinC, r.HasSkin = s.celsius(s.skin)
	}
	return r
}

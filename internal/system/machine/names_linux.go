package machine

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
)

var cpuName = regexp.MustCompile(`(?m)^(?:model name|Hardware)\s*: (.*)$`)

func names() (cpu, chip string) {
	info, _ := os.ReadFile("/proc/cpuinfo")
	if match := cpuName.FindSubmatch(info); match != nil {
		cpu = string(match[1])
	}
	name, _ := os.ReadFile("/sys/devices/soc0/machine")
	if runtime.GOOS == "android" {
		// The property came with Android 12.
		if property, _ := exec.Command("/system/bin/getprop", "ro.soc.model").Output(); len(bytes.TrimSpace(property)) > 0 {
			name = property
		}
	}
	return cpu, strings.TrimSpace(string(name))
}

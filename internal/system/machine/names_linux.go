package machine

import (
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
		name, _ = exec.Command("getprop", "ro.soc.model").Output()
	}
	return cpu, strings.TrimSpace(string(name))
}

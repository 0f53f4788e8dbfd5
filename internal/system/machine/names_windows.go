package machine

import (
	"strings"

	"golang.org/x/sys/windows/registry"
)

func names() (cpu, chip string) {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, `HARDWARE\DESCRIPTION\System\CentralProcessor\0`, registry.QUERY_VALUE)
	if err != nil {
		return "", ""
	}
	defer func() { _ = key.Close() }()
	if cpu, _, _ = key.GetStringValue("ProcessorNameString"); strings.Contains(cpu, "Snapdragon") {
		chip = cpu
	}
	return cpu, chip
}

package machine

import "golang.org/x/sys/unix"

func names() (cpu, chip string) {
	cpu, _ = unix.Sysctl("machdep.cpu.brand_string")
	return cpu, ""
}

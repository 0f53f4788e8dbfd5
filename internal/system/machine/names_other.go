//go:build !linux && !windows && !darwin

package machine

func names() (cpu, chip string) { return "", "" }

package remote

import (
	"context"
	"os/exec"
	"strings"
	"unicode"

	"github.com/seam/seam/ir/option"
)

// Address is a device, and the program that reaches it.
type Address struct {
	program string
	name    string // empty for adb's only device
}

// ParseAddress reads adb, adb:SERIAL or ssh:HOST.
func ParseAddress(text string) (Address, error) {
	program, name, named := strings.Cut(text, ":")
	odd := func(r rune) bool {
		return !unicode.IsPrint(r) || program == "ssh" && strings.ContainsRune(" '\"`$\\;&|<>(){}", r)
	}
	switch {
	case program != "adb" && program != "ssh", name == "" && (named || program == "ssh"):
		return Address{}, option.Errorf("‹remote› %q names no device: write adb, adb:SERIAL or ssh:HOST", text)
	// An ssh configuration can put the host into a ProxyCommand, which a shell reads.
	case strings.HasPrefix(name, "-") || strings.Contains(name, "@-") || strings.ContainsFunc(name, odd):
		return Address{}, option.Errorf("‹remote›: %q is no name of a device; ssh's options belong in its configuration file", name)
	}
	return Address{program, name}, nil
}

func (a Address) String() string { return strings.TrimSuffix(a.program+":"+a.name, ":") }

// shell returns the command that runs the script. It must outlive an interrupt, to see the device tidy up.
func (a Address) shell(script string) *exec.Cmd {
	if a.program == "adb" {
		return a.adb(context.Background(), "shell", script)
	}
	return exec.Command("ssh", "-T", "--", a.name, script)
}

func (a Address) adb(ctx context.Context, args ...string) *exec.Cmd {
	if a.name != "" {
		args = append([]string{"-s", a.name}, args...)
	}
	return exec.CommandContext(ctx, "adb", args...)
}

// advice says how to find out why the device cannot be reached.
func (a Address) advice() string {
	if a.program == "adb" {
		return "see that `adb devices` lists it"
	}
	return "see that `ssh " + a.name + " uname` works"
}

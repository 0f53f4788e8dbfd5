package remote

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/seam/seam/ir/option"
)

// platformOf spells what uname says as the names of Seam's builds do.
func platformOf(system, machine string) string {
	return strings.ToLower(system) + "-" + cmp.Or(map[string]string{"aarch64": "arm64", "x86_64": "amd64"}[machine], machine)
}

// findProgram returns the build for a platform: this program if that will do, or else the one beside it.
func findProgram(platform string) (string, error) {
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil || platform == runtime.GOOS+"-"+runtime.GOARCH {
		return self, err
	}
	beside := filepath.Join(filepath.Dir(self), "seam-"+platform)
	if _, err := os.Stat(beside); err != nil {
		return "", option.Errorf("it needs Seam's build for %s, and there is no %s: make it with `sdk/build command --platform %s`, "+
			"and put it there or name it with ‹remote-seam›", platform, beside, platform)
	}
	return beside, nil
}

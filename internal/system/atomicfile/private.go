package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"
)

// PrivateFolder returns a lasting folder under parent that only this user can write in, and makes both
// if need be. Its name begins with name, and differs between users.
func PrivateFolder(parent, name string) (string, error) {
	if user := os.Getuid(); user >= 0 {
		name = fmt.Sprint(name, "-", user)
	}
	dir := filepath.Join(parent, name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("%w: name a cache folder that can be written", err)
	}
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() || !isPrivate(info) {
		return "", fmt.Errorf("%s is not a folder of this user's alone: remove it, or name another cache folder", dir)
	}
	return dir, nil
}

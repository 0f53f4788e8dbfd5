package remote

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/seam/seam/ir/option"
)

// Files are what a job copies, in both directions. The device gets them under a mirror of this machine's
// folders, so that a relative path stays as it is, and files that belong together stay together.
type Files struct {
	scratch, cwd string
	// sources gives the local file for each path in the device's scratch folder.
	sources     map[string]string
	folders     []string
	libraryDirs []string
	returns     []wanted
	returnDirs  []string
}

// rootMark stands in an argument for the mirror's root, which is not known before the device answers.
// No argument of a real command line can hold it.
const rootMark = "\x00"

// NewFiles returns an empty set. It keeps copies of pipes, and what comes back, in the folder scratch.
func NewFiles(scratch string) (*Files, error) {
	cwd, err := os.Getwd()
	return &Files{scratch: scratch, cwd: cwd, sources: map[string]string{}}, err
}

func (f *Files) absolute(local string) string {
	if filepath.IsAbs(local) {
		return filepath.Clean(local)
	}
	return filepath.Join(f.cwd, local)
}

func (f *Files) mirror(local string) string {
	return path.Join(filesFolder, filepath.ToSlash(f.absolute(local)))
}

// Name returns what the device's command calls a local path.
func (f *Files) Name(local string) string {
	if relative, err := filepath.Rel(f.cwd, f.absolute(local)); err == nil && !filepath.IsAbs(local) {
		if relative == "-" {
			return "./-"
		}
		return filepath.ToSlash(relative)
	}
	return rootMark + strings.TrimPrefix(f.mirror(local), filesFolder)
}

// Add adds a file, what a pipe gives, or a folder with all that is in it and is not hidden.
func (f *Files) Add(local string) error {
	info, err := os.Stat(local)
	if err != nil || info.IsDir() || info.Mode().IsRegular() {
		return f.addTree(local, nil)
	}
	pipe, err := os.Open(local)
	if err != nil {
		return err
	}
	defer func() { _ = pipe.Close() }()
	return f.AddContents(local, pipe)
}

func (f *Files) addTree(local string, above []fs.FileInfo) error {
	info, err := os.Stat(local)
	switch {
	case err != nil && above == nil:
		return err
	case err != nil: // a broken link among samples
	case info.Mode().IsRegular():
		f.sources[f.mirror(local)] = local
	case info.IsDir() && !slices.ContainsFunc(above, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		f.folders = append(f.folders, f.mirror(local))
		entries, err := os.ReadDir(local)
		for i := 0; err == nil && i < len(entries); i++ {
			if name := entries[i].Name(); !strings.HasPrefix(name, ".") {
				err = f.addTree(local+string(filepath.Separator)+name, append(above, info))
			}
		}
		return err
	}
	return nil
}

// AddContents gives the device a file at the mirror of local, which need not exist here.
func (f *Files) AddContents(local string, contents io.Reader) error {
	copied, err := os.CreateTemp(f.scratch, "input")
	if err != nil {
		return err
	}
	defer func() { _ = copied.Close() }()
	f.sources[f.mirror(local)] = copied.Name()
	if _, err := io.Copy(copied, contents); err != nil {
		return fmt.Errorf("cannot read %s: %w", local, err)
	}
	return nil
}

// libraryName matches shared libraries, and the file in which the provider's wheel states its versions.
var libraryName = regexp.MustCompile(`^lib.*\.so(\.\d+)*$|^build_and_package_info\.py$`)

// AddLibraries adds the libraries in a local folder, or in the wheels that are installed there. With the
// prefix "device:" it names a folder that the device already has.
func (f *Files) AddLibraries(dir string) error {
	if there, ok := strings.CutPrefix(dir, "device:"); ok {
		if !path.IsAbs(there) {
			return option.Errorf("‹remote-libs› %s: give the folder's whole path on the device", dir)
		}
		f.libraryDirs = append(f.libraryDirs, there)
		return nil
	}
	found := false
	for _, below := range []string{".", "onnxruntime/capi", "onnxruntime_qnn", "onnxruntime_qnn.libs"} {
		entries, _ := os.ReadDir(filepath.Join(dir, below))
		for _, entry := range entries {
			if name := entry.Name(); libraryName.MatchString(name) && (below != "onnxruntime/capi" || strings.HasPrefix(name, "lib")) {
				f.sources[path.Join(libraryFolder, name)], found = filepath.Join(dir, below, name), true
			}
		}
	}
	if !found {
		return option.Errorf("‹remote-libs› %s holds no lib*.so: name the folder with the device's builds of ONNX Runtime and Qualcomm's libraries", dir)
	}
	if !slices.Contains(f.libraryDirs, libraryFolder) {
		f.libraryDirs = append(f.libraryDirs, libraryFolder)
	}
	return nil
}

// Return asks for the files whose names match pattern, from the device's mirror of the folder dir.
func (f *Files) Return(dir string, pattern *regexp.Regexp) {
	f.returns, f.returnDirs = append(f.returns, wanted{f.mirror(dir), pattern.String()}), append(f.returnDirs, dir)
	f.folders = append(f.folders, f.mirror(dir))
}

// destination returns the local path of a file that the device sends, if it was asked for.
func (f *Files) destination(index int, name string) (string, error) {
	if index >= 0 && index < len(f.returns) && filepath.IsLocal(name) && filepath.Base(name) == name {
		if matches, _ := regexp.MatchString(f.returns[index].Pattern, name); matches {
			return filepath.Join(f.returnDirs[index], name), nil
		}
	}
	return "", fmt.Errorf("it sent the file %q, which was not asked for", name)
}

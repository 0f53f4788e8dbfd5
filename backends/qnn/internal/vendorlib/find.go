// Package vendorlib finds and loads Qualcomm's runtime, opens models on it, and explains its
// failures.
package vendorlib

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/seam/seam/backends/qnn/internal/ort"
)

const (
	// Variable lists folders to search in place of the usual ones.
	Variable = "SEAM_QNN_PATH"
	// InstallCommand installs the versions that Seam is tested with.
	InstallCommand = "pip install onnxruntime==1.32.0 onnxruntime-qnn==2.7.0"

	android = runtime.GOOS == "android"
)

// ErrMissing says that the libraries are not to be had.
var ErrMissing = errors.New("cannot use Qualcomm's runtime")

// Libraries is the outcome of a search.
type Libraries struct {
	Searched []string
	// The paths of ONNX Runtime, its QNN provider and the HTP backend; empty if not found.
	Runtime, Provider, Backend string
	// The versions that the provider's package states; empty outside a pip installation, until
	// Load asks the backend for its own.
	ProviderVersion, SDKVersion string

	named bool // the caller named the folders
}

// Find looks in each of dirs, and in the packages that pip would put there. With no dirs it follows
// the search path, which reads the environment and may start Python.
func Find(dirs ...string) *Libraries {
	l := &Libraries{Searched: withPackageFolders(dirs), named: len(dirs) > 0}
	if !l.named {
		l.Searched = searchPath()
	}
	for _, dir := range l.Searched {
		l.Runtime = cmp.Or(l.Runtime, findLibrary("onnxruntime", dir, filepath.Join(dir, "onnxruntime", "capi")))
		pip := filepath.Join(dir, "onnxruntime_qnn")
		byArch := filepath.Join(pip, "libs", runtime.GOARCH) // as the wheel for x64 Windows has it
		l.Provider = cmp.Or(l.Provider, findLibrary("onnxruntime_providers_qnn", dir, pip, byArch))
	}
	if l.Provider != "" {
		dir := filepath.Dir(l.Provider)
		l.Backend = findLibrary("QnnHtp", append([]string{dir}, l.Searched...)...)
		info, _ := os.ReadFile(filepath.Join(dir, "build_and_package_info.py"))
		if l.ProviderVersion = stated(info, "__version__"); filepath.Dir(l.Backend) == dir {
			l.SDKVersion = stated(info, "qnn_version")
		}
	}
	return l
}

func stated(python []byte, variable string) string {
	if match := regexp.MustCompile(variable + `\s*=\s*['"]([\w.]+)`).FindSubmatch(python); match != nil {
		return string(match[1])
	}
	return ""
}

func findLibrary(name string, dirs ...string) string {
	for _, dir := range dirs {
		files, _ := os.ReadDir(dir)
		for _, f := range slices.Backward(files) {
			if file := f.Name(); file == name+".dll" || strings.HasPrefix(file, "lib"+name+".") {
				return filepath.Join(dir, file)
			}
		}
	}
	return ""
}

// searchPath lists the program's own folder, then where each Python keeps its packages: the active
// environment's first, then the one that the program is installed in.
func searchPath() (dirs []string) {
	if list := os.Getenv(Variable); list != "" {
		return withPackageFolders(filepath.SplitList(list))
	}
	prefixes := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	if program, err := os.Executable(); err == nil {
		dirs = append(dirs, filepath.Dir(program))
		prefixes = append(prefixes, filepath.Dir(dirs[0]))
	}
	if android {
		return dirs
	}
	others := filepath.SplitList(os.Getenv("PYTHONPATH"))
	for _, prefix := range prefixes {
		if prefix != "" {
			others = append(others, packageFolders(prefix)...)
		}
	}
	for _, dir := range append(others, askPython()...) {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// withPackageFolders follows each folder that is a Python environment with its site-packages.
func withPackageFolders(named []string) (dirs []string) {
	for _, dir := range named {
		dir, _ = filepath.Abs(dir)
		dirs = append(append(dirs, dir), packageFolders(dir)...)
	}
	return dirs
}

// packageFolders lists the site-packages folders of the Python environment at prefix.
func packageFolders(prefix string) (dirs []string) {
	candidates := []string{filepath.Join(prefix, "Lib", "site-packages")}
	versions, _ := os.ReadDir(filepath.Join(prefix, "lib"))
	for _, version := range versions {
		candidates = append(candidates, filepath.Join(prefix, "lib", version.Name(), "site-packages"))
	}
	for _, dir := range candidates {
		if _, err := os.Stat(dir); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// askPython asks the interpreter on PATH, since version managers hide theirs behind shims.
// Isolated mode keeps it from importing anything from the working folder.
var askPython = sync.OnceValue(func() []string {
	const script = "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep='\\n')"
	for _, python := range []string{"python3", "python", "py"} {
		if out, err := exec.Command(python, "-I", "-c", script).Output(); err == nil {
			return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' || r == '\r' })
		}
	}
	return nil
})

// Check says what is missing, and how to get it.
func (l *Libraries) Check() error {
	var absent string
	switch {
	case !ort.Built && android:
		return fmt.Errorf("%w: an Android program needs cgo to load it; build it with `sdk/build android`, or use the native engine", ErrMissing)
	case !ort.Built:
		return fmt.Errorf("%w: this program was built without its loader; build it without -tags noqnn", ErrMissing)
	case l.Runtime == "":
		absent = "ONNX Runtime"
	case l.Provider == "":
		absent = "ONNX Runtime's QNN provider"
	case l.Backend == "":
		absent = "the HTP backend (QnnHtp), which belongs beside " + l.Provider + ","
	default:
		return nil
	}
	if l.named {
		return fmt.Errorf("%w: %s was not found in %s; %s, or name the folder that holds it", ErrMissing, absent, strings.Join(l.Searched, ", "), install())
	}
	return fmt.Errorf("%w: %s was not found; %s, or name its folder in %s (`seam doctor` shows where Seam looked)",
		ErrMissing, absent, install(), Variable)
}

// install says how to get the libraries on this system.
func install() string {
	if android {
		return "install the libraries of the Maven packages onnxruntime-android, onnxruntime-android-qnn and qnn-runtime " +
			"as files (in an app, with useLegacyPackaging)"
	}
	return "run `" + InstallCommand + "`"
}

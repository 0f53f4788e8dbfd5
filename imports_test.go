package seam_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/seam/seam"

// mayReach lists the other top-level folders that each one may link, directly or through a
// helper under internal. The root package and cmd may link all.
var mayReach = map[string][]string{
	"ir":        {},
	"frontend":  {"ir", "internal"},
	"passes":    {"ir", "internal"},
	"partition": {"ir", "internal"},
	"backends":  {"ir", "internal"},
	"artifacts": {"ir", "internal"},
	"runtime":   {"ir", "internal", "artifacts", "backends"},
	"examples":  {"ir", "internal", "artifacts", "backends", "runtime"},
	"sdk":       {"ir", "internal", "artifacts", "backends", "runtime"},
}

// compilingHalves are the packages of the back ends that may link passes. No other package of the
// folders above links one, so an app that runs artifacts carries no compiler.
var compilingHalves = regexp.MustCompile(`^backends(/htp((/internal)?/(capability|legalize|tiling))?)?$`)

// knownSoCs is a table, which an app reads to tell what device it is on.
const knownSoCs = "partition/soc"

// importGraph maps each package's folder to what its files import on any platform, tests
// aside. Our own packages are named by folder too, the root as ".".
func importGraph(t *testing.T) map[string][]string {
	graph := map[string][]string{}
	require.NoError(t, filepath.WalkDir(".", func(file string, entry fs.DirEntry, err error) error {
		if _, noModule := os.Stat(filepath.Join(file, "go.mod")); err == nil && file != "." && entry.IsDir() &&
			(noModule == nil || entry.Name() == "testdata" || entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") {
			return err
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		folder := filepath.ToSlash(filepath.Dir(file))
		graph[folder] = append([]string{}, graph[folder]...)
		for _, spec := range parsed.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if ours, ok := strings.CutPrefix(imported, module); ok {
				imported = path.Join(".", ours)
			}
			graph[folder] = append(graph[folder], imported)
		}
		return nil
	}))
	return graph
}

func linked(graph map[string][]string, from string) []string {
	all := []string{from}
	for i := 0; i < len(all); i++ {
		for _, next := range graph[all[i]] {
			if !slices.Contains(all, next) {
				all = append(all, next)
			}
		}
	}
	return all
}

func top(folder string) string { return strings.Split(folder, "/")[0] }

func TestImportsPointOneWay(t *testing.T) {
	graph := importGraph(t)
	require.Contains(t, graph["runtime/engine"], "backends/cpu")
	for folder := range graph {
		allowed, restricted := mayReach[top(folder)]
		if !restricted {
			continue
		}
		compiles := compilingHalves.MatchString(folder)
		if compiles {
			allowed = append([]string{"passes"}, allowed...)
		}
		for _, other := range linked(graph, folder) {
			assert.True(t, compiles || !compilingHalves.MatchString(other), "%s links the compiler's %s", folder, other)
			if _, ours := graph[other]; ours && top(other) != top(folder) && other != knownSoCs {
				assert.Contains(t, allowed, top(other), "%s links %s", folder, other)
			}
		}
	}
}

func TestOnlyTheCLibraryUsesCgo(t *testing.T) {
	for folder, imports := range importGraph(t) {
		assert.Equal(t, folder == "sdk/c", slices.Contains(imports, "C"), folder)
	}
}

func TestTheCLibraryLinksNoCompiler(t *testing.T) {
	graph := importGraph(t)
	all := linked(graph, "sdk/c")
	require.Contains(t, all, "runtime/llm")
	for _, folder := range all {
		assert.NotRegexp(t, compilingHalves, folder)
		if folder != knownSoCs {
			assert.NotRegexp(t, `^(\.$|frontend|passes|partition|cmd|internal/tools|net/http)`, folder)
		}
	}
}

func TestOnlyAnAppThatOptsInLinksTheLoader(t *testing.T) {
	const loader = "github.com/ebitengine/purego"
	graph := importGraph(t)
	assert.Contains(t, linked(graph, "backends/qnn/provider"), loader)
	for _, folder := range []string{".", "artifacts", "runtime/engine", "runtime/llm", "runtime/server"} {
		assert.NotContains(t, linked(graph, folder), loader, folder)
	}
}

package main

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/internal/testkit/promise"
)

// jsonFolders hold the types that commands and the server write as JSON.
var jsonFolders = []string{
	"cmd/seam", "internal/tools/bench", "internal/tools/check", "internal/tools/estimate", "internal/tools/inspect", "internal/system/machine",
	"internal/tools/verify", "runtime/server",
}

func TestTheCommandLineOnlyGrows(t *testing.T) {
	var offered []string
	for _, cmd := range rootCommand().Commands() {
		if cmd.Hidden {
			continue
		}
		offered = append(offered, "seam "+cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			offered = append(offered, "seam "+cmd.Name()+" --"+f.Name+" "+f.Value.Type())
		})
	}
	tag := regexp.MustCompile(`json:"(\w+)`)
	for _, folder := range jsonFolders {
		files, err := filepath.Glob(filepath.Join("../..", folder, "*.go"))
		require.NoError(t, err)
		for _, file := range files {
			if isTest, _ := filepath.Match("*_test.go", filepath.Base(file)); isTest {
				continue
			}
			source := testkit.ReadFile(t, file)
			for _, match := range tag.FindAllSubmatch(source, -1) {
				offered = append(offered, "json "+filepath.Base(folder)+" "+string(match[1]))
			}
		}
	}
	promise.Keep(t, "testdata/interface.txt", offered)
}

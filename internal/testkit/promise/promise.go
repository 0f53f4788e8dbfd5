// Package promise holds tests to a record of what releases have offered: Go names, flags, ops.
package promise

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var record = flag.Bool("record", false, "add what is new to the records of what releases offer")

// Lines reads a record.
func Lines(t *testing.T, file string) []string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// Keep fails if a line of the file is not among offered, or if something offered is not in the
// file. With -record it adds what is new; it never removes a line.
func Keep(t *testing.T, file string, offered []string) {
	t.Helper()
	promised := Lines(t, file)
	assert.Empty(t, missing(promised, offered), "%s promises these, and programs may rely on them", file)
	if !*record {
		assert.Empty(t, missing(offered, promised), "these are new: hide them, or promise them for good by running this test with -record")
		return
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, offered))))
	require.NoError(t, os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o666))
}

func missing(lines, from []string) []string {
	from = slices.Sorted(slices.Values(from))
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(from, line)
		return found
	})
}

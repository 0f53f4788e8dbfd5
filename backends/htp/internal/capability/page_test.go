package capability

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/htp/export"
	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir/option"
)

var update = flag.Bool("update", false, "rewrite docs/reference/htp-ops.md")

func checkPage(t *testing.T, page string) {
	page = option.Flags(page)
	const path = "../../../../docs/reference/htp-ops.md"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o600))
	}
	kept := testkit.ReadFile(t, path)
	assert.True(t, page == strings.ReplaceAll(string(kept), "\r\n", "\n"), "run go test ./backends/htp/internal/capability -update")
}

const pageHead = `# What the HTP takes

This page is generated from ` + "`backends/htp/internal/capability/table.yaml` by `go test ./backends/htp/internal/capability -update`" + `.
It describes a node as ONNX Runtime's QNN provider meets it (QAIRT 2.51). Seam rewrites many of the
nodes that are refused here; [Rules](rules.md) lists the rewrites.

"Evidence" counts the recorded answers of Qualcomm's validator and emulator that confirm a line, or
names its other source. Nothing here was measured on a device.

`

const pageOps = `
## Ops

Every dimension must be known. "float" is fp32 or fp16, computed in fp16, and needs an SoC with fp16.
A type that starts with q is a QDQ unit. An op that is not listed is refused.

| Op | Up to rank 5 | Up to rank 4 | Constant inputs | Evidence |
|---|---|---|---|---|
`

func supportPage(t *table, found evidence) string {
	var page strings.Builder
	page.WriteString(pageHead)
	for _, key := range slices.Sorted(maps.Keys(t.Sources)) {
		fmt.Fprintf(&page, "- %s: %s\n", key, t.Sources[key])
	}
	cite := func(key, source string) string {
		if found[key] > 0 {
			return strconv.Itoa(found[key])
		}
		return cmp.Or(source, "provider")
	}
	page.WriteString(pageOps)
	for _, name := range slices.Sorted(maps.Keys(t.rows)) {
		if r := t.rows[name]; name != export.Convert {
			fmt.Fprintf(&page, "| %s | %s | %s | %s | %s |\n", name, r.Rank5, r.Rank4, strings.Trim(fmt.Sprint(r.Constant), "[]"), cite(name, r.Source))
		}
	}
	for i, heading := range []string{"Refusals", "Hazards: taken, then fails or miscomputes"} {
		fmt.Fprintf(&page, "\n## %s\n\n| Rule | Ops | When | What happens | Evidence |\n|---|---|---|---|---|\n", heading)
		for _, r := range t.Rules {
			if text := []string{r.Refusal, r.Hazard}[i]; text != "" {
				when := "always"
				if len(r.When) > 0 {
					when = "`" + strings.Join(r.When, "`, `") + "`"
				}
				fmt.Fprintf(&page, "| `%s` | %s | %s | %s | %s |\n", r.ID, cmp.Or(r.Ops, "any"), when, text, cite(r.ID, r.Source))
			}
		}
	}
	return page.String()
}

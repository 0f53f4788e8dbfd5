package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const repository = "../.."

var (
	shownCommand = regexp.MustCompile(`(?m)^(?:\$ | +|)(?:[A-Z_]+=\S+ )?(seam [a-z]+ (?:.*\\\n)*.*)$`)
	shellWord    = regexp.MustCompile(`"[^"]*"|'[^']*'|[^\s\\]+`)
	link         = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
	goBlock      = regexp.MustCompile("(?s)```go\n(.*?)```")
)

// readFiles returns the text of the repository's files that keep accepts, by their paths from its root.
func readFiles(t *testing.T, keep func(path string) bool) map[string]string {
	root, texts := os.DirFS(repository), map[string]string{}
	require.NoError(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && path[0] == '.':
			return fs.SkipDir
		case entry.IsDir() || !keep(path):
			return nil
		}
		text, err := fs.ReadFile(root, path)
		texts[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	}))
	return texts
}

func manual(t *testing.T) map[string]string {
	return readFiles(t, func(path string) bool {
		return strings.HasSuffix(path, ".md") && (strings.HasPrefix(path, "docs/") || !strings.Contains(path, "/"))
	})
}

func isGuide(path string) bool { return strings.HasPrefix(path, "docs/guides/") }

// splitLine returns a command's words, and the rest of the line from a comment sign or a shell operator on.
func splitLine(line string) (words, rest []string) {
	words = shellWord.FindAllString(line, -1)
	if at := slices.IndexFunc(words, func(w string) bool { return len(w) == 1 && strings.Contains("#>|&", w) }); at >= 0 {
		words, rest = words[:at], words[at:]
	}
	for i, word := range words {
		if word[0] == '"' || word[0] == '\'' {
			words[i] = word[1 : len(word)-1]
		}
	}
	return words, rest
}

// TestEveryShownCommandParses covers the commands that need a model or a library of the reader's own.
func TestEveryShownCommandParses(t *testing.T) {
	texts := manual(t)
	for _, cmd := range rootCommand().Commands() {
		assert.True(t, cmd.Hidden || cmd.Example != "", "%s has no example", cmd.Name())
		texts[cmd.Name()+" --help"] = cmd.Example
	}
	for where, text := range texts {
		for _, match := range shownCommand.FindAllStringSubmatch(text, -1) {
			words, _ := splitLine(match[1])
			cmd, flags, err := rootCommand().Find(words[1:])
			if err == nil {
				err = cmd.ParseFlags(flags)
			}
			assert.NoError(t, err, "%s: %s", where, match[1])
		}
	}
}

func TestTheGuidesGoCodeIsCompiled(t *testing.T) {
	unindent := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var compiled strings.Builder
	for _, source := range readFiles(t, func(path string) bool {
		return strings.Contains(path, "example") && strings.HasSuffix(path, ".go")
	}) {
		compiled.WriteString(unindent(source))
	}
	for path, text := range manual(t) {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			assert.True(t, !isGuide(path) || strings.Contains(compiled.String(), unindent(block[1])),
				"%s: no example's Go file holds this code:\n%s", path, block[1])
		}
	}
}

// anchors returns the names by which GitHub links to the headings of a page.
func anchors(page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := manual(t)
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			to := path
			if match[1] != "" {
				to = filepath.ToSlash(filepath.Join(filepath.Dir(path), match[1]))
			}
			_, err := os.Stat(filepath.Join(repository, to))
			assert.NoError(t, err, path)
			if match[2] != "" {
				assert.Contains(t, anchors(pages[to]), match[2], "%s links to a heading of %s", path, to)
			}
		}
		if strings.HasPrefix(path, "docs/") {
			assert.True(t, strings.Contains(pages["README.md"], "("+path+")"), "the README does not list %s", path)
		}
	}
}

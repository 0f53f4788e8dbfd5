package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	sessionBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	shownCommand = regexp.MustCompile(`(?m)^(?:\$ | +|)(?:[A-Z_]+=\S+ )?(seam [a-z]+ (?:.*\\\n)*.*)$`)
	shellWord    = regexp.MustCompile(`"[^"]*"|'[^']*'|[^\s\\]+`)
	link         = regexp.MustCompile(`\]\(([^)#:]+)(?:#[^)]*)?\)`)
)

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		pages[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return pages
}

// splitLine returns a command's words, and what follows a comment sign, a pipe or a redirection.
func splitLine(line string) (words, rest []string) {
	words = shellWord.FindAllString(line, -1)
	if at := slices.IndexFunc(words, func(w string) bool { return w == "#" || w == ">" || w == "|" }); at >= 0 {
		words, rest = words[:at], words[at:]
	}
	for i, word := range words {
		words[i] = strings.Trim(word, `"'`)
	}
	return words, rest
}

// TestTheManualsSessions runs the console blocks of the README and the tour in a new folder, and
// compares what they print. A line of ... stands for any lines.
func TestTheManualsSessions(t *testing.T) {
	pages := manual(t)
	for _, path := range []string{"../../docs/tour.md", "../../README.md"} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Chdir(t.TempDir())
			blocks := sessionBlock.FindAllStringSubmatch(pages[path], -1)
			require.NotEmpty(t, blocks)
			if !strings.Contains(blocks[0][1], "seam demo") {
				replay(t, "seam demo --keep .", "...\n")
			}
			for _, block := range blocks {
				for _, step := range strings.Split("\n"+block[1], "\n$ ")[1:] {
					line, shown, _ := strings.Cut(strings.TrimSuffix(step, "\n")+"\n", "\n")
					replay(t, line, shown)
				}
			}
		})
	}
}

func replay(t *testing.T, line, shown string) {
	words, rest := splitLine(line)
	if words[0] == "cd" {
		t.Chdir(words[1])
		return
	}
	var stdout, stderr bytes.Buffer
	status := exitDone
	if slices.Equal(rest, []string{"#", "exits", "1"}) {
		status = exitGate
	}
	require.Equal(t, status, execute(t.Context(), words[1:], nil, &stdout, &stderr), "%s\n%s", line, &stderr)
	if len(rest) == 2 && rest[0] == ">" {
		require.NoError(t, os.WriteFile(rest[1], stdout.Bytes(), 0o666))
		return
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`+"\n", `(?:.*\n)*`)
	assert.Regexp(t, `\A`+pattern+`\z`, stdout.String(), line)
}

// TestEveryShownCommandParses covers the commands that need a model of the reader's own.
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

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := manual(t)
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), match[1]))
			assert.NoError(t, err, path)
		}
		if name := filepath.Base(path); name != "README.md" {
			assert.Contains(t, pages["../../README.md"], "(docs/"+name+")", "the README lists every page")
		}
	}
}

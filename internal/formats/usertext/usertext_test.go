package usertext

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTextAsPeopleSaveIt(t *testing.T) {
	for name, saved := range map[string]string{
		"UTF-8":             "hé\r\n",
		"UTF-8 with a mark": "\xef\xbb\xbfhé\r\n",
		"UTF-16LE":          "\xff\xfeh\x00\xe9\x00\r\x00\n\x00",
		"UTF-16BE":          "\xfe\xff\x00h\x00\xe9\x00\r\x00\n",
	} {
		text, err := io.ReadAll(NewReader(strings.NewReader(saved)))
		require.NoError(t, err)
		assert.Equal(t, "hé\r\n", string(text), name)
	}
}

// The bytes are those of Python's str.encode.
func TestOtherEncodingsAreRefusedByLine(t *testing.T) {
	for name, c := range map[string]struct{ saved, place string }{
		"cp1252":                {"tea\ncaf\xe9 au lait", "line 2"},
		"Shift JIS":             {"\x93\xfa\x96{", "line 1"},
		"UTF-16LE with no mark": {"h\x00i\x00", "line 1"},
		"UTF-16BE with no mark": {"\x00h\x00i", "line 1"},
		"UTF-32":                {"\xff\xfe\x00\x00h\x00\x00\x00", "line 1"},
		"cp1252 after a mark":   {"\xef\xbb\xbfa\nb\n\xe9!", "line 3"},
		"UTF-8 cut short":       {strings.Repeat("é\n", 9000) + "\xc3", "line 9001"},
	} {
		_, err := ReadAll(strings.NewReader(c.saved), "prompt.txt")
		assert.ErrorContains(t, err, "prompt.txt, "+c.place+": the encoding is not UTF-8", name)
	}
}

func TestAGitLFSPointerIsNoText(t *testing.T) {
	_, err := ReadAll(strings.NewReader("version https://git-lfs.github.com/spec/v1\n"), "corpus.txt")
	assert.ErrorContains(t, err, "corpus.txt is a Git LFS pointer")
}

func TestEscapeCodesStayText(t *testing.T) {
	assert.Equal(t, `é\x1b[2J\n\u202e`, Line("é\x1b[2J\n\u202e"))
	assert.Equal(t, "a\n\\r\tb", Lines("a\n\r\tb"))
}

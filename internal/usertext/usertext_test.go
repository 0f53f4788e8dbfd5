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
		"UTF-8":                  "hé\r\n",
		"UTF-8 with a mark":      "\xef\xbb\xbfhé\r\n",
		"UTF-16LE":               "\xff\xfeh\x00\xe9\x00\r\x00\n\x00",
		"UTF-16BE":               "\xfe\xff\x00h\x00\xe9\x00\r\x00\n",
		"UTF-16LE, with no mark": "h\x00\xe9\x00\r\x00\n\x00",
	} {
		text, err := io.ReadAll(NewReader(strings.NewReader(saved)))
		require.NoError(t, err)
		assert.Equal(t, "hé\r\n", string(text), name)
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

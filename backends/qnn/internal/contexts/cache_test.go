package contexts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
)

func TestAKeyTellsRegionsApart(t *testing.T) {
	const source = "%x = input u8[2]{scale=0.5 zero=3}\n%a = convert %x : f32[2]\n%b = softmax %a {axis=0}\n%y = sub %b, f32[2](1,2)\noutput %y"
	key := func(source string) string {
		key, err := NewCache("").Key(irtest.Parse(t, source))
		require.NoError(t, err)
		return key
	}
	assert.Equal(t, key(source), key(source))
	for from, to := range map[string]string{"0.5": "0.25", "zero=3": "zero=4", "(1,2)": "(1,3)", "axis=0": "axis=-1", "sub %b": "sub %a", "= sub": "= add"} {
		assert.NotEqual(t, key(source), key(strings.Replace(source, from, to, 1)), to)
	}
}

func TestPruningDropsTheOldestButNothingInUse(t *testing.T) {
	folder := t.TempDir()
	for name, age := range map[string]time.Duration{"a": 0, "b": time.Minute, "c": 2 * inUseFor, "d": 2 * keptFor} {
		dir := filepath.Join(folder, name)
		require.NoError(t, os.Mkdir(dir, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "file"), make([]byte, 10), 0o600))
		require.NoError(t, os.Chtimes(dir, time.Now(), time.Now().Add(-age)))
	}
	left := func(room int64) (names string) {
		prune(folder, room)
		for _, info := range infosIn(folder) {
			names += info.Name()
		}
		return names
	}
	assert.Equal(t, "abc", left(100))
	assert.Equal(t, "ab", left(5))
}

package artifacts

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnArtifactOpensInsideAnotherFile(t *testing.T) {
	whole := encode(t, sample(t, "main"))
	for _, offset := range []int{0, 3, 4, 70_004} {
		path := filepath.Join(t.TempDir(), "app.apk")
		require.NoError(t, os.WriteFile(path, slices.Concat(make([]byte, offset), whole, []byte("the next asset")), 0o600))
		f, err := os.Open(path)
		require.NoError(t, err)

		_, err = OpenDescriptor(f.Fd(), int64(offset), 0)
		require.ErrorIs(t, err, ErrIncomplete)
		_, err = OpenDescriptor(f.Fd(), int64(offset), 1<<62)
		require.ErrorContains(t, err, "outside it")
		m, err := OpenDescriptor(f.Fd(), int64(offset), int64(len(whole)))
		require.NoError(t, err)
		require.NoError(t, f.Close(), "the descriptor stays the caller's")

		assert.Equal(t, offset%4 == 0, len(m.Files) == 1, "mapped, not copied, at offset %d", offset)
		assert.Equal(t, whole, encode(t, m))
		assert.NoError(t, m.Close())
	}
}

func TestAPipeIsRefused(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer func() { _, _ = r.Close(), w.Close() }()
	_, err = OpenDescriptor(r.Fd(), 0, 0)
	assert.ErrorContains(t, err, "not of a regular file")
}

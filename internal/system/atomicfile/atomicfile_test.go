package atomicfile

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit"
)

func TestAnInterruptLeavesOnlyTheOlderFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	require.NoError(t, WriteBytes(path, []byte("older")))
	require.Error(t, Write(path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<20))
		require.NoError(t, err)
		Abandon()
		files, _ := os.ReadDir(dir)
		assert.Len(t, files, 1)
		return context.Canceled
	}))
	kept := testkit.ReadFile(t, path)
	assert.Equal(t, "older", string(kept))
}

func TestALinkIsFollowed(t *testing.T) {
	file, link := filepath.Join(t.TempDir(), "file"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, WriteBytes(file, nil))
	if os.Symlink(file, link) != nil {
		t.Skip("this system has no symbolic links")
	}
	require.NoError(t, WriteBytes(link, []byte("newer")))
	written := testkit.ReadFile(t, file)
	assert.Equal(t, "newer", string(written))
}

func TestErrorsNameThePathAndTheRemedy(t *testing.T) {
	dir := t.TempDir()
	assert.ErrorContains(t, WriteBytes(dir, nil), "it is a folder")
	assert.ErrorContains(t, WriteBytes(filepath.Join(dir, "no", "out"), nil), "there is no folder")
	if _, err := os.Stat("/dev/full"); err == nil {
		assert.EqualError(t, WriteBytes("/dev/full", []byte{1}), "cannot write /dev/full: no space left on device; free some space, or write elsewhere")
	}
}

func TestAnInterruptRemovesScratchFolders(t *testing.T) {
	require.NoError(t, InScratch(func(dir string) error {
		require.NoError(t, WriteBytes(filepath.Join(dir, "file"), nil))
		Abandon()
		assert.NoDirExists(t, dir)
		return nil
	}))
}

func TestALinkToNothingStaysALink(t *testing.T) {
	dir := t.TempDir()
	if os.Symlink("file", filepath.Join(dir, "link")) != nil {
		t.Skip("this system has no symbolic links")
	}
	require.NoError(t, WriteBytes(filepath.Join(dir, "link"), nil))
	assert.FileExists(t, filepath.Join(dir, "file"))
}

func TestAPrivateFolderIsNoOneElses(t *testing.T) {
	parent := filepath.Join(t.TempDir(), "new")
	dir, err := PrivateFolder(parent, "kept")
	require.NoError(t, err)
	if os.Getuid() < 0 {
		t.Skip("folders have no modes here")
	}
	require.NoError(t, os.Chmod(dir, 0o777))
	_, err = PrivateFolder(parent, "kept")
	assert.ErrorContains(t, err, "this user's alone")
}

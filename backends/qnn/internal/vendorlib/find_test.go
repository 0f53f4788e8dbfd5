package vendorlib

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNamedFoldersAreAllThatIsSearched(t *testing.T) {
	installed, empty := t.TempDir(), t.TempDir()
	for _, name := range []string{"libonnxruntime.so", "libonnxruntime4j_jni.so", "libonnxruntime_providers_qnn.so", "libQnnHtp.so", "libQnnHtpV75Skel.so"} {
		require.NoError(t, os.WriteFile(filepath.Join(installed, name), nil, 0o600))
	}
	t.Setenv(Variable, installed)
	assert.NotEmpty(t, Find().Runtime)
	assert.Empty(t, Find(empty).Runtime)
	assert.ErrorIs(t, Find(empty).Check(), ErrMissing)
	assert.NotContains(t, Find(empty).Check().Error(), Variable)

	found := Find(empty, installed)
	assert.Equal(t, filepath.Join(installed, "libonnxruntime.so"), found.Runtime)
	assert.Equal(t, filepath.Join(installed, "libQnnHtp.so"), found.Backend)
}

func TestAWheelMayKeepItsLibrariesByArchitecture(t *testing.T) {
	packages := t.TempDir()
	dir := filepath.Join(packages, "onnxruntime_qnn", "libs", runtime.GOARCH)
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for _, name := range []string{"onnxruntime_providers_qnn.dll", "QnnHtp.dll"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	assert.Equal(t, filepath.Join(dir, "QnnHtp.dll"), Find(packages).Backend)
}

func TestTheDSPLooksInTheBackendsFolderFirst(t *testing.T) {
	assert.Equal(t, "/app;/a;/b", dspPath("/app", "/a;/app;/b"))
	assert.Regexp(t, "^/app;/vendor/", dspPath("/app", ""))
}

package vendorlib

import (
	"os"
	"path/filepath"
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

func TestTheDSPLooksInTheBackendsFolderFirst(t *testing.T) {
	assert.Equal(t, "/app;/a;/b", dspPath("/app", "/a;/app;/b"))
	assert.Regexp(t, "^/app;/vendor/", dspPath("/app", ""))
}

package child

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/backends/qnn/internal/ort"
	"github.com/seam/seam/backends/qnn/internal/vendorlib"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/testkit/modeltest"
)

func TestARequestIsAnsweredByAChildOrElseHere(t *testing.T) {
	libraries := vendorlib.Find()
	if err := libraries.Check(); err != nil {
		t.Skip(err)
	}
	export, err := qnn.NewExport(irtest.Parse(t, "%x = input f32[4,32]\n%y = tanh %x\noutput %y"), "region")
	require.NoError(t, err)
	data, err := export.Bytes()
	require.NoError(t, err)
	startsChild := func() bool {
		var w Worker
		defer w.Keep()()
		_, err := w.Ask(t.Context(), nil, t.TempDir(), Request{Libraries: libraries, SoC: modeltest.SoC(t, "sm8650"), Session: ort.Config{Bytes: data}})
		require.NoError(t, err)
		return w.process != nil
	}
	assert.True(t, startsChild())
	defer func(usual func() (string, error)) { thisProgram = usual }(thisProgram)
	thisProgram = func() (string, error) { return "", errors.New("a library") }
	assert.False(t, startsChild())
}

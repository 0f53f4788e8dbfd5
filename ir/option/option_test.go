package option_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/ir/option"
)

func TestAnErrorNamesItsOptions(t *testing.T) {
	err := fmt.Errorf("node ‹A b›: %w", option.Errorf("%w: give ‹kv-cache› int8, or ‹context› and ‹kv-cache›", fs.ErrInvalid))
	assert.Equal(t, "node ‹A b›: invalid argument: give --kv-cache int8, or --context and --kv-cache", option.Flags(err.Error()))
	assert.ErrorIs(t, err, fs.ErrInvalid)
	typed, ok := errors.AsType[*option.Error](err)
	require.True(t, ok)
	assert.Equal(t, []string{"kv-cache", "context"}, typed.Options)
}

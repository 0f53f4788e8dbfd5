package main

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/qnn/provider"
)

func TestFindsTheDisc(t *testing.T) {
	for _, useQNN := range []bool{false, true} {
		t.Run(fmt.Sprint("qnn=", useQNN), func(t *testing.T) {
			centres, err := findDiscs(t.Context(), drawDisc(90, 20), useQNN)
			if errors.Is(err, provider.ErrMissing) {
				t.Skip(err)
			}
			require.NoError(t, err)
			assert.Equal(t, []int64{90, 20}, centres)
		})
	}
}

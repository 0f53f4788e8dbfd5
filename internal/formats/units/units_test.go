package units

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuantitiesReadAsPeopleWriteThem(t *testing.T) {
	assert.Equal(t, []string{"0 B", "1023 B", "48 KiB", "2.5 MiB", "140 µs", "1.25 ms", "99.9%", "100%", "0.1%", "1 node"},
		[]string{Bytes(0), Bytes(1023), Bytes(48 << 10), Bytes(5 << 19), Micros(140.2), Micros(1250), Percent(0.99999), Percent(1), Percent(1e-9), Count(1, "node")})
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{"512MiB": 512 << 20, " 1.5 gb": 15e8, "2G": 2 << 30, "77": 77} {
		got, err := ParseBytes(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func FuzzParseBytes(f *testing.F) {
	for _, seed := range []string{"", "GiB", "-1", "NaN", "1e99", "4 bit", "4GiB"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseBytes(text)
		assert.Equal(t, err == nil, size > 0)
	})
}

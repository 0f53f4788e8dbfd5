package blocks

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit"
	"github.com/seam/seam/ir/layout"
)

func TestEveryTypeDecodesAsTheGGUFPackageDoes(t *testing.T) {
	text := testkit.ReadFile(t, "testdata/decoded.json")
	var cases []struct {
		Name, SHA256 string
		ID           uint32
		Rows, Cols   int
	}
	require.NoError(t, json.Unmarshal(text, &cases))
	require.Len(t, cases, len(types))
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			typ, err := Lookup(c.ID)
			require.NoError(t, err)
			assert.Equal(t, c.Name, typ.Name)
			src := testkit.ReadFile(t, "testdata/"+c.Name+".bin")
			values, err := typ.Decode(src, c.Rows, c.Cols)
			require.NoError(t, err)
			hash := sha256.New()
			require.NoError(t, binary.Write(hash, binary.LittleEndian, values))
			assert.Equal(t, c.SHA256, hex.EncodeToString(hash.Sum(nil)))
			if twin, ok := typ.Layout.InRows(); ok {
				row := make([]float32, c.Cols)
				layout.UnpackRow(twin, src, c.Rows, c.Cols, c.Rows-1, row)
				assert.Equal(t, values[len(values)-c.Cols:], row, "read in place")
			}
		})
	}
}

func TestLayoutsTakeTheRoomThatTheManualSays(t *testing.T) {
	wider := map[string]float64{ // bits a weight; the others stay within 6% of the file
		"IQ1_S": 3.375, "IQ1_M": 3.625, "IQ2_XXS": 3.375, "IQ2_XS": 3.625, "IQ2_S": 3.625, "IQ3_XXS": 4.375, "IQ3_S": 4.3125,
		"TQ1_0": 2.3125, "TQ2_0": 2.3125, "Q1_0": 1.5, "Q2_0": 2.5, "NVFP4": 5, "F8_E4M3": 9,
	}
	for _, typ := range types {
		if typ.Layout == "" {
			continue
		}
		source, err := typ.Size(64, 512)
		require.NoError(t, err)
		packed, err := layout.Size(typ.Layout, 64, 512)
		require.NoError(t, err)
		if bits, ok := wider[typ.Name]; ok {
			assert.Equal(t, bits*64*512/8, float64(packed), typ.Name)
		} else {
			assert.LessOrEqual(t, float64(packed), 1.06*float64(source), typ.Name)
		}
	}
}

func TestRefusals(t *testing.T) {
	_, err := Lookup(15)
	require.ErrorContains(t, err, "Q8_K is not supported")
	require.ErrorContains(t, err, "Q4_K, Q5_K")
	_, err = Lookup(999)
	require.ErrorContains(t, err, "number 999")

	q4k := types[12]
	_, err = q4k.Size(1, 576)
	require.ErrorContains(t, err, "no whole number of Q4_K blocks")
	_, err = q4k.Size(1<<40, 1<<40)
	require.ErrorContains(t, err, "cannot have")
	_, err = q4k.Repack(make([]byte, 143), 1, 256)
	require.ErrorContains(t, err, "take 144 bytes, not 143")
}

func FuzzDecode(f *testing.F) {
	f.Add(uint32(2), make([]byte, 18), 1, 32)
	f.Add(uint32(14), make([]byte, 420), 2, 256)
	f.Add(uint32(8), []byte{}, 0, 1<<50)
	f.Add(uint32(8), []byte{}, 1<<50, 0)
	f.Fuzz(func(t *testing.T, id uint32, src []byte, rows, cols int) {
		if values, err := types[0].Decode(src, rows, cols); err == nil {
			assert.Len(t, values, len(src)/4)
		}
		if typ, err := Lookup(id); err == nil {
			if values, err := typ.Decode(src, rows, cols); err == nil {
				assert.Len(t, values, len(src)/typ.Bytes*typ.Elements)
			}
		}
	})
}

func BenchmarkRepack(b *testing.B) {
	const rows, cols = 2048, 2048
	for _, id := range []uint32{2, 8, 12, 14} {
		typ := types[id]
		b.Run(typ.Name, func(b *testing.B) {
			src := make([]byte, rows*cols/typ.Elements*typ.Bytes)
			for b.Loop() {
				_, err := typ.Repack(src, rows, cols)
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.N)*rows*cols/b.Elapsed().Seconds()/1e6, "Mweights/s")
		})
	}
}

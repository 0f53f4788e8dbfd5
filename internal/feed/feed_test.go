package feed_test

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/feed"
	"github.com/seam/seam/internal/irtest"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
)

const twoInputs = "%a = input f32[n,3]\n%b = input f32[n,m]\noutput %a"

func TestNamesGoFirstAndTheRestFillTheGaps(t *testing.T) {
	inputs := irtest.Parse(t, twoInputs).Inputs
	assigned, err := feed.Assign(inputs, []feed.Given{{Path: "first"}, {Hint: "a", Path: "second"}})
	require.NoError(t, err)
	assert.Equal(t, []string{"second", "first"}, []string{assigned[0].Path, assigned[1].Path})

	_, err = feed.Assign(inputs, []feed.Given{{Name: "a", Path: "x"}, {Name: "a", Path: "y"}})
	assert.ErrorContains(t, err, `"a" is given twice`)
	_, err = feed.Assign(inputs, slices.Repeat([]feed.Given{{Path: "x"}}, 3))
	assert.ErrorContains(t, err, "one input too many")
	_, err = feed.Assign(inputs, []feed.Given{{Name: "c", Hint: "stored", Path: "x.pb"}})
	assert.ErrorContains(t, err, `no input "c" (from x.pb)`)
}

func TestANameWithTwoLengthsStaysOpen(t *testing.T) {
	given := []feed.Given{{Tensor: ir.NewTensor(ir.F32, 1, 3)}, {Tensor: ir.NewTensor(ir.F32, 2, 5)}}
	assert.Equal(t, map[string][]int{"m": {5}}, feed.Dims(irtest.Parse(t, twoInputs).Inputs, given))
}

func TestTheEntryThatFitsIsChosen(t *testing.T) {
	entries := []*model.Entry{
		{Name: "n=1", Graph: irtest.Parse(t, "%x = input f32[1]\noutput %x")},
		{Name: "n=4", Graph: irtest.Parse(t, "%x = input f32[4]\noutput %x")},
	}
	entry, err := feed.Choose(entries, []*ir.Tensor{ir.NewTensor(ir.F32, 4)})
	require.NoError(t, err)
	assert.Equal(t, "n=4", entry.Name)
	_, err = feed.Choose(entries, []*ir.Tensor{ir.NewTensor(ir.F32, 2)})
	assert.ErrorContains(t, err, "fit no entry")
}

func TestAPictureBecomesATensor(t *testing.T) {
	picture := image.NewGray(image.Rect(0, 0, 8, 8))
	copy(picture.Pix, bytes.Repeat([]byte{200}, 64))
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, picture))
	path := filepath.Join(t.TempDir(), "grey=200.png")
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o666))

	given, err := feed.Read([]string{"x=" + path})
	require.NoError(t, err)
	m := &model.Model{Entries: []*model.Entry{{Graph: irtest.Parse(t, "%x = input u8[1,3,4,4]\noutput %x")}}}
	tensors, _, err := feed.Fit(m, given)
	require.NoError(t, err)
	assert.Equal(t, bytes.Repeat([]byte{200}, 48), tensors[0].Data)
}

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

	"github.com/seam/seam/internal/formats/tensorfile"
	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/internal/tools/feed"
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
	given := []feed.Given{{Array: &tensorfile.Array{Shape: []int{1, 3}}}, {Array: &tensorfile.Array{Shape: []int{2, 5}}}}
	dims, err := feed.Dims(modelOf(t, twoInputs), given)
	require.NoError(t, err)
	assert.Equal(t, map[string][]int{"m": {5}}, dims)
}

func modelOf(t *testing.T, graphs ...string) *model.Model {
	m := &model.Model{}
	for _, text := range graphs {
		m.Entries = append(m.Entries, &model.Entry{Graph: irtest.Parse(t, text)})
	}
	return m
}

func fed(t *testing.T, m *model.Model, arguments ...string) ([]*ir.Tensor, []string, error) {
	given, err := feed.Read(arguments)
	require.NoError(t, err)
	assigned, err := feed.Assign(m.Entries[0].Graph.Inputs, given)
	if err != nil {
		return nil, nil, err
	}
	return feed.Fit(m, assigned)
}

func greyPicture(t *testing.T, width, height int) string {
	picture := image.NewGray(image.Rect(0, 0, width, height))
	copy(picture.Pix, bytes.Repeat([]byte{200}, width*height))
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, picture))
	path := filepath.Join(t.TempDir(), "grey=200.png")
	require.NoError(t, os.WriteFile(path, file.Bytes(), 0o666))
	return path
}

func TestAPictureBecomesATensor(t *testing.T) {
	tensors, _, err := fed(t, modelOf(t, "%x = input u8[1,3,4,4]\noutput %x"), "x="+greyPicture(t, 8, 8))
	require.NoError(t, err)
	assert.Equal(t, bytes.Repeat([]byte{200}, 48), tensors[0].Data)
}

func TestAPictureKeepsItsSizeOrTakesTheEntryOfItsShape(t *testing.T) {
	for _, c := range []struct {
		sides         []string
		width, height int
		want          []int
	}{
		{[]string{"h,w"}, 700, 250, []int{250, 700}},
		{[]string{"50,w"}, 700, 250, []int{50, 140}},
		{[]string{"256,320", "256,704"}, 700, 250, []int{256, 704}},
		{[]string{"256,704", "256,320"}, 1200, 900, []int{256, 320}},
		{[]string{"32,32", "64,64", "128,128"}, 60, 60, []int{64, 64}},
	} {
		var graphs []string
		for _, sides := range c.sides {
			graphs = append(graphs, "%x = input u8[1,3,"+sides+"]\noutput %x")
		}
		tensors, _, err := fed(t, modelOf(t, graphs...), greyPicture(t, c.width, c.height))
		require.NoError(t, err)
		assert.Equal(t, c.want, tensors[0].Shape[2:], c.sides)
	}
}

func TestAPictureBringsItsMaskAndBindsDimensions(t *testing.T) {
	m := modelOf(t, "%pixel_mask = input i64[n,2,2]\n%x = input u8[n,3,h,w]\noutput %x")
	given, err := feed.Read([]string{greyPicture(t, 7, 5)})
	require.NoError(t, err)
	assigned, err := feed.Assign(m.Entries[0].Graph.Inputs, given)
	require.NoError(t, err)
	dims, err := feed.Dims(m, assigned)
	require.NoError(t, err)
	assert.Equal(t, map[string][]int{"n": {1}, "h": {5}, "w": {7}}, dims)
	tensors, _, err := feed.Fit(m, assigned)
	require.NoError(t, err)
	assert.Equal(t, []int64{1, 1, 1, 1}, tensors[0].Ints())
}

func TestArraysThatNoInputTakesAreNamed(t *testing.T) {
	const stacks = "../../formats/tensorfile/testdata/stack"
	m := modelOf(t, "%x = input f32[6,2,2]\noutput %x")
	for argument, want := range map[string]string{
		stacks + ".npz": `"labels"`, "x=" + stacks + ".npz": `"names"`, stacks + "-compressed.npz": `"names"`, stacks + "-fortran.npz": `"arr_0"`,
	} {
		tensors, notes, err := fed(t, m, argument)
		require.NoError(t, err)
		assert.Equal(t, 13.0, tensors[0].Floats()[13])
		assert.Contains(t, notes[len(notes)-1], want)
	}
	_, _, err := fed(t, modelOf(t, "%y = input f32[6,2,2]\noutput %y"), stacks+".npz")
	assert.ErrorContains(t, err, `no input "x"`)
	_, _, err = fed(t, modelOf(t, "%names = input f32[6]\noutput %names"), stacks+".npz")
	assert.ErrorContains(t, err, `dtype "U1"`)
}

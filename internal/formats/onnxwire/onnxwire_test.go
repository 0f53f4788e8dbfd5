package onnxwire

import (
	"bytes"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit"
)

func everything(t testing.TB) []byte {
	return testkit.ReadFile(t, "testdata/everything.onnx")
}

func TestReadsWhatTheONNXPackageWritesAndKeepsItThroughAWrite(t *testing.T) {
	m, err := Decode(everything(t))
	require.NoError(t, err)
	checkEverything(t, m)

	written, err := Encode(m)
	require.NoError(t, err)
	m, err = Decode(written)
	require.NoError(t, err)
	checkEverything(t, m)
}

func checkEverything(t *testing.T, m *Model) {
	assert.Equal(t, []Opset{{"", 21}, {"acme", 1}}, m.Opsets)
	assert.Equal(t, []Entry{{"author", "make.py"}}, m.Metadata)
	assert.Equal(t, []Dim{{-1, "batch"}, {-1, ""}, {0, ""}}, m.Graph.Inputs[0].Type.Shape)
	assert.Equal(t, TensorInfo("y", Float), m.Graph.Outputs[0])
	assert.Equal(t, []int64{4}, m.Graph.SparseInitializers[0].Dims)
	assert.Equal(t, "f", m.Functions[0].Nodes[0].Attribute("alpha").Ref)
	assert.Equal(t, FloatAttr("f", 0.25), m.Functions[0].Defaults[0])

	n := m.Graph.Nodes[0]
	assert.Equal(t, []string{"x", "", "w"}, n.Inputs)
	assert.Equal(t, "body", n.Attribute("g").Graph.Name)
	assert.Equal(t, &Type{Kind: SequenceType, Elem: &Type{DataType: Int32}}, n.Attribute("tp").Type)
	for _, want := range []*Attribute{
		FloatAttr("f", 0.5), IntAttr("i", -3), StringAttr("s", "é"),
		IntsAttr("is", 4, -5),
		{Name: "fs", Kind: KindFloats, Floats: []float32{1, 2}},
		{Name: "ss", Kind: KindStrings, Strings: []string{"a", ""}},
	} {
		assert.Equal(t, want, n.Attribute(want.Name))
	}

	require.Len(t, m.Graph.Initializers, 9)
	for _, listed := range m.Graph.Initializers {
		constant, err := listed.Constant()
		require.NoError(t, err)
		tensor, err := constant.Load()
		require.NoError(t, err)
		want := []float64{1, -2, 3}
		if tensor.DType.IsUnsigned() {
			want[1] = 2
		}
		assert.Equal(t, want, tensor.Floats(), listed.Name)
		assert.Equal(t, listed.DataType, DataTypeOf(tensor.DType))
	}
}

func TestPackPutsTheFirstElementLowest(t *testing.T) {
	assert.Equal(t, []byte{0xe1, 0x03}, Pack(Int4, []byte{1, 0xfe, 3}))
	assert.Equal(t, []byte{0b11_10_01}, Pack(Uint2, []byte{1, 2, 3}))
}

func TestExternalDataIsAlignedAndSmallTensorsStayInside(t *testing.T) {
	large := func(fill byte) *Tensor {
		return &Tensor{DataType: Uint8, Dims: []int64{5000}, Raw: bytes.Repeat([]byte{fill}, 5000)}
	}
	var file, data bytes.Buffer
	m := &Model{Graph: &Graph{Initializers: []*Tensor{large(1), Int64Tensor("small", nil, 7), large(2)}}}
	require.NoError(t, WriteExternal(&file, &data, "m.data", m))

	m, err := Decode(file.Bytes())
	require.NoError(t, err)
	assert.Nil(t, m.Graph.Initializers[1].External)
	assert.Equal(t, &External{"m.data", 8192}, m.Graph.Initializers[2].External)
	assert.Equal(t, large(2).Raw, data.Bytes()[8192:])
}

func TestAModelOverTheLimitIsRefusedUnloaded(t *testing.T) {
	huge := &Tensor{DataType: Float, Dims: []int64{1 << 29}, Load: func() ([]byte, error) {
		return nil, errors.New("loaded")
	}}
	m := &Model{Graph: &Graph{Initializers: []*Tensor{huge}}}
	assert.False(t, Fits(m))
	assert.ErrorIs(t, Write(io.Discard, m), ErrTooLarge)
}

func TestBadFiles(t *testing.T) {
	_, err := Decode(everything(t)[:200])
	assert.ErrorIs(t, err, ErrTruncated)
	_, err = Decode([]byte("\x08\x07"))
	assert.ErrorIs(t, err, ErrMalformed)

	g := new(Graph)
	for range maxDepth {
		g = &Graph{Nodes: []*Node{{Attributes: []*Attribute{GraphAttr("body", g)}}}}
	}
	deep, err := Encode(&Model{Graph: g})
	require.NoError(t, err)
	_, err = Decode(deep)
	assert.ErrorContains(t, err, "nested")
}

func TestShapesAreCheckedAgainstTheData(t *testing.T) {
	assert.ErrorContains(t, FloatTensor("w", []int64{3}, 1, 2).Check(), "needs 12")
	assert.ErrorContains(t, FloatTensor("w", []int64{-1}).Check(), "impossible shape")
	assert.ErrorContains(t, FloatTensor("w", []int64{math.MaxInt64, 4}).Check(), "impossible shape")
}

func FuzzDecode(f *testing.F) {
	f.Add(everything(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := Decode(data)
		if err != nil {
			return
		}
		if written, err := Encode(m); err == nil {
			_, err = Decode(written)
			require.NoError(t, err)
		}
	})
}

package onnx

import (
	"archive/zip"
	"context"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/irtest"
	"github.com/seam/seam/ir"
)

// FuzzImport requires that any bytes give an error or a valid graph, and that running a small
// one does not panic.
func FuzzImport(f *testing.F) {
	archive, err := zip.OpenReader("testdata/cases.zip")
	require.NoError(f, err)
	seeds, err := fs.Glob(archive, "*/model.onnx")
	require.NoError(f, err)
	for _, name := range seeds {
		data, err := fs.ReadFile(archive, name)
		require.NoError(f, err)
		f.Add(data)
	}
	require.NoError(f, archive.Close())
	f.Fuzz(importAndRun)
}

func importAndRun(t *testing.T, data []byte) {
	entries, err := newFile("testdata/none/model.onnx").entries(data, nil)
	if err != nil {
		return
	}
	g := entries[0].Graph
	require.NoError(t, ir.Verify(g))
	large := func(v *ir.Value) bool { return v.Elements() > 1<<12 }
	if slices.ContainsFunc(g.Inputs, func(v *ir.Value) bool { return !v.Static() || large(v) }) ||
		slices.ContainsFunc(g.Nodes, func(n *ir.Node) bool { return slices.ContainsFunc(n.Out, large) }) {
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, _ = ir.Interpreter{}.Run(ctx, g, irtest.Inputs(g, 1)) // the inputs need not be valid for it
}

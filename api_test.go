package seam_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/internal/testkit/promise"
)

func TestTheGoAPIOnlyGrows(t *testing.T) {
	var offered []string
	for folder := range importGraph(t) {
		files, err := filepath.Glob(filepath.Join(folder, "*.go"))
		require.NoError(t, err)
		for _, file := range files {
			if strings.HasSuffix(file, "_test.go") || slices.Contains(strings.Split(folder, "/"), "internal") {
				continue
			}
			parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
			require.NoError(t, err)
			if parsed.Name.Name == "main" || !ast.FileExports(parsed) {
				continue
			}
			for _, line := range declared(parsed) {
				offered = append(offered, folder+": "+line)
			}
		}
	}
	promise.Keep(t, "testdata/api.txt", offered)
}

// declared describes each name of a file that has been cut down to its exports.
func declared(file *ast.File) (lines []string) {
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			if d.Recv == nil {
				lines = append(lines, "func "+d.Name.Name+strings.TrimPrefix(spelt(d.Type), "func"))
			} else if receiver := spelt(d.Recv.List[0].Type); ast.IsExported(strings.TrimPrefix(receiver, "*")) {
				lines = append(lines, "method "+receiver+"."+d.Name.Name+strings.TrimPrefix(spelt(d.Type), "func"))
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				lines = append(lines, specified(d.Tok, spec)...)
			}
		}
	}
	return lines
}

func specified(kind token.Token, spec ast.Spec) (lines []string) {
	switch s := spec.(type) {
	case *ast.ValueSpec:
		for _, name := range s.Names {
			lines = append(lines, kind.String()+" "+name.Name)
		}
	case *ast.TypeSpec:
		structure, isStruct := s.Type.(*ast.StructType)
		if !isStruct {
			// An interface is one line, since a new method would break those who implement it.
			return []string{"type " + s.Name.Name + " " + spelt(s.Type)}
		}
		lines = []string{"type " + s.Name.Name + " struct"}
		for _, field := range structure.Fields.List {
			if field.Names == nil {
				lines = append(lines, "field "+s.Name.Name+" embeds "+spelt(field.Type))
			}
			for _, name := range field.Names {
				lines = append(lines, "field "+s.Name.Name+"."+name.Name+" "+spelt(field.Type))
			}
		}
	}
	return lines
}

// spelt writes a type without the names of parameters, which may change.
func spelt(typ ast.Expr) string {
	ast.Inspect(typ, func(n ast.Node) bool {
		if f, ok := n.(*ast.FuncType); ok {
			dropNames(f.Params)
			dropNames(f.Results)
		}
		return true
	})
	return types.ExprString(typ)
}

func dropNames(fields *ast.FieldList) {
	if fields == nil {
		return
	}
	var unnamed []*ast.Field
	for _, field := range fields.List {
		unnamed = append(unnamed, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(len(field.Names), 1))...)
	}
	fields.List = unnamed
}

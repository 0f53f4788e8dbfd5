package transformer

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/frontend/internal/hf"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/sentence"
)

// AddRecipeNear gives the model from an ONNX file what sentence-transformers' files say, beside
// that file or one folder up. The graph stays as it is, so what cannot be applied is refused
// only when a text is embedded.
func AddRecipeNear(m *model.Model, path string) error {
	var files checkpoint.Files
	defer files.Close()
	isPooled := slices.ContainsFunc(m.Entries[0].Graph.Outputs, func(o ir.Output) bool { return o.Name == sentence.Output })
	for _, dir := range []string{filepath.Dir(path), filepath.Join(filepath.Dir(path), "..")} {
		recipe, err := hf.ReadRecipe(&files, dir, isPooled)
		if err != nil {
			// An artifact holds no path of the machine that made it.
			recipe = &sentence.Recipe{Refusal: strings.ReplaceAll(err.Error(), dir+string(filepath.Separator), "")}
		}
		if recipe != nil {
			return recipe.Attach(m)
		}
	}
	return nil
}

package check

import (
	"encoding/json"
	"fmt"

	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/internal/tools/render"
	"github.com/seam/seam/ir"
)

// layerError is what a drawing needs of a layer in verify's report.
type layerError struct {
	Sources []string `json:"sources"`
	SQNR    float64  `json:"sqnr_db"`
	Cause   string   `json:"cause"`
}

// ColourByError gives each node of g's view the worst error that the JSON report
// of verify, at path, has for its source nodes.
func ColourByError(v *render.View, g *ir.Graph, path string) error {
	const remedy = "give ‹errors› what `seam verify --json` prints for this model"
	text, err := usertext.ReadFile(path)
	if err != nil {
		return err
	}
	var report struct {
		Layers []layerError `json:"layers"`
	}
	if err := json.Unmarshal(text, &report); err != nil {
		return fmt.Errorf("%s: %w: %s", path, err, remedy)
	}
	bySource := map[string]*layerError{}
	for i, layer := range report.Layers {
		for _, name := range layer.Sources {
			bySource[name] = worse(bySource[name], &report.Layers[i])
		}
	}
	matched := false
	for i, n := range g.Nodes {
		var worst *layerError
		for _, name := range n.Sources {
			worst = worse(worst, bySource[name])
		}
		if box := &v.Nodes[i]; worst != nil {
			matched, box.SQNR = true, &worst.SQNR
			box.Details = append(box.Details, render.Detail{Label: "SQNR", Text: fmt.Sprintf("%.1f dB %s", worst.SQNR, worst.Cause)})
		}
	}
	if !matched {
		return fmt.Errorf("%s has no layer of this model: %s", path, remedy)
	}
	return nil
}

func worse(a, b *layerError) *layerError {
	if a == nil || b != nil && b.SQNR < a.SQNR {
		return b
	}
	return a
}

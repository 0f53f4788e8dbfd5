// Htpwork plans models for the HTP, and prints what the cost model counts in their regions, for
// cost_weights.py. It reads one request as JSON from each line, and answers each with a line.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/seam/seam"
	"github.com/seam/seam/backends/htp/cost"
	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/backends/qnn/speed"
	"github.com/seam/seam/ir/plan"
	"github.com/seam/seam/partition/soc"
)

type request struct {
	Path, Target, Precision string
	Context                 int
	// Entries names those that are wanted; none is all.
	Entries []string
	// Exports, if it is set, begins the path of each region's ONNX file.
	Exports string
}

type region struct {
	Entry, Export string
	Stretches     [][]cost.Count
}

func main() {
	for requests := json.NewDecoder(os.Stdin); requests.More(); {
		var r request
		if err := requests.Decode(&r); err != nil {
			log.Fatal(err)
		}
		regions, err := r.answer(context.Background())
		if err == nil {
			err = json.NewEncoder(os.Stdout).Encode(regions)
		}
		if err != nil {
			log.Fatalf("%s: %v", r.Path, err)
		}
	}
}

func (r request) answer(ctx context.Context) (regions []region, err error) {
	o := seam.Options{
		Language: seam.Language{Context: r.Context}, Quantization: seam.Quantization{Precision: r.Precision}, Placement: seam.Placement{Max: true},
	}
	if o.Target, err = soc.Lookup(r.Target); err != nil {
		return nil, err
	}
	imported, err := seam.Import(ctx, r.Path, o)
	if err != nil {
		return nil, err
	}
	defer func() { _ = imported.Close() }()
	m, err := seam.Plan(ctx, imported, o)
	if err != nil {
		return nil, err
	}
	for _, e := range m.Entries {
		for i, placed := range e.Plan.Regions {
			if placed.Device == plan.CPU || r.Entries != nil && !slices.Contains(r.Entries, e.Name) {
				continue
			}
			part, _, _ := e.Graph.Extract(placed.Start, placed.End, e.Graph.Users())
			found := region{Entry: e.Name, Stretches: cost.New(m.Target).Region(speed.Region(part, placed)).Counts()}
			if r.Exports != "" {
				found.Export = fmt.Sprintf("%s-%s-%d.onnx", r.Exports, e.Name, i)
				export, err := qnn.NewExport(part, "region")
				if err == nil {
					_, err = export.Save(found.Export)
				}
				if err != nil {
					return nil, err
				}
			}
			regions = append(regions, found)
		}
	}
	return regions, nil
}

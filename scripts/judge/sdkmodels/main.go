// Command sdkmodels writes the made-up artifacts that the SDKs' tests run into a folder.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/text"
)

func doubling(length int) string {
	return fmt.Sprintf("%%x = input f32[%d]\n%%y = add %%x, %%x\noutput %%y", length)
}

var models = []struct {
	name, source string
	state        []model.Feedback
}{
	// A ragged length, for a kernel's tail.
	{name: "small", source: doubling(19)},
	{name: "large", source: doubling(16 << 20)},
	// y is the sum of every x so far, times the gain.
	{name: "tally", state: []model.Feedback{{Name: "total", Input: "total", Output: "next"}}, source: `%x = input f32[2]
		%gain = input f32[1]
		%total = input f32[2]
		%next = add %total, %x
		%y = mul %next, %gain
		output %next
		output %y`},
	// A classifier of pictures into red, green and blue.
	{name: "colours", source: `%pixels = input f32[1,3,8,8]
		%logits = reduce %pixels, i64[2](2,3) {fn=mean}
		output %logits`},
}

func main() {
	for _, m := range models {
		if err := write(filepath.Join(os.Args[1], m.name+".seam"), m.source, m.state); err != nil {
			log.Fatalf("%s: %v", m.name, err)
		}
	}
}

func write(path, source string, state []model.Feedback) error {
	g, err := text.Parse(source)
	if err != nil {
		return err
	}
	m := &model.Model{Name: filepath.Base(path), Entries: []*model.Entry{{Name: "main", Graph: g}}, Declared: []model.Function{{Name: "main", State: state}}}
	built, err := seam.Build(context.Background(), m, seam.Options{})
	if err != nil {
		return err
	}
	return artifacts.Save(path, built, nil)
}

package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/seam/seam"
	"github.com/seam/seam/backends/htp"
	"github.com/seam/seam/backends/qnn"
	"github.com/seam/seam/internal/formats/modelfiles"
	"github.com/seam/seam/internal/formats/usertext"
	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/envelope"
	"github.com/seam/seam/ir/model"
)

func init() { register(exportCommand) }

type exportedTensor struct {
	Name  string   `json:"name"`
	DType ir.DType `json:"dtype"`
	Shape []int    `json:"shape"`
}

type exportResult struct {
	Files   []string         `json:"files"`
	Inputs  []exportedTensor `json:"inputs"`
	Outputs []exportedTensor `json:"outputs"`
}

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export FILE -o OUT.onnx",
		Short: "Write a compiled model as ONNX for Qualcomm's QNN provider",
		Example: `  seam export model.seam -o model.qnn.onnx
  seam export model.onnx --target sm8650 --placement max -o model.qnn.onnx
  seam export llm.seam --entry decode -o decode.onnx`,
		Args: oneArgument("FILE"),
	}
	flags := addCompileFlags(cmd, false)
	output := cmd.Flags().StringP("output", "o", "", "the ONNX file's `path`")
	entry := cmd.Flags().String("entry", "", "the `name` of the entry (default: the first)")
	region := cmd.Flags().Int("region", 0, "export only the `N`th HTP region, counted from 1")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := requireOutput(*output, "model.qnn.onnx"); err != nil {
			return err
		}
		m, err := flags.load(cmd, args[0])
		if err != nil {
			return err
		}
		defer func() { _ = m.Close() }()
		exported, err := seam.Export(m, *entry, *region)
		if err != nil {
			return err
		}
		files, err := saveExport(exported, *output)
		if err != nil {
			return err
		}
		for _, note := range htp.ExportNotes(m, *entry, *region) {
			say(cmd, "note: %s", note)
		}
		if limitsInputs(m) {
			say(cmd, "note: an ONNX file has no envelope, so nothing checks its inputs: keep them within the limits that `seam inspect` lists for the artifact")
		}
		result := exportResult{files, exportedTensors(exported.Inputs), exportedTensors(exported.Outputs)}
		return printReport(cmd, result, result.writeText)
	}
	return cmd
}

// weightsSuffix ends the name of the file that holds the weights of an export over 2 GB.
const weightsSuffix = ".data"

// saveExport also removes the weights of an export that it replaces, if the new one needs no such file.
func saveExport(exported *qnn.Export, path string) ([]string, error) {
	weights := path + weightsSuffix
	hadWeights := modelfiles.IsExportWithWeights(path, weights)
	files, err := exported.Save(path)
	if err == nil && hadWeights && !slices.Contains(files, weights) {
		_ = os.Remove(weights) // the export is whole without it
	}
	return files, err
}

func exportedTensors(list []ir.Output) (tensors []exportedTensor) {
	for _, o := range list {
		sizes, _ := o.Value.Sizes()
		tensors = append(tensors, exportedTensor{o.Name, o.Value.DType, sizes})
	}
	return tensors
}

// listedTensors bounds the inputs or outputs that the text names; a language model has dozens.
const listedTensors = 8

func (r exportResult) writeText(w io.Writer) error {
	text := "Wrote " + usertext.Line(strings.Join(r.Files, " and ")) + "\n"
	for side, tensors := range [][]exportedTensor{r.Inputs, r.Outputs} {
		label := []string{"input", "output"}[side]
		for _, t := range tensors[:min(len(tensors), listedTensors)] {
			text += fmt.Sprintf("  %-6s  %s  %v\n", label, usertext.Line(t.Name), ir.TypeOf(t.DType, t.Shape...))
		}
		if more := len(tensors) - listedTensors; more > 0 {
			text += fmt.Sprintf("  %-6s  and %d more, which --json lists\n", label, more)
		}
	}
	_, err := io.WriteString(w, text)
	return err
}

// limitsInputs reports whether an envelope holds a real input to less than fp16's own range.
func limitsInputs(m *model.Model) bool {
	return slices.ContainsFunc(m.Entries, func(e *model.Entry) bool {
		return e.Envelope != nil && slices.ContainsFunc(e.Envelope.Limits, func(l envelope.Limit) bool {
			return l.Value.Def == nil && l.Value.DType.IsFloat() && l.Measure == envelope.Range && l.High < ir.MaxHalf
		})
	})
}

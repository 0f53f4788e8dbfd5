package main

import (
	"github.com/spf13/cobra"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/internal/tools/inspect"
)

func init() { register(inspectCommand) }

func inspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Show what is in an artifact or a model",
		Example: `  seam inspect model.seam
  seam inspect model.onnx --ir`,
		Args: oneArgument("FILE"),
	}
	flags := addCompileFlags(cmd, false)
	withIR := cmd.Flags().Bool("ir", false, "print each entry's graph too")
	allTiles := cmd.Flags().Bool("tiles", false, "list every tile group of each HTP region")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		m, err := flags.plan(cmd, args[0])
		if err != nil {
			return err
		}
		defer func() { _ = m.Close() }()
		summary := inspect.Summarize(m)
		if artifacts.Is(args[0]) {
			summary.DescribeFile(args[0], artifacts.Version(args[0]))
		}
		if err := summary.AddTiles(m, *allTiles); err != nil {
			return err
		}
		if *withIR {
			summary.AddIR(m)
		}
		return printReport(cmd, summary, summary.WriteText)
	}
	return cmd
}

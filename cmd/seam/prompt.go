package main

import (
	"errors"

	"github.com/spf13/cobra"
)

type promptFlags struct{}

func addPromptFlags(*cobra.Command) *promptFlags { return &promptFlags{} }

func (*promptFlags) given() bool { return false }

func (*promptFlags) run(*cobra.Command, string, *compileFlags, *engineFlags) error {
	return errors.New("prompts are not supported yet")
}

package main

import (
	"fmt"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// checkTextFlags refuses text in another encoding, as "$(cat FILE)" or an old terminal can give.
func checkTextFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if form, _ := pflag.UnquoteUsage(flag); form == "text" && !utf8.ValidString(flag.Value.String()) {
			err = fmt.Errorf("--%s: the encoding is not UTF-8: convert the text, or set the terminal to UTF-8", flag.Name)
		}
	})
	return err
}

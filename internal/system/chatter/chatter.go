// Package chatter keeps what C libraries print out of a program's standard output.
package chatter

import "os"

// Divert points the process's standard output at the null device, and returns a file that
// leads where it led. The program must write to that from then on, and os.Stdout is set to it.
func Divert() (*os.File, error) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	kept, err := swapStdout(null)
	if err != nil {
		return nil, err
	}
	// A file that is collected is closed.
	held = append(held, null, os.Stdout)
	os.Stdout = kept
	return kept, nil
}

var held []*os.File

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/frontend"
	"github.com/seam/seam/internal/tools/feed"
	"github.com/seam/seam/internal/tools/remote"
	"github.com/seam/seam/internal/tools/verify"
)

// What a flag reads is told by the form of its value in its help, so a new flag needs no entry here.
var (
	fileForms = []string{"file", "FILE", "PATH", "DATA", "PICTURE", "SOUND"}
	// These take a file or something else.
	maybeFileForms = []string{"T", "SoC", "template"}
	// modelFlags name a model, which may be several files.
	modelFlags = []string{"against", "draft", "lora"}
)

// typedList keeps a list's numbers as they were typed, which pflag would give back with six decimals.
type typedList struct {
	pflag.Value
	pflag.SliceValue
	typed []string
}

func (l *typedList) Set(text string) error {
	l.typed = append(l.typed, text)
	return l.Value.Set(text)
}

func (l *typedList) GetSlice() []string { return l.typed }

// remoteLine turns a command line into the one that a device runs, and gathers its files.
type remoteLine struct {
	cmd     *cobra.Command
	flags   *remoteFlags
	files   *remote.Files
	scratch string

	prompted bool
	// renamed holds pairs of a stand-in's path and the user's word for it.
	renamed []string
}

func (l *remoteLine) translate(args []string) (words []string, err error) {
	set, compile := l.cmd.Flags(), l.flags.compile
	l.prompted = set.Changed("prompt") || set.Changed("prompt-file")
	compiling := compile != nil && !artifacts.Is(args[0])
	words = []string{l.cmd.Name()}
	set.VisitAll(func(flag *pflag.Flag) {
		used := flag.Changed || slices.Contains(outputFlags, flag.Name) && flag.DefValue != ""
		if !used || l.flags.set.Lookup(flag.Name) != nil || compiling && compile.set.Lookup(flag.Name) != nil {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			translated, flagErr := l.value(flag, value)
			if words = append(words, "--"+flag.Name+"="+translated); flagErr != nil && err == nil {
				err = fmt.Errorf("--%s: %w", flag.Name, flagErr)
			}
		}
	})
	if err != nil || len(args) == 0 {
		return words, err
	}
	file := args[0]
	if compiling {
		if file, err = l.compile(file); err != nil {
			return nil, err
		}
	} else if compile == nil && !artifacts.Is(file) {
		_, err := artifacts.Open(file) // which says what it is
		return nil, err
	}
	return append(words, "--", l.files.Name(file)), l.files.Add(file)
}

// compile makes an artifact of a MODEL here, where its data and the time for it are.
func (l *remoteLine) compile(source string) (string, error) {
	inputs, _ := l.cmd.Flags().GetStringArray("input")
	given, err := feed.Read(inputs)
	if err != nil {
		return "", err
	}
	options, err := l.flags.compile.options()
	if err != nil {
		return "", err
	}
	m, err := compileFor(l.cmd, source, options, given)
	if err != nil {
		return "", err
	}
	defer func() { _ = m.Close() }()
	sayQuantization(l.cmd, m)
	path := filepath.Join(l.scratch, "model.seam")
	l.renamed = append(l.renamed, filepath.ToSlash(path), source)
	return path, artifacts.Save(path, m, display.Report)
}

// value returns what the device is given for a flag's value.
func (l *remoteLine) value(flag *pflag.Flag, value string) (string, error) {
	form, _ := pflag.UnquoteUsage(flag)
	info, absent := os.Stat(value)
	switch {
	case value == "" || flag.Name == "draft" && value == "lookup":
		return value, nil
	case flag.Name == outputDirFlag:
		l.files.Return(value, outputName)
	case slices.Contains(outputFlags, flag.Name):
		l.files.Return(filepath.Dir(value), regexp.MustCompile("^"+regexp.QuoteMeta(filepath.Base(value))+"$"))
		if flag.Name == "cache-file" && absent == nil {
			return l.files.Name(value), l.files.Add(value)
		}
	case slices.Contains(modelFlags, flag.Name):
		return l.model(value)
	case flag.Name == "prompt-file" && value == "-":
		path := filepath.Join(l.scratch, "prompt")
		l.renamed = append(l.renamed, filepath.ToSlash(path), "standard input")
		return l.files.Name(path), l.files.AddContents(path, l.cmd.InOrStdin())
	case form == "NAME=FILE":
		_, path := feed.SplitArgument(value)
		return strings.TrimSuffix(value, path) + l.files.Name(path), l.files.Add(path)
	case flag.Name == "task":
		return l.files.Name(value), l.task(value)
	case slices.Contains(fileForms, form), slices.Contains(maybeFileForms, form) && absent == nil && !info.IsDir():
		return l.files.Name(value), l.files.Add(value)
	default:
		return value, nil
	}
	return l.files.Name(value), nil
}

func (l *remoteLine) model(source string) (string, error) {
	path, err := frontend.Options{Progress: display.Report}.Locate(l.cmd.Context(), source)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil || artifacts.Is(path) {
		return l.files.Name(path), cmp.Or(err, l.files.Add(path))
	}
	const weights = ".safetensors"
	for _, file := range frontend.Files(path) {
		// An ONNX or GGUF file may lie beside the weights that it was made from.
		unread := !info.IsDir() && filepath.Ext(file) == weights && file != path
		if found, absent := os.Stat(file); absent == nil && !found.IsDir() && !unread {
			err = errors.Join(err, l.files.Add(file))
		}
	}
	return l.files.Name(path), err
}

func (l *remoteLine) task(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return l.files.Add(path) // a pipe can be read only once
	}
	inputs, err := verify.TaskInputs(path)
	for i := 0; err == nil && i < len(inputs); i++ {
		if filepath.IsAbs(inputs[i]) {
			return fmt.Errorf("the device has no %s: with --remote, write each input's path from the folder of %s", inputs[i], path)
		}
		err = l.files.Add(filepath.Join(filepath.Dir(path), inputs[i]))
	}
	return cmp.Or(err, l.files.Add(path))
}

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/seam/seam"
	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/ir/model"
	"github.com/seam/seam/ir/option"
)

// load returns a FILE ready to run: an artifact as it is, or a MODEL compiled on the fly. The
// caller closes it.
func (f *compileFlags) load(cmd *cobra.Command, file string) (*model.Model, error) {
	return f.open(cmd, file, func(o seam.Options) (*model.Model, error) { return importThen(cmd, file, o, buildToRun(cmd)) })
}

// plan is load for a command that only looks: a MODEL is placed, but no weight is read.
func (f *compileFlags) plan(cmd *cobra.Command, file string) (*model.Model, error) {
	return f.open(cmd, file, func(o seam.Options) (*model.Model, error) { return importThen(cmd, file, o, seam.Plan) })
}

// importThen imports a MODEL, and hands it over to the model that next makes of it.
func importThen(cmd *cobra.Command, source string, o seam.Options, next func(context.Context, *model.Model, seam.Options) (*model.Model, error),
) (*model.Model, error) {
	imported, err := seam.Import(cmd.Context(), source, o)
	if err != nil {
		return nil, err
	}
	m, err := next(cmd.Context(), imported, o)
	if err != nil {
		_ = imported.Close()
	}
	return m, err
}

func (f *compileFlags) open(cmd *cobra.Command, file string, fromSource func(seam.Options) (*model.Model, error)) (m *model.Model, err error) {
	if artifacts.Is(file) {
		m, err = f.openArtifact(file)
	} else if o, optionsErr := f.options(); optionsErr != nil {
		err = optionsErr
	} else if m, err = fromSource(o); err == nil {
		sayQuantization(cmd, m)
	}
	if err == nil {
		sayWarnings(cmd, m)
	}
	return m, err
}

// openArtifact refuses the compile flags that the artifact does not already meet, since
// they could have no effect.
func (f *compileFlags) openArtifact(path string) (*model.Model, error) {
	targets, err := f.allTargets()
	if err != nil {
		return nil, err
	}
	m, err := artifacts.Open(path)
	if err != nil {
		return nil, err
	}
	unmet := slices.DeleteFunc(f.given(), func(flag string) bool {
		switch flag {
		case "--target":
			return len(targets) == 1 && targets[0].ID == m.Target.ID
		case "--kv-cache":
			return m.Language != nil && slices.Contains(cacheTypes, f.cache)
		case "--lora":
			return f.appliesAdapter
		case "--lora-rank":
			return slices.Contains(option.Values[int](m.Provenance.Options, "lora-rank"), f.parsed.Language.AdapterRank)
		case "--context":
			return m.Language != nil && hasContexts(m, f.contexts)
		}
		return flag == "--"+chatTemplateFlag || slices.Contains(inputFlags, flag)
	})
	if err = f.parsed.Quantization.Inputs.Apply(m); len(unmet) > 0 {
		err = fmt.Errorf("%s is already compiled (with %s), so %s cannot apply: compile its model again, or leave that out",
			path, strings.Join(m.Provenance.Options.Flags(), " "), strings.Join(unmet, " and "))
	}
	if err == nil {
		err = f.supplyChatTemplate(m)
	}
	if err != nil {
		_ = m.Close()
		return nil, err
	}
	if len(targets) == 1 { // a target file may have rates of its own
		m.Target.Rates = targets[0].Rates
	}
	if f.cache != "" {
		m.Language.CacheType = model.CacheType(f.cache)
		m.Identity += "+" + f.cache
	}
	return m, nil
}

// hasContexts reports whether the longest of some lengths is a model's context, and it has steps for the others.
func hasContexts(m *model.Model, lengths []int) bool {
	return slices.Contains(lengths, m.Language.Context) && !slices.ContainsFunc(lengths, func(length int) bool {
		return length != m.Language.Context && !slices.ContainsFunc(m.Entries, func(e *model.Entry) bool { return e.Positions == length })
	})
}

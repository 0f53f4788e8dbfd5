package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/seam/seam/artifacts"
	"github.com/seam/seam/frontend"
	"github.com/seam/seam/runtime/llm"
)

// adapterFor returns the adapter that --lora applies to an artifact, or "". A MODEL has it merged instead.
func (f *compileFlags) adapterFor(ctx context.Context, file string) (string, error) {
	switch given := f.parsed.Language.Adapters; {
	case len(given) == 0 || !artifacts.Is(file):
		return "", nil
	case len(given) > 1:
		return "", errors.New("an artifact takes one --lora at a time: to combine adapters, compile its model with all but one")
	default:
		f.appliesAdapter = true
		return locateAdapter(ctx, given[0])
	}
}

func locateAdapter(ctx context.Context, source string) (string, error) {
	return frontend.Options{Progress: display.Report}.Locate(ctx, source)
}

// namedAdapters parses the values of serve's --adapter, and returns the paths by name.
func namedAdapters(ctx context.Context, given []string) (map[string]string, error) {
	paths := map[string]string{}
	for _, pair := range given {
		name, source, _ := strings.Cut(pair, "=")
		if name == "" || source == "" {
			return nil, fmt.Errorf("--adapter %s: write NAME=PATH, as in --adapter legal=adapters/legal", pair)
		}
		if paths[name] != "" {
			return nil, fmt.Errorf("--adapter gives the name %s twice: rename one", name)
		}
		var err error
		if paths[name], err = locateAdapter(ctx, source); err != nil {
			return nil, fmt.Errorf("--adapter %s: %w", name, err)
		}
	}
	return paths, nil
}

func (f *serveFlags) loadAdapters(m *llm.Model, paths map[string]string) (err error) {
	f.options.Adapters = map[string]*llm.Adapter{}
	for _, pair := range f.adapters {
		name, _, _ := strings.Cut(pair, "=")
		if name == f.options.Name || f.options.Name == "" && name == m.Name() {
			return fmt.Errorf("--adapter %s has the model's own name: rename it, or give the model another with --name", name)
		}
		if f.options.Adapters[name], err = m.LoadAdapter(paths[name]); err != nil {
			return fmt.Errorf("--adapter %s: %w", name, err)
		}
	}
	return nil
}

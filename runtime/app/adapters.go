package app

import (
	"context"

	"github.com/seam/seam/internal/system/mapfile"
	"github.com/seam/seam/runtime/llm"
)

// SetAdapter reads the LoRA adapter at path, a PEFT folder or a GGUF file, and lets requests choose it by a
// name. It replaces any of that name, and with an empty path only removes that. Answers under way keep theirs.
func (m *Model) SetAdapter(name, path string) error {
	t, err := m.Text()
	switch {
	case err != nil:
		return err
	case name == "":
		return Errorf(BadArgument, "an adapter needs a name")
	case path == "":
		m.adapters.Delete(name)
		return nil
	}
	a, err := t.LoadAdapter(path)
	if is[mapfile.OpenError](err) {
		return kindError{BadFile, err}
	} else if err == nil {
		m.adapters.Store(name, a)
	}
	return blameCaller(context.Background(), err)
}

func (m *Model) adapter(name string) (*llm.Adapter, error) {
	found, _ := m.adapters.Load(name)
	a, ok := found.(*llm.Adapter)
	if !ok && name != "" {
		return nil, Errorf(BadArgument, "no adapter is named %q; load it first", name)
	}
	return a, nil
}

package llm

import (
	"github.com/seam/seam/ir/lora"
	"github.com/seam/seam/runtime/adapter"
)

// Adapter is a LoRA adapter that requests to one Model can choose. It holds only memory, and needs no closing.
type Adapter struct {
	model  *Model
	fitted *lora.Adapter
}

// LoadAdapter reads a PEFT folder or a GGUF adapter, for Request.Adapter. Nothing is compiled, and
// requests go on meanwhile. An adapter that the model cannot apply as it was compiled is refused.
func (m *Model) LoadAdapter(path string) (*Adapter, error) {
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer m.leave()
	fitted, err := adapter.Open(m.source, path)
	if err == nil {
		err = m.stepper.LoadAdapted()
	}
	if err != nil {
		return nil, err
	}
	return &Adapter{m, fitted}, nil
}

func (a *Adapter) weights() *lora.Adapter {
	if a == nil {
		return nil
	}
	return a.fitted
}

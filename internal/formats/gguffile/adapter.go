package gguffile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Adapter returns the settings of a LoRA adapter. An alpha of 0 means a scale of 1.
func (f *File) Adapter() (architecture string, alpha float64, _ error) {
	text := func(key string) string {
		texts, _ := f.Values[key].Texts()
		return append(texts, "")[0]
	}
	if text("adapter.type") != "lora" {
		return "", 0, errors.New("it is not a LoRA adapter: its key adapter.type is not \"lora\"")
	}
	known := []string{"adapter.type", "adapter.lora.alpha", "adapter.lora.task_name", "adapter.lora.prompt_prefix"}
	for _, key := range slices.Sorted(maps.Keys(f.Values)) {
		if strings.HasPrefix(key, "adapter.") && !slices.Contains(known, key) {
			return "", 0, fmt.Errorf("the key %s is unknown, and may change the result", key)
		}
	}
	numbers, ok := f.Values["adapter.lora.alpha"].Numbers()
	if !ok || len(numbers) > 1 {
		return "", 0, errors.New("the key adapter.lora.alpha is not one number: convert the adapter again")
	}
	return text("general.architecture"), append(numbers, 0)[0], nil
}

package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/seam/seam/ir"
)

// Limits on a language model, far above what real ones need.
const (
	maxContext     = 1 << 24
	maxCacheLayers = 1 << 12
	maxCacheWidth  = 1 << 16 // heads times their size
)

// Check verifies a compiled model's graphs and plans, which kernels trust.
func (m *Model) Check() error {
	if len(m.Entries) == 0 {
		return errors.New("the model has no entry")
	}
	for _, e := range m.Entries {
		err := ir.Verify(e.Graph)
		if err == nil {
			err = e.Plan.Check(len(e.Graph.Nodes))
		}
		if err == nil {
			err = e.Envelope.Check(e.Graph)
		}
		if err != nil {
			return fmt.Errorf("entry %q: %w", e.Name, err)
		}
	}
	if m.Language != nil {
		return m.Language.check()
	}
	return nil
}

func (l *Language) check() error {
	if min(l.Context, l.Chunk) < 1 || max(l.Context, l.Chunk) > maxContext {
		return fmt.Errorf("a context of %d or a chunk of %d is outside 1 to %d", l.Context, l.Chunk, maxContext)
	}
	if !slices.Contains([]CacheType{"", CacheF16, CacheInt8, CacheInt4, CacheMixed}, l.CacheType) {
		return fmt.Errorf("unknown KV cache type %q", l.CacheType)
	}
	if len(l.Cache.Layers) > maxCacheLayers {
		return fmt.Errorf("a KV cache of %d layers is over the limit of %d", len(l.Cache.Layers), maxCacheLayers)
	}
	for _, layer := range l.Cache.Layers {
		if width := ir.Count([]int{layer.Heads, layer.Dim}); width < 1 || width > maxCacheWidth {
			return fmt.Errorf("a KV cache of %d heads of size %d is out of range", layer.Heads, layer.Dim)
		}
	}
	return nil
}

package gguf

import (
	"cmp"
	"fmt"

	"github.com/seam/seam/frontend/internal/checkpoint"
)

const defaultRoPEBase = 10000

// readRoPE reads the rope keys, and takes the tensors of factors out of the checkpoint.
func readRoPE(s settings, c *checkpoint.Checkpoint) *checkpoint.RoPE {
	r := &checkpoint.RoPE{
		Dims:            s.integer(s.key("rope.dimension_count"), c.Config.HeadDim),
		Base:            s.number(s.key("rope.freq_base"), defaultRoPEBase),
		Gain:            s.number(s.key("rope.scaling.attn_factor"), 1),
		Factor:          cmp.Or(s.optional("rope.scaling.factor"), s.optional("rope.scale_linear"), 1),
		OriginalContext: s.integer(s.key("rope.scaling.original_context_length"), c.Config.TrainedContext),
		Divisors:        takeFactors(s, c, "rope_freqs.weight"),
	}
	if r.Divisors == nil {
		r.Divisors, r.LongDivisors = takeFactors(s, c, "rope_factors_short.weight"), takeFactors(s, c, "rope_factors_long.weight")
	}
	s.has(s.key("rope.scaling.finetuned")) // a remark that changes nothing
	switch scaling := s.text(s.key("rope.scaling.type"), "linear"); scaling {
	case "linear", "longrope":
	case "none":
		r.Factor = 1
	case "yarn":
		readYaRN(s, r)
		c.Config.TrainedContext = max(c.Config.TrainedContext, r.StretchedContext())
	default:
		s.fail(fmt.Errorf("the key %s is %q; Seam knows none, linear, yarn and longrope", s.key("rope.scaling.type"), scaling))
	}
	return r
}

func readYaRN(s settings, r *checkpoint.RoPE) {
	r.YaRN = &checkpoint.YaRN{
		BetaFast: cmp.Or(s.optional("rope.scaling.yarn_beta_fast"), 32),
		BetaSlow: cmp.Or(s.optional("rope.scaling.yarn_beta_slow"), 1),
		Truncate: s.flag(s.key("rope.scaling.yarn_truncate"), true),
	}
	r.Gain *= s.number(s.key("rope.scaling.yarn_attn_factor"), checkpoint.YaRNGain(r.Factor, 1))
	s.expect(s.key("rope.scaling.yarn_ext_factor"), 1)
	s.expect(s.key("rope.scaling.yarn_log_multiplier"), 0)
}

// takeFactors reads and removes a tensor that has a factor for each rotated pair, if it is there.
func takeFactors(s settings, c *checkpoint.Checkpoint, name string) []float64 {
	t := c.Tensors[name]
	if t == nil {
		return nil
	}
	delete(c.Tensors, name)
	if len(t.Shape) != 1 || t.Cols() > c.Config.HeadDim {
		s.fail(fmt.Errorf("the tensor %s has shape %v, which does not fit heads of %d", name, t.Shape, c.Config.HeadDim))
		return nil
	}
	factors, err := t.Plain().Load()
	if err != nil {
		s.fail(err)
		return nil
	}
	return factors.Floats()
}

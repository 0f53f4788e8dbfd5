package quantized

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/seam/seam/frontend/internal/checkpoint"
	"github.com/seam/seam/internal/formats/safetensors"
	"github.com/seam/seam/ir"
)

// activationScales matches the tensors that serve only to round activations or the KV cache.
var activationScales = regexp.MustCompile(
	`[._](activation_scale|input_(global_scale|scale|scale_ub|zero_point))$|\.(output|[qkv])_(scale|zero_point)$`)

// Take removes from a folder's tensors those that make up quantized weights, and returns the weights by the
// names that they have in the unquantized model. It reads no codes.
func (c *Config) Take(tensors map[string]*safetensors.Tensor) (map[string]*checkpoint.Tensor, error) {
	var all []*matrix
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t, p := tensors[name], &parts{tensors: tensors}
		var m *matrix
		switch grouped := c.method == "awq" || c.method == "gptq"; {
		case t == nil:
		case len(c.Unapplied) > 0 && activationScales.MatchString(name):
			delete(tensors, name)
		case grouped && strings.HasSuffix(name, ".qweight"):
			p.prefix = strings.TrimSuffix(name, "qweight")
			m = c.transposed(p)
		case !grouped && strings.HasSuffix(name, ".weight_packed"):
			p.prefix = strings.TrimSuffix(name, "_packed")
			m = c.rowMajor(p, p.required("_packed", "I32", "U8"))
		case !grouped && !strings.Contains(name, "_scale") && !strings.HasSuffix(name, "_zero_point") &&
			(strings.HasPrefix(t.DType, "F8") || t.DType == "I8" || tensors[name+"_scale"] != nil || tensors[name+"_scale_inv"] != nil):
			p.prefix = name
			m = c.rowMajor(p, p.required("", "F8_E4M3", "I8"))
		}
		if m != nil && tensors[m.name] != nil {
			p.fail("the weight %s is there twice, once quantized", m.name)
		}
		if p.err != nil {
			return nil, p.err
		}
		if m != nil {
			all = append(all, m)
		}
	}
	// All weights of a scheme get one layout, so that they can be stacked.
	centred := !slices.ContainsFunc(all, (*matrix).isOffCentre)
	weights := map[string]*checkpoint.Tensor{}
	for _, m := range all {
		weights[m.name] = m.tensor(centred)
	}
	return weights, nil
}

// awqPlaces gives the place of each of eight consecutive rows in a word of AWQ.
var awqPlaces = [8]int{0, 4, 1, 5, 2, 6, 3, 7}

// transposed reads a weight of AWQ or GPTQ, whose tensors have the inputs on their first axis.
func (c *Config) transposed(p *parts) *matrix {
	codes, zeros, scales := p.required("qweight", "I32"), p.required("qzeros", "I32"), p.required("scales", "F16", "BF16", "F32")
	groups := p.optional("g_idx", "I32", "I64")
	if p.err == nil && (len(codes.Shape) != 2 || len(scales.Shape) != 2) {
		p.fail("the tensors %s and %s are not both matrices", codes.name, scales.name)
	}
	if p.err != nil {
		return nil
	}
	m := &matrix{name: p.prefix + "weight", scheme: c.schemes[0], zeroBias: c.zeroBias}
	rows, cols, place := scales.Shape[1], codes.Shape[0], func(r int) int { return r }
	if c.method == "awq" {
		place = func(r int) int { return r&^7 + awqPlaces[r&7] }
		p.expect(codes, cols, wordsFor(rows, m.bits))
		m.codes = func(r int, dst []uint8) { inRows(codes, m.bits).across(place(r), dst) }
	} else {
		if cols = cols * 32 / m.bits; groups != nil {
			cols = groups.count()
		}
		p.expect(codes, wordsFor(cols, m.bits), rows)
		m.codes = inColumns(codes, m.bits).along
	}
	m.shape = []int{rows, cols}
	_, across := m.grid()
	p.expect(scales, across, rows)
	if p.expect(zeros, across, wordsFor(rows, m.bits)); p.err != nil {
		return nil
	}
	m.scale = func(r, g int) float32 { return scales.scale(g*rows + r) }
	m.zeros = func(r int, dst []uint8) { inRows(zeros, m.bits).across(place(r), dst) }
	m.sortColumns(p, groups)
	return m
}

// rowMajor reads a weight of compressed-tensors or FP8.
func (c *Config) rowMajor(p *parts, codes *stored) *matrix {
	scales := cmp.Or(p.optional("_scale_inv", scaleTypes...), p.optional("_scale", scaleTypes...))
	shape, groups := p.optional("_shape", "I64", "I32"), p.optional("_g_idx", "I32", "I64")
	zeros, divisor := p.optional("_zero_point", "I32", "I8", "F8_E4M3"), p.optional("_global_scale", "F32")
	switch {
	case p.err != nil:
	case scales == nil:
		p.fail("the tensor %s_scale is missing", p.prefix)
	case len(codes.Shape) != 2 && (len(codes.Shape) != 3 || codes.DType == "I32"):
		p.fail("tensor %s has the shape %v, and is no matrix", codes.name, codes.Shape)
	case codes.DType == "I32" && (shape == nil || shape.count() != 2):
		p.fail("the tensor %s_shape is missing, or has no two lengths", p.prefix)
	case divisor != nil && divisor.count() != 1:
		p.fail("tensor %s has more than one scale", divisor.name)
	}
	if p.err != nil {
		return nil
	}
	m := &matrix{name: p.prefix, shape: slices.Clone(codes.Shape)}
	switch codes.DType {
	case "I32":
		m.shape = shape.integers()
	case "U8":
		m.shape[len(m.shape)-1] *= 2
	}
	if !slices.ContainsFunc(c.schemes, func(s scheme) bool { m.scheme = s; return m.fits(codes, scales, zeros) }) {
		p.fail("no scheme of quantization_config fits %s, which is %v of %s with scales %v%s", codes.name, codes.Shape, codes.DType,
			scales.Shape, map[bool]string{true: " and no zero points", false: " and zero points"}[zeros == nil])
		return nil
	}
	_, across := m.grid()
	m.scale = func(r, g int) float32 { return scales.scale(m.scaleRow(r)*across + g) }
	if divisor != nil {
		undivided, by := m.scale, divisor.scale(0)
		m.scale = func(r, g int) float32 { return undivided(r, g) / by }
	}
	m.codes = m.rowsOf(codes)
	if m.hasZeros {
		m.readZeros(p, zeros)
	}
	m.sortColumns(p, groups)
	return m
}

// fits reports whether the matrix's scheme would give these tensors.
func (m *matrix) fits(codes, scales, zeros *stored) bool {
	cols := m.columns()
	holds := map[string]bool{
		"I8": m.number == integer, "F8_E4M3": m.number == fp8, "U8": m.number == nvfp4 || m.number == mxfp4,
		"I32": m.number == integer && m.shape[0] == codes.Shape[0] && cols > 0 && cols <= 32*codes.Shape[1] && wordsFor(cols, m.bits) == codes.Shape[1],
	}
	if !holds[codes.DType] || m.hasZeros && zeros == nil || !m.hasZeros && zeros != nil && !IsZero(zeros.Tensor) ||
		m.number == mxfp4 && scales.DType != "U8" && scales.DType != "F8_E8M0" {
		return false
	}
	down, across := m.grid()
	return scales.count() == down*across && (len(scales.Shape) < 2 || scales.Shape[len(scales.Shape)-1] == across)
}

func (m *matrix) rowsOf(codes *stored) func(r int, dst []uint8) {
	switch cols := m.columns(); codes.DType {
	case "I32":
		return inRows(codes, m.bits).along
	case "U8":
		return func(r int, dst []uint8) {
			for i, pair := range codes.Data[r*cols/2:][:cols/2] {
				dst[2*i], dst[2*i+1] = pair&15, pair>>4
			}
		}
	case "I8":
		return func(r int, dst []uint8) { m.unsigned(dst, codes.Data[r*cols:]) }
	default:
		return func(r int, dst []uint8) { copy(dst, codes.Data[r*cols:]) }
	}
}

func (m *matrix) unsigned(dst, signed []uint8) {
	for i := range dst {
		dst[i] = signed[i] + 1<<(m.bits-1)
	}
}

func (m *matrix) readZeros(p *parts, zeros *stored) {
	down, across := m.grid()
	switch {
	case zeros.DType == "I32" && slices.Equal(zeros.Shape, []int{wordsFor(down, m.bits), across}):
		m.zeros = func(r int, dst []uint8) { inColumns(zeros, m.bits).across(m.scaleRow(r), dst) }
	case zeros.DType == "I8" && ir.Count(zeros.Shape) == down*across:
		m.zeros = func(r int, dst []uint8) { m.unsigned(dst, zeros.Data[m.scaleRow(r)*across:]) }
	default:
		p.fail("tensor %s, which is %v of %s, has no zero point for each scale", zeros.name, zeros.Shape, zeros.DType)
	}
}

package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seam/seam/backends/cpu/internal/isa"
	"github.com/seam/seam/backends/cpu/internal/vec"
	"github.com/seam/seam/ir/layout"
)

const guard = -12345

// shapes are rows, columns and depths that between them reach every tile.
var shapes = [][3]int{
	{1, 1, 1}, {1, 64, 9}, {2, 129, 401}, {3, 5, 0}, {13, 12, 7}, {13, 16, 3}, {11, 24, 16}, {11, 31, 5},
	{19, 40, 33}, {11, 48, 2}, {5, 70, 1100}, {23, 127, 18}, {13, 37, 2105}, {14, 20, 0}, {32, 32, 4}, {67, 65, 22},
}

func eachLevel(t *testing.T, test func(t *testing.T, w *Worker)) {
	for _, level := range isa.Available() {
		w := NewWorker(level)
		if level >= isa.SME { // so that small shapes reach the matrix unit
			w.outer.repays = func(_ Part, steps int) bool { return steps > 0 }
		}
		if level != isa.SMEBlocks { // which differs only in package qgemm
			t.Run(level.String(), func(t *testing.T) { test(t, w) })
		}
	}
}

func random(n int) []float32 {
	r, x := rand.New(rand.NewPCG(uint64(n), 2)), make([]float32, n)
	for i := range x {
		x[i] = float32(r.IntN(255)-127) / 64 // exact in 16 bits
	}
	return x
}

func packed(t testing.TB, format Format, weights []float32, rows, depth int) Weights {
	name := map[Format]layout.Name{F32: layout.F32x32, F16: layout.F16x32, BF16: layout.BF16x32}[format]
	data, err := layout.Pack(name, rows, depth, func(r int, dst []float32) { copy(dst, weights[r*depth:]) })
	require.NoError(t, err)
	return Weights{Data: data, Format: format, Rows: rows, Depth: depth}
}

func TestMultiply(t *testing.T) {
	acts := map[Format]vec.Activation{F16: {Function: vec.Clip, Alpha: -1, Beta: 9}, BF16: {Function: vec.Abs}}
	eachLevel(t, func(t *testing.T, w *Worker) {
		for _, shape := range shapes {
			m, n, k := shape[0], shape[1], shape[2]
			a, b, bias, residual := random(m*(k+1)), random(n*k), random(n), random(m*n)
			for _, format := range []Format{F32, F16, BF16} {
				got := slices.Repeat([]float32{guard}, m*(n+20))
				want := slices.Clone(got)
				for i := range m * n {
					sum := bias[i%n] + residual[i] // every sum is exact
					for j := range k {
						sum += a[i/n*(k+1)+j] * b[i%n*k+j]
					}
					want[i/n*(n+20)+i%n] = map[Format]float32{F32: sum, F16: min(max(sum, -1), 9), BF16: max(sum, -sum)}[format]
				}
				w.Multiply(&Product{A: a, AStride: k + 1, B: packed(t, format, b, n, k), Bias: bias,
					Residual: residual, ResidualStride: n, Act: acts[format], C: got, CStride: n + 20}, Part{0, m, 0, n})
				require.Equal(t, want, got, "shape %v, format %d", shape, format)
			}
		}
	})
}

func TestFP8GivesTheBitsOfItsValuesAsFloat32(t *testing.T) {
	eachLevel(t, func(t *testing.T, w *Worker) {
		for _, shape := range [][4]int{{1, 0, 70, 401}, {7, 5, 64, 45}, {2, 32, 33, 32}} {
			m, first, n, k := shape[0], shape[1], shape[2], shape[3]
			data, err := layout.PackCodes(layout.FP8, first+n, k, func(r int, row *layout.Row) {
				for c := range row.Codes {
					row.Codes[c] = uint8((r*31+c)%127 | c/3%2<<7) // all but the NaNs
				}
				copy(row.Scales, random(r+20))
			})
			require.NoError(t, err)
			values := make([]float32, n*k)
			for r := range n {
				layout.UnpackRow(layout.FP8, data, first+n, k, first+r, values[r*k:])
			}
			multiply := func(b Weights) []float32 {
				p := Product{A: random(m * k), AStride: k, B: b, C: make([]float32, m*n), CStride: n}
				w.Multiply(&p, Part{0, m, 0, n})
				return p.C
			}
			all := Weights{Data: data, Format: FP8, Rows: first + n, Depth: k}
			require.Equal(t, multiply(packed(t, F32, values, n, k)), multiply(all.From(first, n)), "shape %v", shape)
		}
	})
}

func TestARowDoesNotDependOnTheOthersOrOnTheParts(t *testing.T) {
	const m, n, k = 29, 133, 800
	a, b := random(m*k), random(n*k)
	for i := range a {
		a[i] /= 3
	}
	eachLevel(t, func(t *testing.T, w *Worker) {
		for _, format := range []Format{F32, F16} {
			p := Product{A: a, AStride: k, B: packed(t, format, b, n, k), Act: vec.Activation{Function: vec.SiLU}, CStride: n}
			want, got := make([]float32, m*n), make([]float32, m*n)
			p.C = want
			for row := range m {
				w.Multiply(&p, Part{row, 1, 0, n})
			}
			p.C = got
			g := Divide(m, n, k, 3, false)
			for i := range g.Parts() {
				w.Multiply(&p, g.Part(i))
			}
			require.Equal(t, want, got)
		}
	})
}

func TestPackingMatchesTheLayout(t *testing.T) {
	eachLevel(t, func(t *testing.T, w *Worker) {
		for _, shape := range shapes {
			n, k := shape[1], max(shape[2], 1)
			x, transposed := random(n*k), make([]float32, n*k)
			vec.TransposeAny(transposed, x, vec.Block{N: k, Rows: n, DstStride: n, XStride: k})
			var byRows, byColumns Weights
			byRows.Reserve(new([]float32), n, k)
			byColumns.Reserve(new([]float32), n, k)
			w.PackRows(&byRows, x, k)
			w.PackColumns(&byColumns, transposed, n)
			require.Equal(t, packed(t, F32, x, n, k), byRows)
			require.Equal(t, byRows, byColumns)
		}
	})
}

// intCase is a product whose elements are given by functions of their flat indices.
type intCase struct {
	m, n, k    int
	input      vec.Encoding
	a, b, zero func(i int) int32
}

func (c intCase) product(w *Worker) (*IntProduct, []int64) {
	wide := make([]float32, c.m*c.k)
	for i := range wide {
		wide[i] = float32(c.a(i))
	}
	p := &IntProduct{A: make([]byte, len(wide)*c.input.Kind.Bytes()), AStride: c.k, Input: c.input, B: &Codes{}, CStride: c.n}
	w.vec.Narrow(vec.Encoding{Kind: c.input.Kind, Scale: 1}, p.A, wide, vec.Run(len(wide)))
	w.PackCodes(p.B, c.n, c.k, func(row int, dst []int8) int32 {
		for j := range dst {
			dst[j] = int8(c.b(row*c.k + j))
		}
		return c.zero(row)
	})
	sums := make([]int64, c.m*c.n)
	for i := range sums {
		for j := range c.k {
			sums[i] += int64(c.a(i/c.n*c.k+j)-c.input.Zero) * int64(c.b(i%c.n*c.k+j)-c.zero(i%c.n))
		}
	}
	return p, sums
}

func always(x int32) func(int) int32 { return func(int) int32 { return x } }

func scattered(kind vec.Kind) func(int) int32 {
	return func(i int) int32 { return kind.Lowest() + int32(uint32(i*i+7)*2654435761>>(32-8*kind.Bytes())) }
}

func TestIntegerSumsAreExact(t *testing.T) {
	eachLevel(t, func(t *testing.T, w *Worker) {
		for _, shape := range shapes {
			for _, kind := range []vec.Kind{vec.U8, vec.I8, vec.U16, vec.I16} {
				for _, zero := range []func(int) int32{always(0), scattered(vec.I8)} {
					c := intCase{shape[0], shape[1], shape[2], vec.Encoding{Kind: kind, Zero: 101}, scattered(kind), scattered(vec.I8), zero}
					p, sums := c.product(w)
					got := slices.Repeat([]int32{guard}, len(sums)+20)
					want := slices.Clone(got)
					for i, sum := range sums {
						want[i] = int32(sum)
					}
					p.C = vec.As[byte](got)
					w.MultiplyInts(p, Part{0, c.m, 0, c.n})
					require.Equal(t, want, got, "shape %v, kind %d", shape, kind)
				}
			}
		}
	})
}

func TestLargePairsDoNotSaturate(t *testing.T) {
	// rarely has the greatest byte in one pair of so many, and small ones in the rest.
	rarely := func(pairs int) func(int) int32 {
		return func(i int) int32 {
			if i/2%pairs == 0 {
				return 255
			}
			return scattered(vec.U8)(i) / 2
		}
	}
	// peaks has the greatest byte in one place of so many, among the greatest that four may sum to safely.
	peaks := func(apart int) func(int) int32 {
		return func(i int) int32 {
			if i%apart == 20 {
				return 255
			}
			return 64
		}
	}
	// spikes has two of the greatest bytes at times, among bytes so small that long spans are safe.
	spikes := func(small int32, apart int) func(int) int32 {
		return func(i int) int32 {
			if i%apart < 2 {
				return 255
			}
			return small
		}
	}
	sevenBits := func(i int) int32 { return []int32{64, 64, -64, -64, 127, 1}[i%6] }
	eachLevel(t, func(t *testing.T, w *Worker) {
		input := vec.Encoding{Kind: vec.U8, Scale: 1, Zero: 3}
		for _, c := range []intCase{
			{13, 70, 3300, input, rarely(211), scattered(vec.I8), always(0)},
			{13, 70, 3300, input, rarely(3), scattered(vec.I8), always(0)},
			{7, 33, 150, input, rarely(211), always(-128), always(0)},
			{13, 70, 3304, input, peaks(331), scattered(vec.I8), always(0)},
			{21, 33, 152, input, peaks(211), always(-128), always(0)},
			{7, 33, 24, input, peaks(97), always(127), always(0)},
			{13, 70, 4608, input, spikes(1, 9001), always(127), always(0)},
			{14, 70, 4608, input, spikes(24, 5003), always(-128), always(0)},
			{10, 33, 1552, input, spikes(60, 2003), always(127), always(0)},
			{7, 33, 150, input, always(255), sevenBits, always(0)},
			{7, 33, 150, input, always(255), always(65), always(0)},
		} {
			p, sums := c.product(w)
			w.Complete(p.B, c.zero)
			got, want := make([]float32, len(sums)), make([]float32, len(sums))
			for i, sum := range sums {
				want[i] = float32(sum)
			}
			p.Scales, p.C = slices.Repeat([]float32{1}, c.n), vec.As[byte](got)
			w.MultiplyInts(p, Part{0, c.m, 0, c.n})
			require.Equal(t, want, got)
		}
	})
}

func TestScaledSumsNeverWrap(t *testing.T) {
	eachLevel(t, func(t *testing.T, w *Worker) {
		for _, c := range []intCase{
			{7, 3, 70000, vec.Encoding{Kind: vec.U8}, always(255), always(-128), always(0)},
			{1, 3, 70000, vec.Encoding{Kind: vec.U8, Zero: 255}, always(0), always(-128), always(127)},
			{7, 3, 1016, vec.Encoding{Kind: vec.U16, Zero: 65535}, always(0), always(-128), always(0)},
			{7, 3, 1024, vec.Encoding{Kind: vec.U16, Zero: 65535}, always(0), always(-128), always(127)},
		} {
			p, sums := c.product(w)
			got := make([]float32, len(sums))
			p.Input.Scale, p.Scales, p.C = 0.5, []float32{2, 2, 2}, vec.As[byte](got)
			w.MultiplyInts(p, Part{0, c.m, 0, c.n})
			require.Greater(t, math.Abs(float64(sums[0])), float64(math.MaxInt32))
			for i, sum := range sums {
				require.InEpsilon(t, sum, got[i], 1e-5)
			}
		}
	})
}

func TestRequantizedResults(t *testing.T) {
	eachLevel(t, func(t *testing.T, w *Worker) {
		for _, shape := range shapes {
			input := vec.Encoding{Kind: vec.U8, Scale: 0x1p-7, Zero: 90}
			c := intCase{shape[0], shape[1], shape[2], input, scattered(vec.U8), scattered(vec.I8), always(0)}
			p, sums := c.product(w)
			p.Scales, p.Bias, p.Act = make([]float32, c.n), random(c.n), vec.Activation{Function: vec.Clip, Alpha: -20, Beta: 1000}
			for i := range p.Scales {
				p.Scales[i] = 0x1p-4 / float32(int(1)<<(i%3))
			}
			for _, out := range []vec.Encoding{{Kind: vec.U8, Scale: 0.5, Zero: 101}, {Kind: vec.I16, Scale: 0.5, Zero: -301}} {
				size := out.Kind.Bytes()
				p.Output, p.C = &out, make([]byte, size*len(sums)+20)
				want, highest := slices.Clone(p.C), out.Kind.Lowest()+1<<(8*size)-1
				for i, sum := range sums {
					code := min(int32(math.RoundToEven(2*min(max(float64(sum)*0x1p-7*float64(p.Scales[i%c.n])+float64(p.Bias[i%c.n]), -20), 1000)))+out.Zero, highest)
					copy(want[size*i:][:size], []byte{byte(code), byte(code >> 8)})
				}
				w.MultiplyInts(p, Part{0, c.m, 0, c.n})
				require.Equal(t, want, p.C, "shape %v, kind %d", shape, out.Kind)
			}
		}
	})
}

func TestPartsCoverTheResultOnce(t *testing.T) {
	for _, rows := range []int{0, 1, 7, 49, 197, 3136} {
		for _, columns := range []int{0, 1, 64, 200, 1000} {
			for _, threads := range []int{1, 2, 3, 64} {
				g, covered := Divide(rows, columns, 4096, threads, rows%2 == 0), make([]byte, rows*columns)
				if threads > 2 {
					g = DivideUnevenly(isa.NEON, rows, columns, 4096, 1, threads, rows%2 == 0)
				}
				for i := range g.Parts() {
					p := g.Part(i)
					require.Positive(t, p.Rows*p.Columns)
					for j := range p.Rows * p.Columns {
						covered[(p.Row+j/p.Columns)*columns+p.Column+j%p.Columns]++
					}
				}
				require.False(t, slices.ContainsFunc(covered, func(times byte) bool { return times != 1 }))
			}
		}
	}
}

func BenchmarkMultiply(b *testing.B) {
	for _, level := range isa.Available()[1:] {
		for _, shape := range [][3]int{{197, 3072, 768}, {197, 768, 3072}, {192, 256, 64}, {49, 512, 2048}} {
			m, n, k := shape[0], shape[1], shape[2]
			w, part := NewWorker(level), Part{0, m, 0, n}
			floats := Product{A: random(m * k), AStride: k, CStride: n, C: vec.Scratch(new([]float32), m*n)}
			floats.B.Reserve(new([]float32), n, k)
			w.PackRows(&floats.B, random(n*k), k)
			ints := IntProduct{A: make([]byte, m*k), AStride: k, Input: vec.Encoding{Kind: vec.U8, Scale: 1}, B: &Codes{},
				Scales: random(n), C: make([]byte, m*n), CStride: n, Output: &vec.Encoding{Kind: vec.U8, Scale: 1}}
			w.PackCodes(ints.B, n, k, func(int, []int8) int32 { return 0 })
			measure := func(name string, multiply func()) {
				b.Run(fmt.Sprint(level, "/", name, shape), func(b *testing.B) {
					for b.Loop() {
						multiply()
					}
					b.ReportMetric(2*float64(m*n*k*b.N)/float64(b.Elapsed()), "Gop/s")
				})
			}
			measure("f32", func() { w.Multiply(&floats, part) })
			measure("u8", func() { w.MultiplyInts(&ints, part) })
		}
	}
}

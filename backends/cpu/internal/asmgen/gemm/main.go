// Command gemm writes the assembly of package gemm.
package main

//go:generate go run .

import (
	"fmt"
	"log"

	"github.com/seam/seam/backends/cpu/internal/asmgen/simd"
)

const (
	panelColumns = 32
	tallest      = 6
	widest       = 4 // vectors
)

// method is one way to multiply. Its name is a constant of package gemm.
type method struct {
	name    string
	weights simd.Kind
	integer bool
	step    func(f *simd.Func, sum, weights, a simd.Vec)

	windowed   bool // a table says where each row starts, and a row is several runs
	span       int  // steps that are summed in int16, on AVX2
	byMatrices bool // pairs of steps use Arm's SMMLA
	joined     bool // both operands are stored as SMMLA takes them
}

var (
	single = method{name: "single", step: (*simd.Func).AccumulateScalar}
	window = method{name: "windowed", step: single.step, windowed: true}
	half   = method{name: "half", weights: simd.F16, step: single.step}
	brain  = method{name: "brain", weights: simd.U16, step: single.step}
	pairs  = method{name: "pairs", integer: true, step: func(f *simd.Func, sum, w, a simd.Vec) { f.Dot2(sum, w, a, false) }}
	fused  = method{name: "fusedPairs", integer: true, step: func(f *simd.Func, sum, w, a simd.Vec) { f.Dot2(sum, w, a, true) }}
	quads  = method{name: "quads", integer: true, step: (*simd.Func).Dot4}
	octets = method{name: "octets", integer: true, step: quads.step, byMatrices: true}
	joined = method{name: "joinedOctets", integer: true, byMatrices: true, joined: true}
)

// tallest returns the rows of the method's tallest tile. Spans need a second register for each sum.
func (m method) tallest() int {
	if m.span > 0 {
		return 3
	}
	return tallest
}

func main() {
	err := simd.Generate("../../gemm", func(file *simd.File) {
		methods := map[simd.Target][]method{
			simd.AVX2:   {single, window, pairs, quads},
			simd.AVX512: {single, window, pairs, fused, quads},
			simd.NEON:   {single, window, pairs, quads, octets, joined},
		}
		for _, m := range methods[file.Target] {
			for _, rows := range []int{1, 2, 4, tallest} {
				for vectors := 1; vectors <= widest && (rows+1)*vectors+2 <= file.Registers; vectors++ {
					defineTile(file, m, rows, vectors)
				}
			}
		}
		if file.Target == simd.AVX2 {
			// Floats need no register for a product, so their tiles can span a whole panel.
			for _, shape := range [][2]int{{3, 4}, {4, 3}} {
				defineTile(file, single, shape[0], shape[1])
				defineTile(file, window, shape[0], shape[1])
			}
			for _, span := range []int{1, 2, 4} {
				m := method{name: fmt.Sprint("quadsBy", span), integer: true, span: span}
				for _, rows := range []int{1, 2, m.tallest()} {
					defineTile(file, m, rows, 1)
					defineTile(file, m, rows, 2)
				}
			}
			defineSaturation(file)
		}
		for _, m := range []method{half, brain} {
			defineTile(file, m, 1, widest)
			defineTile(file, m, 2, widest)
		}
		if file.Target == simd.NEON {
			defineJoinRows(file)
			defineJoinSteps(file)
			defineEncodeSquares(file)
		}
		defineRow(file)
		defineSpread(file)
		defineUnpack(file)
		defineDequantize(file)
		defineWidenFloat8(file)
	})
	if err != nil {
		log.Fatal(err)
	}
}

func defineTile(file *simd.File, m method, rows, vectors int) {
	file.Define(fmt.Sprintf("%s%dx%d", m.name, rows, vectors), fmt.Sprintf("k.tiles[%s][%d][%d]", m.name, rows, vectors),
		"(t *tile)", func(f *simd.Func) { tile{f, m, f.Struct("t", "tile"), rows, vectors}.write() })
}

package vec

import "math"

// Function is a function of one number. Each keeps NaN, and is accurate to a few parts in 1e7, near 0
// too. GELU's relative error grows to 1e-4 where it is below 1e-8, and Sigmoid is 0 below 1e-38.
type Function uint8

// The functions.
const (
	Identity Function = iota
	Abs
	Sqrt
	Reciprocal
	Exp
	Sigmoid
	Tanh
	Erf
	GELU
	GELUTanh
	SiLU
	HardSwish
	RoundHalf   // to the HTP's fp16: ties to even, and nothing beyond 131008
	Affine      // Alpha*x + Beta
	Clip        // to [Alpha, Beta]
	HardSigmoid // Alpha*x + Beta, clipped to [0, 1]
	LeakyReLU   // Alpha*x where x is negative
	functionCount
)

// Activation is a function with its parameters. The zero value is the identity.
type Activation struct {
	Function    Function
	Alpha, Beta float32
}

// Apply writes the activation of each element of x to dst.
func (k *Kernels) Apply(a Activation, dst, x []float32) { k.ApplyBlock(a, dst, x, Run(len(x))) }

// ApplyBlock is Apply on a block.
func (k *Kernels) ApplyBlock(a Activation, dst, x []float32, b Block) {
	b.check(len(dst), len(x))
	k.functions[a.Function](dst, x, b.N, b.Rows, b.DstStride, b.XStride, a.Alpha, a.Beta)
}

// Scale writes x times factor to dst.
func (k *Kernels) Scale(dst, x []float32, factor float32) {
	k.Apply(Activation{Affine, factor, negativeZero}, dst, x)
}

// negativeZero is the addend that changes no number, not even the sign of a zero.
var negativeZero = math.Float32frombits(1 << 31)

// Operator is a function of two numbers. Each keeps a NaN that it uses.
type Operator uint8

// The operators.
const (
	Add Operator = iota
	Sub
	Mul
	Div
	Max
	Min
	PReLU // a*b where a is negative, else a
	operatorCount
)

// Form says which operand, if any, has one element for a whole row.
type Form uint8

// The forms.
const (
	Vectors Form = iota
	ScalarLeft
	ScalarRight
)

// Pairing is Rows rows of N results, whose operands' rows start AStride and BStride elements apart.
type Pairing struct {
	Form                      Form
	N, Rows, AStride, BStride int
}

// Combine writes the operator of each pair of elements to all of dst.
func (k *Kernels) Combine(op Operator, dst, a, b []float32) {
	k.operators[op][Vectors](dst, a[:len(dst):len(a)], b[:len(dst):len(b)], len(dst), 1, 0, 0)
}

// CombineRows is Combine with broadcasting. The rows of dst follow each other.
func (k *Kernels) CombineRows(op Operator, dst, a, b []float32, p Pairing) {
	if p.N == 0 {
		return
	}
	aLength, bLength := p.N, p.N
	switch p.Form {
	case ScalarLeft:
		aLength = 1
	case ScalarRight:
		bLength = 1
	}
	if p.N*p.Rows > len(dst) || extent(aLength, p.Rows, p.AStride) > len(a) || extent(bLength, p.Rows, p.BStride) > len(b) {
		panic("vec: a pairing is out of range")
	}
	k.operators[op][p.Form](dst, a, b, p.N, p.Rows, p.AStride, p.BStride)
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func roundHalf(x float64) float64 {
	size := min(math.Abs(x), 131008)
	_, exponent := math.Frexp(size)
	step := math.Ldexp(1, max(exponent-11, -24))
	return math.Copysign(math.RoundToEven(size/step)*step, x)
}

func leaky(x, slope float32) float32 {
	if x < 0 {
		return x * slope
	}
	return x
}

func (k *Kernels) setPortableElementwise() {
	precise := func(f func(float64) float64) func(x, _, _ float32) float32 {
		return func(x, _, _ float32) float32 { return float32(f(float64(x))) }
	}
	for i, f := range [functionCount]func(x, alpha, beta float32) float32{
		Identity:   func(x, _, _ float32) float32 { return x },
		Abs:        precise(math.Abs),
		Sqrt:       precise(math.Sqrt),
		Reciprocal: func(x, _, _ float32) float32 { return 1 / x },
		Exp:        precise(math.Exp),
		Sigmoid:    precise(sigmoid),
		Tanh:       precise(math.Tanh),
		Erf:        precise(math.Erf),
		GELU:       precise(func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }),
		GELUTanh: precise(func(x float64) float64 {
			return x * sigmoid(2*math.Sqrt2/math.SqrtPi*(x+0.044715*x*x*x))
		}),
		SiLU:        precise(func(x float64) float64 { return x * sigmoid(x) }),
		HardSwish:   func(x, _, _ float32) float32 { return x * min(max(x/6+0.5, 0), 1) },
		RoundHalf:   precise(roundHalf),
		Affine:      func(x, alpha, beta float32) float32 { return alpha*x + beta },
		Clip:        func(x, low, high float32) float32 { return min(max(x, low), high) },
		HardSigmoid: func(x, alpha, beta float32) float32 { return min(max(alpha*x+beta, 0), 1) },
		LeakyReLU:   func(x, alpha, _ float32) float32 { return leaky(x, alpha) },
	} {
		k.functions[i] = func(dst, x []float32, n, rows, dstStride, xStride int, alpha, beta float32) {
			mapBlock(dst, x, Block{n, rows, dstStride, xStride}, func(v float32) float32 { return f(v, alpha, beta) })
		}
	}
	for i, f := range [operatorCount]func(a, b float32) float32{
		Add:   func(a, b float32) float32 { return a + b },
		Sub:   func(a, b float32) float32 { return a - b },
		Mul:   func(a, b float32) float32 { return a * b },
		Div:   func(a, b float32) float32 { return a / b },
		Max:   func(a, b float32) float32 { return max(a, b) },
		Min:   func(a, b float32) float32 { return min(a, b) },
		PReLU: leaky,
	} {
		for form, steps := range [...][2]int{Vectors: {1, 1}, ScalarLeft: {0, 1}, ScalarRight: {1, 0}} {
			k.operators[i][form] = func(dst, a, b []float32, n, rows, aStride, bStride int) {
				for r := range rows {
					for j := range n {
						dst[r*n+j] = f(a[r*aStride+j*steps[0]], b[r*bStride+j*steps[1]])
					}
				}
			}
		}
	}
}

func mapBlock[To, From Number](dst []To, x []From, b Block, f func(From) To) {
	for r := range b.Rows {
		for i := range b.N {
			dst[r*b.DstStride+i] = f(x[r*b.XStride+i])
		}
	}
}

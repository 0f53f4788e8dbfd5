package op

import (
	"errors"
	"fmt"
	"math/cmplx"

	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/seam/seam/ir"
)

func init() { register(WorkOther, 0, DFT{}) }

// DFT (x, axis, [length]) is the discrete Fourier transform of x[..., parts], whose last axis
// holds a real part and perhaps an imaginary one. The signal is cut or padded to length.
// OneSided keeps only the frequencies up to half the length; with Inverse it takes those,
// and gives a real signal.
type DFT struct{ Inverse, OneSided bool }

// Name implements ir.Op.
func (DFT) Name() string { return "dft" }

// Infer implements ir.Op.
func (o DFT) Infer(in []*ir.Value) ([]ir.Type, error) {
	in, err := operands(in, 2, 3)
	if err != nil {
		return nil, err
	}
	x := in[0].Type
	if err := errors.Join(integers(in[1:]...), scalars(in[1:]...)); err != nil || x.Unranked {
		return one(x), err
	}
	given, known := in[1].Ints()
	if !known {
		return one(ofRank(x, x.Rank())), nil
	}
	axis, err := ir.Axis(given[0], x.Rank())
	if parts := x.Dim(-1).Size; err != nil || axis == x.Rank()-1 || parts == 0 || parts > 2 {
		return nil, fmt.Errorf("axis %d of %v is not a signal of real or complex numbers", given[0], x.Shape)
	}
	count, parts := ir.Unknown, 2
	if o.Inverse && o.OneSided {
		parts = 1
	}
	if length, known := in[2].Ints(); known || (in[2] == nil && x.Shape[axis].Known()) {
		if count.Size = o.length(x.Shape[axis].Size, length); count.Size < 1 || count.Size > windowLimit {
			return nil, fmt.Errorf("length %d is out of range", count.Size)
		}
		if o.OneSided && !o.Inverse {
			count.Size = count.Size/2 + 1
		}
	}
	return one(withDim(withDim(x, axis, count), -1, ir.Fixed(parts))), nil
}

// length returns the transform's length, given the operand's and the optional one asked for.
func (o DFT) length(given int, asked []int) int {
	switch {
	case asked != nil:
		return asked[0]
	case o.Inverse && o.OneSided:
		return 2 * (given - 1)
	}
	return given
}

// Eval implements ir.Op.
func (o DFT) Eval(out, in []*ir.Tensor) error {
	last := len(in[0].Shape) - 1
	axis := (ir.IntsOf(in[1])[0] + last + 1) % (last + 1)
	inParts, outParts := in[0].Shape[last], out[0].Shape[last]
	_, given, inner := ir.Around(in[0].Shape[:last], axis)
	x, y := in[0].Floats(), make([]float64, out[0].Len())
	signal := make([]complex128, o.length(given, ir.IntsOf(ir.Optional(in, 2))))
	fft := fourier.NewCmplxFFT(len(signal))
	for line, start := range lines(out[0].Shape[:last], axis) {
		clear(signal)
		for i := range min(given, len(signal)) {
			var parts [2]float64
			copy(parts[:inParts], x[((line/inner*given+i)*inner+line%inner)*inParts:])
			signal[i] = complex(parts[0], parts[1])
		}
		o.transform(fft, signal)
		for i, z := range signal[:out[0].Shape[axis]] {
			copy(y[(start+i*inner)*outParts:][:outParts], []float64{real(z), imag(z)})
		}
	}
	out[0].SetFloats(y)
	return nil
}

func (o DFT) transform(fft *fourier.CmplxFFT, signal []complex128) {
	if !o.Inverse {
		fft.Coefficients(signal, signal)
		return
	}
	n := len(signal)
	for i := n/2 + 1; o.OneSided && i < n; i++ {
		signal[i] = cmplx.Conj(signal[n-i])
	}
	for i, z := range fft.Sequence(signal, signal) {
		signal[i] = z / complex(float64(n), 0)
	}
}

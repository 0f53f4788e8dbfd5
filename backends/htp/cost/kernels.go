package cost

import (
	_ "embed"
	"encoding/json"
	"sync"

	"github.com/seam/seam/ir"
	"github.com/seam/seam/ir/target"
)

// The terms of the matrix unit count multiply-adds. They go by the width of the activations, unless the
// weights have 4 bits.
const (
	MatrixFP16  target.Term = "matrix_fp16"
	MatrixInt16 target.Term = "matrix_int16"
	MatrixInt8  target.Term = "matrix_int8"
	MatrixInt4  target.Term = "matrix_int4"

	// byFormat stands for the one of those that suits a node.
	byFormat target.Term = ""
)

// format is how a node's numbers are held.
type format uint8

const (
	fp16 format = iota
	int16s
	int8s
	int4s // the weights of a product, with activations of 16 bits
	formats
)

var (
	formatNames = [formats]string{"fp16", "int16", "int8", "int4"}
	matrixTerms = [formats]target.Term{MatrixFP16, MatrixInt16, MatrixInt8, MatrixInt4}
)

func formatOf(v *ir.Value) format {
	switch {
	case v.DType.IsFloat():
		return fp16
	case v.DType.Size() == 1:
		return int8s
	}
	return int16s
}

func productFormat(result, weight *ir.Value) format {
	if !result.DType.IsFloat() && weight != nil && weight.DType.Bits() <= 4 {
		return int4s
	}
	return formatOf(result)
}

// MatrixTerm is the term that prices a product's multiply-adds.
func MatrixTerm(n *ir.Node) target.Term { return matrixTerms[productFormat(n.Out[0], n.Operand(1))] }

// unit is a part of the HTP: that for transfers, for matrices or for vectors.
type unit uint8

const (
	dma unit = iota
	hmx
	hvx
	units
)

var unitNames = [units]string{"DMA", "HMX", "HVX"}

// kernel is one kind of work, as an index into kernels.
type kernel uint8

type description struct {
	name string
	unit unit
	term target.Term
}

var kernels []description

func declare(name string, u unit, term target.Term) kernel {
	kernels = append(kernels, description{name, u, term})
	return kernel(len(kernels) - 1)
}

// Transfers count bytes.
var (
	readWeights = declare("weights", dma, target.DRAM)
	crossing    = declare("inputs and outputs", dma, target.DRAM)
	spill       = declare("spill", dma, target.DRAM)
	spillOfPart = declare("spill of what can be tiled", dma, target.DRAM)
)

// Products count multiply-adds.
var (
	window      = declare("convolution", hmx, byFormat)
	pointwise   = declare("pointwise convolution", hmx, byFormat)
	stem        = declare("convolution of few channels", hmx, byFormat)
	colours     = declare("convolution of colours", hmx, byFormat)
	grouped     = declare("grouped convolution", hmx, byFormat)
	sequence    = declare("convolution of a sequence", hmx, byFormat)
	linear      = declare("linear layer", hmx, byFormat)
	fewRows     = declare("linear layer of few rows", hmx, byFormat)
	product     = declare("product of activations", hmx, byFormat)
	longProduct = declare("product of long activations", hmx, byFormat)
	depthwise   = declare("depthwise convolution", hmx, "depthwise")
	wideWindow  = declare("depthwise convolution over 5 x 5", hmx, "depthwise")
	longWindow  = declare("depthwise convolution over 7 x 7", hvx, "depthwise")
	alongTime   = declare("depthwise convolution of a sequence", hvx, "depthwise")
)

// The vector unit's kernels count elements, or rows if their names say so.
var (
	arithmetic  = declare("arithmetic on images", hvx, "elementwise")
	onRows      = declare("arithmetic on matrices", hvx, "elementwise")
	onSequences = declare("arithmetic on sequences", hvx, "elementwise")
	byChannel   = declare("arithmetic by channel", hvx, "elementwise")
	byRow       = declare("arithmetic with a broadcast", hvx, "elementwise")
	byNumber    = declare("arithmetic with a number", hvx, "elementwise")
	gate        = declare("product with a sigmoid", hvx, "elementwise")
	choose      = declare("choice by a mask", hvx, "elementwise")
	clamp       = declare("clamp", hvx, "elementwise")
	clip        = declare("clip of a convolution", hvx, "elementwise")

	function         = declare("function of images", hvx, "function")
	rowFunction      = declare("function of matrices", hvx, "function")
	sequenceFunction = declare("function of sequences", hvx, "function")
	piecewise        = declare("piecewise activation", hvx, "function")

	softmax     = declare("softmax", hvx, "softmax")
	raggedMax   = declare("softmax of a ragged length", hvx, "softmax")
	maskedMax   = declare("masked softmax", hvx, "softmax")
	shortMax    = declare("short rows of a softmax", hvx, "softmax")
	longSoftmax = declare("softmax that overflows the VTCM", hvx, "long_softmax")

	norm      = declare("norm", hvx, "norm")
	normRows  = declare("rows of a norm", hvx, "norm")
	imageNorm = declare("norm of images", hvx, "norm")

	maxPool     = declare("max pool", hvx, "pool")
	averagePool = declare("average pool", hvx, "pool")
	reduce      = declare("reduction", hvx, "pool")
	reduceImage = declare("reduction of images", hvx, "pool")

	rescale    = declare("change of encoding", hvx, "rescale")
	quantize   = declare("quantizing", hvx, "rescale")
	dequantize = declare("dequantizing", hvx, "rescale")

	transpose = declare("transpose", hvx, "transpose")
	permute   = declare("transpose that keeps the last axis", hvx, "transpose")
	toImage   = declare("channels put last", hvx, "transpose")
	fromImage = declare("channels put first", hvx, "transpose")
	refold    = declare("sequence to or from a matrix", hvx, "transpose")

	strided      = declare("input of a strided convolution", hvx, "move")
	stridedDepth = declare("input of a strided depthwise convolution", hvx, "move")
	dilated      = declare("input of a dilated convolution", hvx, "move")
	patches      = declare("input of a convolution of patches", hvx, "move")
	regroup      = declare("input of ragged groups", hvx, "move")
	asWeights    = declare("activations as weights", hvx, "move")
	unpack       = declare("weights in blocks", hvx, "move")
	results      = declare("results of a matrix product", hvx, "move")
	reshape      = declare("reshape", hvx, "move")
	inTiles      = declare("copy of whole tiles", hvx, "move")
	ragged       = declare("copy of ragged channels", hvx, "move")
	shifted      = declare("copy to other rows", hvx, "move")
	resize       = declare("interpolation", hvx, "move")
	toDepth      = declare("pixels to channels", hvx, "move")
	blocks       = declare("channels to pixels", hvx, "move")
	move         = declare("other move", hvx, "move")
	port         = declare("tiling of inputs and outputs", hvx, "move")
	floatPort    = declare("rounding of fp32 inputs and outputs", hvx, "move")
	picturePort  = declare("tiling of pictures", hvx, "move")
)

// Fixed times count how often they are paid.
var (
	startRegion = declare("start of a region", hvx, target.Step)
	start       = declare("start of an op", hvx, target.Step)
	startMatrix = declare("start of a product", hmx, target.Step)
	startGroup  = declare("start of a group", hmx, target.Step)
)

// weightsFile is written by scripts/judge/cost_weights.py.
//
//go:embed weights.json
var weightsFile []byte

// weights gives, by kernel and format, the units of the kernel's term in one of its own.
var weights = sync.OnceValue(func() [][formats]float64 {
	var byName map[string]map[string]float64
	if err := json.Unmarshal(weightsFile, &byName); err != nil {
		panic(err) // embedded, and read by every test
	}
	all := make([][formats]float64, len(kernels))
	for k, d := range kernels {
		for f, name := range formatNames {
			all[k][f] = byName[d.name][name]
		}
	}
	return all
})

// amount is so much of one kernel.
type amount struct {
	kernel kernel
	format format
	count  float64
}

func (a amount) unit() unit { return kernels[a.kernel].unit }

func (a amount) term() target.Term {
	if term := kernels[a.kernel].term; term != byFormat {
		return term
	}
	return matrixTerms[a.format]
}

func (a amount) micros(r *target.Rates) float64 {
	count := a.count * weights()[a.kernel][a.format]
	if a.term() == target.Step {
		return count * r.StepMicros
	}
	return r.Micros(a.term(), count)
}

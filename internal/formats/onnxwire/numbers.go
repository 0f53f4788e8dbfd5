package onnxwire

// Field numbers of onnx.proto, shared by the reader and the writer.
const (
	modelIRVersion       = 1
	modelProducerName    = 2
	modelProducerVersion = 3
	modelGraph           = 7
	modelOpset           = 8
	modelMetadata        = 14
	modelFunction        = 25

	opsetDomain  = 1
	opsetVersion = 2

	entryKey   = 1
	entryValue = 2

	graphNode        = 1
	graphName        = 2
	graphInitializer = 5
	graphInput       = 11
	graphOutput      = 12
	graphValueInfo   = 13
	graphSparse      = 15

	functionName     = 1
	functionInput    = 4
	functionOutput   = 5
	functionNode     = 7
	functionOpset    = 9
	functionDomain   = 10
	functionDefault  = 11
	functionOverload = 13

	nodeInput     = 1
	nodeOutput    = 2
	nodeName      = 3
	nodeOp        = 4
	nodeAttribute = 5
	nodeDomain    = 7
	nodeOverload  = 8

	attrName    = 1
	attrFloat   = 2
	attrInt     = 3
	attrString  = 4
	attrTensor  = 5
	attrGraph   = 6
	attrFloats  = 7
	attrInts    = 8
	attrStrings = 9
	attrType    = 14
	attrKind    = 20
	attrRef     = 21
	attrSparse  = 22

	tensorDims     = 1
	tensorDataType = 2
	tensorFloats   = 4
	tensorInt32s   = 5
	tensorInt64s   = 7
	tensorName     = 8
	tensorRaw      = 9
	tensorDoubles  = 10
	tensorUint64s  = 11
	tensorExternal = 13
	tensorLocation = 14

	sparseValues  = 1
	sparseIndices = 2
	sparseDims    = 3

	infoName = 1
	infoType = 2

	typeTensor   = 1
	typeSequence = 4
	typeMap      = 5
	typeOpaque   = 7
	typeSparse   = 8
	typeOptional = 9
	typeElem     = 1 // within each of the above
	typeShape    = 2

	shapeDim = 1
	dimSize  = 1
	dimName  = 2
)

// locationExternal is the value of tensorLocation for data in another file.
const locationExternal = 1

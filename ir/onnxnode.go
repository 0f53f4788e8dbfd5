package ir

// ONNXNode is a node in ONNX's terms, which are those that Qualcomm's provider checks.
// It describes either a node of the user's file or how a core node is exported. Its values
// carry types and constants, and link it to its neighbours by identity.
type ONNXNode struct {
	Name   string
	Op     string
	Domain string // empty for ai.onnx
	Opset  int
	Attrs  map[string]Attr
	In     []*Value // nil for an absent operand
	Out    []*Value // nil for an unused result
}

// AttrKind says which field of an Attr is in use.
type AttrKind uint8

// The kinds of attribute. AttrOther stands for those that only a frontend reads, such as
// subgraphs.
const (
	AttrOther AttrKind = iota
	AttrInt
	AttrInts
	AttrFloat
	AttrFloats
	AttrString
	AttrStrings
	AttrTensor
)

// Attr is an ONNX attribute. A single number or string is a list of one.
type Attr struct {
	Kind    AttrKind
	Ints    []int
	Floats  []float32
	Strings []string
	Tensor  *Constant
}

// IntAttr returns an attribute that holds one integer.
func IntAttr(x int) Attr { return Attr{Kind: AttrInt, Ints: []int{x}} }

// IntsAttr returns an attribute that holds a list of integers.
func IntsAttr(x ...int) Attr { return Attr{Kind: AttrInts, Ints: x} }

// FloatAttr returns an attribute that holds one float.
func FloatAttr(x float32) Attr { return Attr{Kind: AttrFloat, Floats: []float32{x}} }

// StringAttr returns an attribute that holds one string.
func StringAttr(x string) Attr { return Attr{Kind: AttrString, Strings: []string{x}} }

// Int returns the named integer attribute, or otherwise.
func (n *ONNXNode) Int(name string, otherwise int) int { return first(n.Attrs[name].Ints, otherwise) }

// Float returns the named float attribute, or otherwise.
func (n *ONNXNode) Float(name string, otherwise float32) float32 {
	return first(n.Attrs[name].Floats, otherwise)
}

// Text returns the named string attribute, or otherwise.
func (n *ONNXNode) Text(name, otherwise string) string {
	return first(n.Attrs[name].Strings, otherwise)
}

func first[T int | float32 | string](list []T, otherwise T) T {
	if len(list) == 0 {
		return otherwise
	}
	return list[0]
}

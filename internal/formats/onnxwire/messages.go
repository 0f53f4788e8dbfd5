// Package onnxwire reads and writes ONNX's protobuf messages as plain structs.
//
// Reading happens in place: tensor data stays a slice of the caller's buffer,
// usually a mapped file, so a model may be of any size. Fields that do not bear
// on inference (documentation, training, sharding) are skipped.
package onnxwire

// Model is a ModelProto.
type Model struct {
	IRVersion       int64
	ProducerName    string
	ProducerVersion string
	Opsets          []Opset
	Graph           *Graph
	Functions       []*Function
	Metadata        []Entry
}

// Opset is the version at which a model or a function uses a domain of ops.
// The standard's own domain is "" or "ai.onnx".
type Opset struct {
	Domain  string
	Version int64
}

// Entry is one pair of a list of strings by key.
type Entry struct{ Key, Value string }

// Graph is a GraphProto.
type Graph struct {
	Name               string
	Nodes              []*Node
	Initializers       []*Tensor
	SparseInitializers []*SparseTensor
	Inputs             []*ValueInfo
	Outputs            []*ValueInfo
	ValueInfo          []*ValueInfo
}

// Function is a FunctionProto: an op that the model defines by a list of nodes.
type Function struct {
	Name     string
	Domain   string
	Overload string
	Inputs   []string
	Outputs  []string
	Defaults []*Attribute // values of the attributes that a call may leave out
	Nodes    []*Node
	Opsets   []Opset
}

// Node is a NodeProto. An empty name in Inputs or Outputs marks one that is absent.
type Node struct {
	Name       string
	Op         string
	Domain     string
	Overload   string
	Inputs     []string
	Outputs    []string
	Attributes []*Attribute
}

// Attribute returns the node's attribute of that name, or nil.
func (n *Node) Attribute(name string) *Attribute {
	for _, a := range n.Attributes {
		if a.Name == name {
			return a
		}
	}
	return nil
}

// AttributeKind says which field of an Attribute holds its value.
type AttributeKind int32

// The kinds of attribute that are read and written, with the standard's numbers.
const (
	KindFloat        AttributeKind = 1
	KindInt          AttributeKind = 2
	KindString       AttributeKind = 3
	KindTensor       AttributeKind = 4
	KindGraph        AttributeKind = 5
	KindFloats       AttributeKind = 6
	KindInts         AttributeKind = 7
	KindStrings      AttributeKind = 8
	KindSparseTensor AttributeKind = 11
	KindType         AttributeKind = 13
)

// Attribute is an AttributeProto.
type Attribute struct {
	Name string
	Kind AttributeKind
	// Ref, inside a function, names the call's attribute that gives the value.
	Ref string

	Float   float32
	Int     int64
	String  string
	Floats  []float32
	Ints    []int64
	Strings []string
	Tensor  *Tensor
	Sparse  *SparseTensor
	Graph   *Graph
	Type    *Type
}

// FloatAttr makes an attribute of KindFloat.
func FloatAttr(name string, v float32) *Attribute {
	return &Attribute{Name: name, Kind: KindFloat, Float: v}
}

// IntAttr makes an attribute of KindInt.
func IntAttr(name string, v int64) *Attribute {
	return &Attribute{Name: name, Kind: KindInt, Int: v}
}

// StringAttr makes an attribute of KindString.
func StringAttr(name, v string) *Attribute {
	return &Attribute{Name: name, Kind: KindString, String: v}
}

// IntsAttr makes an attribute of KindInts.
func IntsAttr(name string, v ...int64) *Attribute {
	return &Attribute{Name: name, Kind: KindInts, Ints: v}
}

// TensorAttr makes an attribute of KindTensor.
func TensorAttr(name string, v *Tensor) *Attribute {
	return &Attribute{Name: name, Kind: KindTensor, Tensor: v}
}

// GraphAttr makes an attribute of KindGraph.
func GraphAttr(name string, v *Graph) *Attribute {
	return &Attribute{Name: name, Kind: KindGraph, Graph: v}
}

// ValueInfo is a ValueInfoProto. Type is nil where the file gives none.
type ValueInfo struct {
	Name string
	Type *Type
}

// TypeKind is the sort of value that a Type describes.
type TypeKind int

// The sorts of value. Maps, sparse tensors and opaque values are all OtherType.
const (
	TensorType TypeKind = iota
	SequenceType
	OptionalType
	OtherType
)

// Type is a TypeProto.
type Type struct {
	Kind TypeKind
	// DataType, Ranked and Shape describe a tensor. Without Ranked, the rank is unknown.
	DataType DataType
	Ranked   bool
	Shape    []Dim
	// Elem is what a sequence or an optional holds.
	Elem *Type
}

// Dim is one dimension of a shape: a Size, or else (Size < 0) a Name, or neither.
type Dim struct {
	Size int64
	Name string
}

// TensorInfo describes a tensor whose dimensions are all numbers.
func TensorInfo(name string, t DataType, dims ...int64) *ValueInfo {
	shape := make([]Dim, len(dims))
	for i, d := range dims {
		shape[i].Size = d
	}
	return &ValueInfo{Name: name, Type: &Type{DataType: t, Ranked: true, Shape: shape}}
}

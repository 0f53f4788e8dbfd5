"""Writes everything.onnx with the onnx package: each message, and each way to list data."""

from pathlib import Path

from onnx import AttributeProto, TensorProto, helper

ONE = helper.make_tensor("one", TensorProto.FLOAT, [1], [1.0])
body = helper.make_graph([], "body", [], [helper.make_empty_tensor_value_info("x")])
sparse = helper.make_sparse_tensor(ONE, helper.make_tensor("", TensorProto.INT64, [1], [2]), [4])
sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.INT32, None))
attributes = {"f": 0.5, "i": -3, "s": "é", "fs": [1.0, 2.0], "is": [4, -5], "ss": ["a", ""]}
node = helper.make_node(
    "Op", ["x", "", "w"], ["y"], "first", "", "acme", t=ONE, g=body, sp=sparse, tp=sequence
)
node.attribute.extend(helper.make_attribute(name, value) for name, value in attributes.items())
inner = helper.make_node("LeakyRelu", ["a"], ["b"])
inner.attribute.append(AttributeProto(name="alpha", ref_attr_name="f", type=AttributeProto.FLOAT))
opsets = [helper.make_opsetid("", 21), helper.make_opsetid("acme", 1)]
function = helper.make_function(
    "acme", "Op", ["a"], ["b"], [inner], opsets[:1], None, [helper.make_attribute("f", 0.25)]
)
listed = [
    helper.make_tensor(TensorProto.DataType.Name(kind), kind, [3], values)
    for kind, values in [
        (TensorProto.FLOAT, [1, -2, 3]),
        (TensorProto.DOUBLE, [1, -2, 3]),
        (TensorProto.FLOAT16, [1, -2, 3]),
        (TensorProto.FLOAT8E4M3FN, [1, -2, 3]),
        (TensorProto.INT64, [1, -2, 3]),
        (TensorProto.INT16, [1, -2, 3]),
        (TensorProto.INT4, [1, -2, 3]),
        (TensorProto.UINT32, [1, 2, 3]),
        (TensorProto.UINT2, [1, 2, 3]),
    ]
]
graph = helper.make_graph(
    [node],
    "main",
    [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", None, 0])],
    [helper.make_tensor_value_info("y", TensorProto.FLOAT, [])],
    listed,
    sparse_initializer=[sparse],
)
model = helper.make_model(graph, opset_imports=opsets, functions=[function], ir_version=10)
helper.set_model_props(model, {"author": "make.py"})
(Path(__file__).parent / "everything.onnx").write_bytes(model.SerializeToString())

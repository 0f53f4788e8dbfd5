"""Probe families for quantization in other forms than a plain QDQ unit."""

import numpy as np
from onnx import TensorProto, helper
from probe_families import family
from probe_graph import POOL, Graph, encoding

INT4 = helper.tensor_dtype_to_np_dtype(TensorProto.INT4)
WIDTHS = {"qu8": 4, "qu16": 4, "qs8": 2, "qs16": 1}


def codes(shape: list[int], top: int) -> np.ndarray:
    return np.round((np.resize(POOL, shape) * 2 - 1) * top).astype(np.int8)


@family("Convert", WIDTHS, 2)
def convert(g: Graph, _: str) -> str:
    """From any width to the probe's."""
    return g.input(g.shape(), dtype=g.pick("uint8", "uint16", "int8", "int16"))


@family("BlockWeights", {"qu16": 4, "qu8": 1, "f32": 2}, 2)
def block_weights(g: Graph, _: str) -> str:
    """A MatMul whose int4 weight has a scale for each block: a float, or LPBQ's small integer."""
    block, n = g.pick(16, 32), g.pick(8, 32, 40)
    steps = (np.resize(POOL, [64 // block, n]) * 15 + 1).astype(np.uint8)
    x = g.input([*[1] * g.pick(0, 0, 1, 2), g.pick(1, 3), 64])
    if g.chance(0.65):
        scales = g.node(
            "DequantizeLinear", g.constant(steps), g.constant([0.01] * n, "float32"), axis=1
        )
    else:
        scales = g.constant(steps * np.float32(0.01))
    stored, zeros = (
        g.constant(codes([64, n], 7).astype(INT4)),
        g.constant(np.zeros(steps.shape, INT4)),
    )
    return g.node(
        "MatMul", x, g.node("DequantizeLinear", stored, scales, zeros, axis=0, block_size=block)
    )


@family("WeightOnly", {"f32": 1}, 2)
def weight_only(g: Graph, _: str) -> str:
    """A float op with one dequantized constant."""
    op = g.pick("MatMul", "Gemm", "Conv", "Add", "Gather")
    shape, axis = ([8, 4, 1, 1], 0) if op == "Conv" else ([4, 8], 1)
    dtype, each = g.pick("int8", "uint8"), [shape[axis]] if g.chance(0.5) else []
    zero = 128 * (dtype == "uint8")
    stored = g.constant((codes(shape, 127).astype(int) + zero).astype(dtype))
    w = g.node(
        "DequantizeLinear",
        stored,
        g.constant(np.full(each, 0.01, "float32")),
        g.constant(np.full(each, zero, dtype)),
        axis=axis,
    )
    if op == "Gather":
        return g.node(op, w, g.feed(np.array([2, 0, 3])))
    return g.node(op, g.input({"Conv": [1, 4, 3, 3], "Add": [4, 8]}.get(op, [3, 4])), w)


@family("Activated", WIDTHS, 2)
def activated(g: Graph, _: str) -> str:
    """A clamp between a product or a sum and its QuantizeLinear."""
    op = g.pick("Conv", "Gemm", "Add")
    x = g.input([1, 4, 3, 3] if op == "Conv" else [4, 4])
    y = g.node(
        op,
        x,
        g.input([4, 4])
        if op == "Add"
        else g.weight([4, 4, 1, 1] if op == "Conv" else [4, 4], dtype="int8"),
    )
    return g.node("Relu", y) if g.chance(0.6) else g.node("Clip", y, g.scalar(0), g.scalar(2))


@family("QLinearConv QLinearMatMul", {"u8": 2, "i8": 1})
def integer_product(g: Graph, op: str) -> str:
    x = g.input([1, 4, 5, 5] if op == "QLinearConv" else [3, 4], 0, 100)
    w = g.constant(codes([8, 4, 1, 1] if op == "QLinearConv" else [4, 8], 127))
    result = g.parameters(encoding(np.array([-4, 4]), g.dtype), g.dtype)
    return g.node(
        op, x, *g.parameters((0.02, 0), g.dtype), w, *g.parameters((0.01, 0), "int8"), *result
    )


@family("DynamicProduct", {"f32": 1})
def dynamic_product(g: Graph, _: str) -> str | list[str]:
    x, scale, zero = g.nodes_out("DynamicQuantizeLinear", 3, g.input([*[1] * g.pick(0, 1), 3, 16]))
    sums = g.node("MatMulInteger", x, g.constant(codes([16, 8], 127)), zero, g.constant(0, "int8"))
    return g.node(
        "Mul", g.node("Cast", sums, to=TensorProto.FLOAT), g.node("Mul", scale, g.scalar(0.01))
    )

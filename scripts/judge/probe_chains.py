"""Probe families of several nodes, for the faults that lie between neighbours."""

import math

from onnx import TensorProto
from probe_families import family
from probe_graph import Graph, encoding


@family("ImageHead", {"f32": 6, "f16": 1, "qu8": 2, "qu16": 2}, 4)
def image_head(g: Graph, _: str) -> str:
    """A picture, a mask or class indices, after an op whose layout the runtime changes."""
    rank = g.pick(3, 4, 4, 4)
    x = g.input([g.pick(1, 1, 2), 4, *(g.pick(2, 4) for _ in range(rank - 2))], 0, 200)

    def stored(y: str) -> str:
        if not g.quantized:
            return y
        parameters = g.parameters(g.encodings[0], g.dtype)
        return g.node("DequantizeLinear", g.node("QuantizeLinear", y, *parameters), *parameters)

    first, last = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]
    pooled = g.chance(0.7)
    if pooled:
        window = [*[1] * (rank - 3), 2]
        x = stored(g.node("MaxPool", x, kernel_shape=window, strides=window))
    if not pooled or g.chance(0.4):
        x = stored(g.node("Transpose", x, perm=g.pick(first, last, [*reversed(range(rank))])))
    if g.chance(0.5):
        x = stored(g.node(g.pick("Abs", "Relu"), x))
    if g.chance(0.15):
        g.keeps_encoding = True
        return g.node("Flatten", x)
    if g.chance(0.5):
        x = g.node("ArgMax", x, axis=g.rng.randrange(1, rank), keepdims=g.pick(0, 1))
        if g.chance(0.6):
            return x
    elif not g.quantized and g.chance(0.4):
        x = g.node("Greater", x, g.scalar(100))
    return g.node("Cast", x, to=g.pick(TensorProto.UINT8, TensorProto.INT32, TensorProto.INT64))


def regrouped(g: Graph, shape: list[int]) -> list[int]:
    """The shape with two axes merged, one split, or one of length 1 added."""
    at = g.rng.randrange(len(shape))
    if len(shape) == 5 or (at + 1 < len(shape) and g.chance(0.5)):
        at = min(at, len(shape) - 2)
        return [*shape[:at], math.prod(shape[at : at + 2]), *shape[at + 2 :]]
    part = g.pick(*(d for d in (1, 2, 3, 4) if shape[at] % d == 0))
    return [*shape[:at], part, shape[at] // part, *shape[at + 1 :]]


def moving_link(g: Graph, x: str, shape: list[int]) -> str:
    rank = len(shape)
    axis = g.rng.randrange(rank)
    match g.pick(
        "Transpose", "Transpose", "Reshape", "Reshape", "Slice", "Gather", "Pad", "Concat"
    ):
        case "Transpose":
            return g.node("Transpose", x, perm=g.rng.sample(range(rank), rank))
        case "Reshape":
            return g.node("Reshape", x, g.constant(regrouped(g, shape)))
        case "Slice":
            ends = [shape[axis] // 3], [shape[axis]], [axis], [g.pick(1, 1, 2)]
            return g.node("Slice", x, *map(g.constant, ends))
        case "Gather":
            picks = [g.rng.randrange(shape[axis]) for _ in range(3)]
            return g.node("Gather", x, g.constant(picks), axis=axis)
        case "Pad":
            pads = [g.pick(0, 1, 2) * (i % rank == axis) for i in range(2 * rank)]
            return g.node("Pad", x, g.constant(pads))
    return g.node("Concat", x, x, axis=axis)


def computing_link(g: Graph, x: str, shape: list[int]) -> str:
    def weight(dims: list[int]) -> str:
        return g.weight(dims, -1, 1, "uint8" if g.quantized else None)

    on_images = ["Conv", "Conv", "MaxPool", "AveragePool", "Resize"] if len(shape) == 4 else []
    match op := g.pick(*on_images, "MatMul", "Add", "Mul", "Relu", "Softmax", "ReduceMax"):
        case "Conv":
            side = g.pick(1, 3)
            filters = weight([g.pick(2, 4, 8), shape[1], side, side])
            return g.node(op, x, filters, pads=[side // 2] * 4, strides=[g.pick(1, 1, 2)] * 2)
        case "MaxPool" | "AveragePool":
            window = [min(2, side) for side in shape[2:]]
            return g.node(op, x, kernel_shape=window, strides=window)
        case "Resize":
            scales = g.constant([1, 1, 2, 2], "float32")
            return g.node(op, x, "", scales, mode=g.pick("nearest", "linear"))
        case "MatMul":
            return g.node(op, x, weight([shape[-1], g.pick(2, 4, 8)]))
        case "Add" | "Mul":
            return g.node(op, x, g.weight(g.broadcast(shape)))
        case "Softmax":
            return g.node(op, x, axis=g.axis(shape))
        case "ReduceMax":
            return g.node(op, x, g.constant([g.axis(shape)]))
    return g.node(op, x)


@family("Chain", {"f32": 6, "qu8": 1, "qu16": 3}, 8)
def chain(g: Graph, _: str) -> str:
    """Three to six common ops in a row."""
    shape = [g.pick(1, 1, 2), *(g.pick(1, 2, 4, 4, 6, 8) for _ in range(g.pick(2, 3, 3)))]
    x = g.input(shape, -1, 1)
    code = g.encodings[0] if g.quantized else None
    for _link in range(g.rng.randint(3, 6)):
        moves = g.chance(0.55)
        x = (moving_link if moves else computing_link)(g, x, shape)
        (values,) = g.evaluate([x])
        shape = list(values.shape)
        if code:
            code = code if moves else encoding(values, g.dtype)
            parameters = g.parameters(code, g.dtype)
            x = g.node("DequantizeLinear", g.node("QuantizeLinear", x, *parameters), *parameters)
    return x

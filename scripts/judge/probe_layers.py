"""Probe families for products, convolutions, pools, norms, and patterns that get fused."""

import math

import numpy as np
from probe_families import FLOAT, REAL, family
from probe_graph import POOL, Graph


def image(g: Graph, channels: int) -> list[int]:
    axes = g.fixed_rank - 2 if g.fixed_rank else g.pick(1, 2, 2, 2, 2, 3)
    return [
        g.pick(1, 1, 2),
        channels,
        *(g.pick(5, 6, 7, 8, 8, 12 if axes < 3 else 5) for _ in range(axes)),
    ]


def per_axis(g: Graph, count: int, *choices: int) -> list[int]:
    return (
        [g.pick(*choices)] * count if g.chance(0.75) else [g.pick(*choices) for _ in range(count)]
    )


@family("Conv", REAL, 14)
@family("ConvTranspose", REAL, 6)
def convolution(g: Graph, op: str) -> str:
    groups, ins, outs = g.pick(
        (1, 3, 8), (1, 8, 4), (1, 4, 4), (1, 1, 2), (8, 1, 1), (3, 1, 1), (4, 1, 2), (2, 2, 3)
    )
    shape = image(g, groups * ins)
    axes = len(shape) - 2
    kernel = per_axis(g, axes, 1, 2, 3, 3, 3, 5)
    x = g.input(shape)
    w = (
        g.filter([groups * outs, ins, *kernel], 0)
        if op == "Conv"
        else g.filter([groups * ins, outs, *kernel], 1)
    )
    auto = g.pick("SAME_UPPER", "SAME_LOWER", "VALID") if g.chance(0.15) else None
    strides = per_axis(g, axes, 1, 1, 2, 2, 3)
    return g.node(
        op,
        x,
        w,
        *([g.bias([groups * outs])] if g.chance(0.6) else []),
        group=groups,
        strides=strides,
        dilations=per_axis(g, axes, 1, 1, 1, 2),
        auto_pad=auto,
        pads=None if auto else per_axis(g, 2 * axes, 0, 1),
        output_padding=[s - 1 for s in strides] if op != "Conv" and g.chance(0.3) else None,
    )


@family("MatMul", REAL | {"i32": 3, "i64": 1}, 10)
def matmul(g: Graph, op: str) -> str:
    shape, n = g.shape(least=1), g.pick(1, 3, 8, 32)
    x = g.input(shape)
    if g.chance(0.5):
        return g.node(op, x, g.filter([shape[-1], n], 1))
    other = [*g.broadcast(shape[:-2]), shape[-1], n] if g.chance(0.9) else [shape[-1]]
    if g.chance(0.2):
        return g.node(op, x, g.weight(other))
    return g.node(
        op,
        x,
        g.input(other, g.pick(-3, -3, -1), 3, "uint8" if g.quantized and g.chance(0.5) else None),
    )


@family("Gemm", REAL, 6)
def gemm(g: Graph, op: str) -> str:
    m, k, n, ta, tb = (
        g.pick(1, 4, 5),
        g.pick(3, 8, 32),
        g.pick(2, 8),
        g.pick(0, 0, 0, 1),
        g.pick(0, 1),
    )
    operands = [g.input([k, m] if ta else [m, k]), g.filter([n, k] if tb else [k, n], 1 - tb)]
    if g.chance(0.75):
        shape = g.pick([n], [n], [n], [n], [1, n], [m, n], [m, 1], [1], [])
        operands.append(g.bias(shape) if g.quantized or g.chance(0.8) else g.input(shape))
    return g.node(
        op,
        *operands,
        transA=ta,
        transB=tb,
        alpha=g.pick(*[None] * 6, 0.5),
        beta=g.pick(*[None] * 4, 1.0, 1.0, 0.0, 2.0),
    )


@family("Einsum", REAL, 3)
def einsum(g: Graph, op: str) -> str:
    equation = g.pick(
        "ij,jk->ik",
        "bij,bjk->bik",
        "bhij,bhjk->bhik",
        "bhid,bhjd->bhij",
        "bid,bjd->bij",
        "id,jd->ij",
        "bchq,bkhc->bkhq",
        "bhwc,hkc->bhwk",
        "bhwc,wkc->bhwk",
        "bij,jk->bik",
        "ij->ji",
        "ij->i",
        "i,j->ij",
        "ij,ij->ij",
        "bqhd,bkhd->bhqk",
    )
    sizes = {letter: g.pick(2, 3, 4) for letter in "bcdhijkqw"}
    terms = equation.split("->")[0].split(",")
    return g.node(
        op, *(g.input([sizes[letter] for letter in term]) for term in terms), equation=equation
    )


@family("MaxPool AveragePool", REAL | {"u8": 1}, 7)
@family("LpPool", REAL)
def pool(g: Graph, op: str) -> list[str]:
    shape = image(g, g.pick(1, 3, 8))
    axes = len(shape) - 2
    auto = g.pick("SAME_UPPER", "SAME_LOWER", "VALID") if g.chance(0.15) else None
    g.keeps_encoding = op == "MaxPool"
    return g.nodes_out(
        op,
        2 if op == "MaxPool" and g.chance(0.08) else 1,
        g.input(shape),
        kernel_shape=per_axis(g, axes, 2, 3),
        strides=per_axis(g, axes, 1, 2, 2, 3),
        auto_pad=auto,
        pads=None if auto else per_axis(g, 2 * axes, 0, 0, 1),
        dilations=[2] * axes if not auto and g.chance(0.12) else None,
        ceil_mode=int(not auto and g.chance(0.3)),
        count_include_pad=g.pick(0, 1) if op == "AveragePool" else None,
        p=g.pick(1, 2, 3) if op == "LpPool" else None,
    )


@family("GlobalMaxPool GlobalAveragePool GlobalLpPool LRN MeanVarianceNormalization", REAL)
def whole_image(g: Graph, op: str) -> str:
    shape = image(g, g.pick(1, 3, 8))
    x = g.input(shape + [4] * (op == "MeanVarianceNormalization" and len(shape) < 4), -1, 3)
    return (
        g.node(op, x, size=g.pick(3, 5), alpha=g.pick(1e-4, 0.5)) if op == "LRN" else g.node(op, x)
    )


def gain(g: Graph, shape: list[int]) -> str:
    if g.quantized:
        return g.weight(shape, g.pick(0.5, -1.5), 1.5, g.pick("uint8", "uint8", "int8", g.dtype))
    return g.operand(shape, 0.5, 1.5, constant=0.85)


@family("LayerNormalization", REAL, 6)
@family("RMSNormalization SimplifiedLayerNormalization", REAL, 3)
def layer_norm(g: Graph, op: str) -> list[str]:
    shape = [*g.shape(least=1)[:-1], g.pick(4, 8, 32)]
    axis = g.pick(-1, -1, len(shape) - 1, g.axis(shape))
    g.opset = 23 if op == "RMSNormalization" else 21
    operands = [g.input(shape), gain(g, shape[axis:])]
    if op == "LayerNormalization" and g.chance(0.7):
        operands.append(g.bias(shape[axis:]))
    return g.nodes_out(
        op, 3 if op == "LayerNormalization" and g.chance(0.05) else 1, *operands, axis=axis
    )


@family("InstanceNormalization GroupNormalization BatchNormalization", REAL, 3)
def channel_norm(g: Graph, op: str) -> str:
    shape = image(g, channels := g.pick(2, 4, 8))
    if op == "BatchNormalization" and g.chance(0.15):
        shape = shape[:2]
    operands = [g.input(shape), gain(g, [channels]), g.bias([channels])]
    if op == "BatchNormalization":
        operands += [g.weight([channels]), g.weight([channels], 0.5, 2)]
    return g.node(
        op, *operands, num_groups=g.pick(1, 2, channels) if op == "GroupNormalization" else None
    )


@family("LpNormalization", REAL, 2)
def lp_norm(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    return g.node(op, g.input(shape, 0.5, 3), axis=g.axis(shape), p=g.pick(1, 2, 2))


@family("LSTM GRU RNN", {"f32": 1})
def recurrent(g: Graph, op: str) -> list[str]:
    direction = g.pick("forward", "forward", "reverse", "bidirectional")
    ways, rows = 1 + (direction == "bidirectional"), 4 * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    operands = [
        g.input([g.pick(1, 3), g.pick(1, 2), 3]),
        g.weight([ways, rows, 3]),
        g.weight([ways, rows, 4]),
    ]
    if g.chance(0.7):
        operands.append(g.weight([ways, 2 * rows]))
    reset = g.pick(0, 1) if op == "GRU" else None
    return g.nodes_out(
        op,
        2,
        *operands,
        hidden_size=4,
        direction=direction,
        clip=g.pick(*[None] * 5, 1.0),
        linear_before_reset=reset,
    )


@family("Attention", FLOAT, 2)
def attention(g: Graph, op: str) -> str:
    g.opset = 23
    heads, rows = g.pick(1, 2), g.pick(1, 4)
    operands = [
        g.input([1, h, n, 8], -1, 1)
        for h, n in ((heads * g.pick(1, 2), rows), (heads, 4), (heads, 4))
    ]
    if g.chance(0.4):
        operands.append(g.input([rows, 4], -3, 0))
    return g.node(op, *operands, is_causal=g.pick(0, 1), softcap=g.pick(None, None, 2.0))


@family("RotaryEmbedding", FLOAT)
def rotary(g: Graph, op: str) -> str:
    g.opset = 23
    x = g.input([1, 2, 3, 8])
    if g.chance(0.5):
        return g.node(
            op, x, g.input([1, 3, 4], -1, 1), g.input([1, 3, 4], -1, 1), interleaved=g.pick(0, 1)
        )
    positions = g.feed(np.array([[2, 0, 4]], np.int64))
    return g.node(
        op, x, g.weight([5, 4]), g.weight([5, 4], 0, 1), positions, interleaved=g.pick(0, 1)
    )


@family("ms.MatMulNBits", {"f32": 3, "f16": 1})
def block_matmul(g: Graph, op: str) -> str:
    bits, block, n = g.pick(4, 4, 8), g.pick(16, 32), g.pick(8, 32)
    codes = (np.resize(POOL, [n, 64 // block, block * bits // 8]) * 255).astype(np.uint8)
    x = g.input([*[1] * g.pick(0, 1, 1, 2), 3, 64])
    return g.node(
        op,
        x,
        g.constant(codes),
        g.weight([n * 64 // block], 0.01, 0.05),
        K=64,
        N=n,
        bits=bits,
        block_size=block,
    )


@family("ErfGelu", {"f32": 4, "f16": 1}, 2)
def spelled_gelu(g: Graph, _: str) -> str:
    x, half = g.input(g.shape(least=1)), g.scalar(g.pick(0.5, 0.5, 0.5, 0.4))
    inner = (
        g.node("Div", x, g.scalar(math.sqrt(2)))
        if g.chance(0.7)
        else g.node("Mul", x, g.scalar(math.sqrt(0.5)))
    )
    gate = g.node("Add", *g.rng.sample([g.node("Erf", inner), g.scalar(1)], 2))
    first, second, third = g.rng.sample([x, gate, half], 3)
    return g.node("Mul", *g.rng.sample([g.node("Mul", first, second), third], 2))


@family("SpelledNorm", {"f32": 1})
def spelled_norm(g: Graph, _: str) -> str:
    top = g.pick(3, 3000)
    x, axes = g.input([*g.shape(g.pick(1, 2, 3)), 8], -top, top), g.constant([-1])
    centred = g.chance(0.5)
    if centred:
        x = g.node("Sub", x, g.node("ReduceMean", x, axes))
    mean_square = g.node("ReduceMean", g.node("Pow", x, g.scalar(2)), axes)
    y = g.node(
        "Mul",
        g.node("Div", x, g.node("Sqrt", g.node("Add", mean_square, g.scalar(1e-5)))),
        g.weight([8]),
    )
    return g.node("Add", y, g.weight([8])) if centred else y


@family("Windows", {"f32": 1}, 2)
def windows(g: Graph, _: str) -> str:
    dims = [g.pick(1, 1, 2), *(g.pick(2, 2, 3, 4) for _ in range(5))]
    perm = g.pick(
        [0, 1, 3, 2, 4, 5],
        [0, 1, 3, 2, 4, 5],
        [0, 1, 4, 2, 5, 3],
        [0, 3, 5, 1, 2, 4],
        g.rng.sample(range(6), 6),
    )
    x = g.input([dims[0], dims[1] * dims[2], dims[3] * dims[4], dims[5]])
    moved = g.node("Transpose", g.node("Reshape", x, g.constant(dims)), perm=perm)
    return g.node("Reshape", moved, g.constant([-1, dims[perm[3]] * dims[perm[4]], dims[perm[5]]]))


@family("RoiAlign", {"f32": 1})
def roi_align(g: Graph, op: str) -> str:
    boxes, images = (
        g.feed(np.array([[0, 1, 5, 6], [2, 2, 7, 4]], np.float32)),
        g.feed(np.array([0, 0])),
    )
    mapping = g.pick("half_pixel", "output_half_pixel")
    return g.node(
        op,
        g.input([1, 4, 8, 8]),
        boxes,
        images,
        output_height=2,
        output_width=2,
        sampling_ratio=g.pick(0, 2),
        mode=g.pick("avg", "avg", "max"),
        coordinate_transformation_mode=mapping,
    )

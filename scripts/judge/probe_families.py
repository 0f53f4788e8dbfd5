"""The register of probe families, and the families of element-wise ops and reductions."""

from collections.abc import Callable

import numpy as np
from onnx import helper
from probe_graph import DTYPES, Graph

Family = Callable[[Graph, str], str | list[str]]

REAL = {"f32": 40, "f16": 8, "f64": 1, "qu8": 16, "qu16": 16, "qs8": 5, "qs16": 3}
FLOAT = {"f32": 40, "f16": 10, "f64": 2}
INTEGER = {"i32": 12, "i64": 12, "u8": 3, "i8": 2, "u32": 2, "i16": 1}
NUMBER = REAL | INTEGER
ANY = NUMBER | {"bool": 10}

# Each op, with the function that draws a graph around it, its kinds and its share of the probes.
FAMILIES: dict[str, tuple[Family, dict[str, int], int]] = {}


def family(ops: str, kinds: dict[str, int], share: int = 1) -> Callable[[Family], Family]:
    def register(draw: Family) -> Family:
        for op in ops.split():
            FAMILIES[op] = (draw, kinds, share)
        return draw

    return register


DOMAINS = {
    "Log": (0.1, 4), "Sqrt": (0.1, 4), "Reciprocal": (0.3, 4), "Tan": (-1.2, 1.2),
    "Asin": (-0.9, 0.9), "Acos": (-0.9, 0.9), "Atanh": (-0.9, 0.9), "Acosh": (1.1, 4),
}  # fmt: skip


@family("Abs Neg Sign Relu", NUMBER, 2)
@family(
    "Exp Log Sqrt Reciprocal Sin Cos Tan Atan Ceil Floor Round Sigmoid Tanh Erf Softplus HardSwish",
    REAL,
    2,
)
@family(
    "Asin Acos Sinh Cosh Asinh Acosh Atanh Softsign Mish ms.Gelu ms.QuickGelu ms.FastGelu", REAL
)
@family("IsNaN IsInf Dropout", FLOAT)
@family("Not", {"bool": 1})
@family("BitwiseNot", INTEGER)
@family("Identity", ANY)
def unary(g: Graph, op: str) -> str:
    low, high = DOMAINS.get(op, g.pick((-3, 3), (-3, 3), (-8, 8), (0, 1)))
    if op in ("Log", "Reciprocal") and g.chance(0.25):
        low, high = 0.2, 0.9
    g.keeps_encoding = op == "Identity"
    return g.node(op, g.input(g.shape(), low, high))


@family("Elu LeakyRelu Selu Celu ThresholdedRelu HardSigmoid Gelu", REAL, 2)
@family("Shrink Swish", REAL)
def activation(g: Graph, op: str) -> str:
    x = g.input(g.shape())
    if op == "Gelu":
        return g.node(op, x, approximate=g.pick("none", "tanh"))
    if op == "Shrink":
        return g.node(op, x, lambd=0.5, bias=g.pick(0.0, 0.5))
    if op == "Swish":
        g.opset = 24
    return g.node(op, x, alpha=g.pick(None, None, 0.125, 0.5, 1.5))


@family("Clip", NUMBER, 3)
def clip(g: Graph, op: str) -> str:
    x = g.input(g.shape(), -8, 8)
    low, high = (g.scalar(v) if g.chance(0.85) else "" for v in (g.pick(0, 1), 6))
    if not g.quantized and g.chance(0.15):
        low = g.input([], 0, 1)
    return g.node(op, x, low, high)


@family("Add Sub Mul Div Max Min", NUMBER, 3)
@family("Equal", ANY, 2)
@family("Less LessOrEqual Greater GreaterOrEqual Pow Mod", NUMBER, 2)
@family("PRelu Sum Mean", REAL, 2)
@family("And Or Xor", {"bool": 1})
@family("BitwiseAnd BitwiseOr BitwiseXor", INTEGER)
def binary(g: Graph, op: str) -> str:
    shape = g.shape()
    top = g.pick(8, 8, 200000) if g.kind in ("i32", "i64") and op not in ("Mul", "Pow") else 8
    low = 0.5 if op == "Pow" and g.chance(0.7) else -top
    operands = [g.input(shape, low, top)]
    if op == "Pow" and (low < 0 or g.chance(0.4)):
        exponent = g.pick(2, 2, 3) if low < 0 else g.pick(0.5, 2, -1)
        return g.node(
            op,
            operands[0],
            g.weight([], 0, exponent) if g.quantized and low > 0 else g.scalar(exponent),
        )
    count = g.pick(1, 1, 1, 2, 0) if op in ("Max", "Min", "Sum", "Mean") else 1
    limits = {"Div": (1, 5), "Mod": (2, 5), "Pow": (0.5, 2), "PRelu": (0, 1)}.get(op, (-top, top))
    operands += [g.operand(g.broadcast(shape), *limits) for _ in range(count)]
    if op == "Mod":
        return g.node(op, *operands, fmod=1 if g.kind[0] in "fq" else g.pick(0, 0, 1))
    if op in ("Add", "Sub", "Mul", "Max", "Less") and g.chance(0.3):
        operands.reverse()
    return g.node(op, *operands)


@family("Where", ANY, 3)
def where(g: Graph, op: str) -> str:
    shape = g.shape()
    return g.node(
        op, g.input(g.broadcast(shape), dtype="bool"), g.input(shape), g.operand(g.broadcast(shape))
    )


@family("Cast", FLOAT | INTEGER | {"f32": 20, "bool": 12}, 8)
def cast(g: Graph, op: str) -> str:
    to = DTYPES[
        g.pick(
            "f32",
            "f32",
            "f16",
            "i32",
            "i32",
            "i64",
            "i64",
            "bool",
            "bool",
            "u8",
            "i8",
            "u32",
            "f64",
        )
    ]
    x = g.input(g.shape(), 0 if to.startswith("u") else -8, 8)
    return g.node(op, x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))


@family("ReduceSum ReduceMean ReduceMax ReduceMin", ANY, 3)
@family("ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp", NUMBER)
def reduce(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    x = g.input(shape, *{"ReduceProd": (0.8, 1.2), "ReduceLogSum": (1, 3)}.get(op, (-2, 3)))
    keep = g.pick(0, 1)
    if g.chance(0.15):
        return g.node(op, x, keepdims=keep, noop_with_empty_axes=g.pick(0, 0, 1))
    axes = sorted({g.axis(shape) % len(shape) for _ in range(g.pick(1, 1, 2, 3))})
    if not g.quantized and op != "ReduceSum" and g.chance(0.3):
        g.opset = 17
        return g.node(op, x, axes=axes, keepdims=keep)
    return g.node(op, x, g.setting(axes), keepdims=keep)


@family("ArgMax ArgMin", NUMBER, 2)
def arg_extreme(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    return g.node(
        op,
        g.input(shape),
        axis=g.axis(shape),
        keepdims=g.pick(0, 1),
        select_last_index=g.pick(0, 0, 0, 1),
    )


@family("TopK", NUMBER, 3)
def top_k(g: Graph, op: str) -> list[str]:
    shape = [min(d, 4) for d in g.shape(least=1)]
    axis = g.axis(shape)
    g.keeps_encoding = True
    x = g.input(shape, 0 if g.kind[0] == "u" else -120, 120)
    return g.nodes_out(
        op, 2, x, g.setting([g.rng.randint(1, shape[axis])]), axis=axis, largest=g.pick(1, 1, 0)
    )


@family("CumSum", NUMBER, 3)
def cumulative_sum(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    return g.node(
        op,
        g.input(shape),
        g.setting(g.axis(shape)),
        exclusive=g.pick(0, 0, 1),
        reverse=g.pick(0, 0, 1),
    )


@family("Softmax LogSoftmax", REAL, 3)
@family("Hardmax", FLOAT)
def softmax(g: Graph, op: str) -> str:
    shape = g.shape(least=1)
    if g.kind in ("f32", "qu8") and g.chance(0.2):
        g.opset = 12
    return g.node(op, g.input(shape), axis=g.axis(shape))

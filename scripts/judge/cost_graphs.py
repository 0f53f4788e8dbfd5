"""Small random networks on which the cost model is fitted, each a few blocks of one common kind.

They are made of sizes and seeds alone, so every machine makes the same files.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from common import CACHE
from onnx import helper, numpy_helper

FOLDER = CACHE / "cost-graphs"


@dataclass
class Tensor:
    name: str
    shape: tuple[int, ...]


class Builder:
    """Builds a float graph, and draws its sizes."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.weights = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def input(self, *shape: int) -> Tensor:
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return Tensor(name, shape)

    def constant(self, values: np.ndarray) -> Tensor:
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return Tensor(self.constants[-1].name, values.shape)

    def weight(self, *shape: int) -> Tensor:
        return self.constant((self.weights.random(shape, np.float32) - 0.5) / 8)

    def number(self, x: float | Sequence[float]) -> Tensor:
        return self.constant(np.array(x, np.float32))

    def ints(self, *values: int) -> Tensor:
        return self.constant(np.array(values, np.int64))

    def op(self, kind: str, *operands: Tensor, to: Sequence[int] = (), **attrs: Any) -> Tensor:
        """to is the result's shape, if that is not the first operand's."""
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [x.name for x in operands], [name], **attrs))
        return Tensor(name, tuple(to) or operands[0].shape)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return self.op("Reshape", x, self.ints(*shape), to=shape)

    def transpose(self, x: Tensor, *perm: int) -> Tensor:
        return self.op("Transpose", x, to=[x.shape[axis] for axis in perm], perm=perm)

    def concat(self, *parts: Tensor) -> Tensor:
        batch, _, *rest = parts[0].shape
        return self.op("Concat", *parts, to=(batch, sum(p.shape[1] for p in parts), *rest), axis=1)

    def slice(self, x: Tensor, axis: int, start: int, end: int) -> Tensor:
        shape = [end - start if a == axis else size for a, size in enumerate(x.shape)]
        return self.op("Slice", x, self.ints(start), self.ints(end), self.ints(axis), to=shape)

    def conv(
        self, x: Tensor, filters: int, k: int = 1, stride: int = 1, groups: int = 1, gap: int = 1
    ) -> Tensor:
        batch, channels, *sides = x.shape
        axes, shape = len(sides), (batch, filters, *(-(-side // stride) for side in sides))
        weight, bias = self.weight(filters, channels // groups, *[k] * axes), self.weight(filters)
        window = {"strides": [stride] * axes, "dilations": [gap] * axes}
        pads = [k // 2 * gap] * 2 * axes
        return self.op("Conv", x, weight, bias, to=shape, group=groups, pads=pads, **window)

    def pool(self, kind: str, x: Tensor, k: int, stride: int) -> Tensor:
        shape = (
            *x.shape[:2],
            *((side + k % 2 * (k - 1) - k) // stride + 1 for side in x.shape[2:]),
        )
        pads = [k % 2 * (k // 2)] * 4
        return self.op(kind, x, to=shape, kernel_shape=[k, k], strides=[stride] * 2, pads=pads)

    def mean(self, x: Tensor) -> Tensor:
        return self.op("GlobalAveragePool", x, to=(*x.shape[:2], *[1] * (len(x.shape) - 2)))

    def linear(self, x: Tensor, width: int) -> Tensor:
        y = self.op("MatMul", x, self.weight(x.shape[-1], width), to=(*x.shape[:-1], width))
        return self.op("Add", y, self.weight(width))

    def norm(self, x: Tensor) -> Tensor:
        return self.op("LayerNormalization", x, self.weight(x.shape[-1]), self.weight(x.shape[-1]))

    def act(self, x: Tensor, kind: str = "Relu") -> Tensor:
        if kind == "SiLU":
            return self.op("Mul", x, self.op("Sigmoid", x))
        if kind == "Relu6":
            return self.op("Clip", x, self.number(0), self.number(6))
        if kind == "GeluTanh":
            return self.op("Gelu", x, approximate="tanh")
        return self.op(kind, x)

    def features(self) -> Tensor:
        """The image that a stage of a network takes: narrow if it is large."""
        side = self.pick(7, 8, 10, 14, 14, 16, 20, 28, 28, 32, 40, 56, 56, 64, 80, 112)
        channels = max(round(self.pick(900, 1300, 1800, 2700, 3600) / side / 8) * 8, 16)
        return self.act(self.conv(self.input(1, self.pick(16, 32), side, side), channels))

    def classify(self, x: Tensor) -> Tensor:
        return self.linear(self.reshape(self.mean(x), 1, x.shape[1]), self.pick(10, 100, 1000))


def stem(b: Builder) -> Tensor:
    side, act = b.pick(128, 160, 192, 224, 224, 224, 256, 299, 320, 384), b.pick("Relu", "SiLU")
    x = b.conv(b.input(1, 3, side, side), b.pick(16, 24, 32, 32, 64), b.pick(3, 3, 3, 7), 2)
    x = b.act(x, act)
    if b.pick(True, False):
        x = b.act(b.conv(x, x.shape[1], 3, groups=b.pick(1, x.shape[1])), act)
    x = b.pool("MaxPool", x, b.pick(2, 3, 3), 2) if b.pick(True, False) else b.conv(x, 48, 3, 2)
    return b.classify(b.act(b.conv(x, 64, 3, 2)))


def residual(b: Builder, x: Tensor) -> Tensor:
    narrow, stride = b.pick(1, 1, 4), b.pick(1, 2)
    for block in range(b.pick(2, 3)):
        s = stride if block == 1 else 1
        width, short = x.shape[1] * s * (narrow if block == 0 else 1), x
        y = b.act(b.conv(x, width // narrow, 3 if narrow == 1 else 1))
        y = b.conv(y, width // narrow, 3, s)
        if narrow > 1:
            y = b.conv(b.act(y), width)
        if y.shape != x.shape:
            pooled = s == 2 and x.shape[2] % 2 == 0 and b.pick(True, False)
            short = (
                b.conv(b.pool("AveragePool", x, 2, 2), width) if pooled else b.conv(x, width, 1, s)
            )
        x = b.act(b.op("Add", y, short))
    return x


def excite(b: Builder, x: Tensor) -> Tensor:
    gate = b.conv(b.act(b.conv(b.mean(x), max(x.shape[1] // 4, 8))), x.shape[1])
    if b.pick(True, False):
        return b.op("Mul", x, b.op("HardSigmoid", gate, alpha=1 / 6))
    return b.op("Mul", x, b.op("Sigmoid", gate))


def inverted(b: Builder, x: Tensor) -> Tensor:
    act = b.pick("Relu", "Relu6", "Relu6", "HardSwish", "SiLU")
    k, excited, stride = b.pick(3, 3, 5), b.pick(True, False), b.pick(1, 2)
    for block in range(3):
        wide, s = x.shape[1] * b.pick(2, 3, 4, 6), stride if block == 1 else 1
        gap = b.pick(1, 1, 1, 1, 1, 2) if s == 1 else 1
        y = b.act(b.conv(b.act(b.conv(x, wide), act), wide, k, s, wide, gap), act)
        y = b.conv(excite(b, y) if excited else y, x.shape[1] + 8 * (s - 1))
        x = b.op("Add", x, y) if s == 1 else y
    return x


def grouped(b: Builder, x: Tensor) -> Tensor:
    group, excited = b.pick(4, 8, 8, 16, 24, 32), b.pick(True, False)
    width, stride = max(x.shape[1] // group, 2) * group, b.pick(1, 2)
    for block in range(3):
        y = b.act(b.conv(x, width))
        y = b.act(b.conv(y, width, 3, stride if block == 1 else 1, width // group))
        y = b.conv(excite(b, y) if excited else y, width)
        x = b.act(b.op("Add", x, y) if y.shape == x.shape else y)
    return x


def branched(b: Builder, x: Tensor) -> Tensor:
    dense = b.pick(True, False, False)
    for _ in range(3):
        part = max(x.shape[1] // 32 * 8, 16)
        narrow = b.act(b.conv(x, part))
        if dense:
            normed = b.op(
                "BatchNormalization", x, *(b.number([0.5] * x.shape[1]) for _ in range(4))
            )
            x = b.concat(x, b.conv(b.act(b.conv(b.act(normed), 4 * part)), 32, 3))
            continue
        parts = [b.act(b.conv(narrow, 2 * part, k)) for k in (1, 3)]
        if b.pick(True, False):
            parts.append(b.act(b.conv(b.pool(b.pick("MaxPool", "AveragePool"), x, 3, 1), part)))
        x = b.concat(*parts)
        if x.shape[2] > 16 and b.pick(True, False):
            x = b.pool("MaxPool", x, 3, 2)
    return x


def shuffled(b: Builder, x: Tensor) -> Tensor:
    _, width, *sides = x.shape
    for _ in range(3):
        half = width // 2
        y = b.conv(b.act(b.conv(b.slice(x, 1, half, width), half)), half, 3, groups=half)
        x = b.reshape(b.concat(b.slice(x, 1, 0, half), b.act(b.conv(y, half))), 1, 2, half, *sides)
        x = b.reshape(b.transpose(x, 0, 2, 1, 3, 4), 1, width, *sides)
    return x


def large_kernel(b: Builder, x: Tensor) -> Tensor:
    for _ in range(2):
        width = x.shape[1]
        y = b.norm(b.transpose(b.conv(x, width, 7, groups=width), 0, 2, 3, 1))
        y = b.linear(b.act(b.linear(y, 4 * width), "Gelu"), width)
        x = b.op("Add", x, b.transpose(y, 0, 3, 1, 2))
    return x


Stage = Callable[[Builder, Tensor], Tensor]


def alone(stage: Stage) -> Callable[[Builder], Tensor]:
    return lambda b: b.classify(stage(b, b.features()))


def backbone(b: Builder) -> Tensor:
    """A whole classifier, with one kind of block."""
    stage = b.pick(residual, residual, inverted, inverted, inverted, grouped, grouped, branched)
    side, width = b.pick(160, 192, 224, 224, 224, 224, 256, 288), b.pick(16, 24, 32, 48, 64)
    width = min(width, 24 if stage is inverted else 64)
    x = b.act(b.conv(b.input(1, 3, side, side), b.pick(16, 32, 32, 64), b.pick(3, 3, 7), 2))
    x = (
        b.pool("MaxPool", x, 3, 2)
        if b.pick(True, False)
        else b.conv(x, x.shape[1], 3, 2, x.shape[1])
    )
    while True:
        before = x.shape[2]
        x = stage(b, b.act(b.conv(x, width)))
        if before <= 9 or x.shape[2] <= 9 and b.pick(True, False):
            return b.classify(b.act(b.conv(x, b.pick(512, 1024))))
        if x.shape[2] == before:
            x = b.pool("MaxPool", x, 3, 2)
        width = round(width * b.pick(1.5, 2) / 8) * 8


def encoder(b: Builder) -> Tensor:
    """A transformer behind a table of words, or behind the patches of a picture."""
    heads, size = b.pick((3, 64), (5, 64), (6, 64), (8, 32), (8, 64), (10, 64), (12, 64), (14, 64))
    width = heads * size
    if b.pick(True, False):
        rows = b.pick(32, 64, 77, 128, 128, 192, 256, 384)
        ids = helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, (1, rows))
        b.inputs.append(ids)
        x = b.op("Gather", b.weight(2000, width), Tensor("ids", ()), to=(1, rows, width))
    else:
        patch, count = b.pick((16, 10), (16, 14), (16, 14), (16, 16), (32, 7), (14, 16))
        picture, rows = b.input(1, 3, patch * count, patch * count), count**2
        x = b.op("Conv", picture, b.weight(width, 3, patch, patch), strides=[patch] * 2)
        x = b.transpose(b.reshape(x, 1, width, rows), 0, 2, 1)
        if b.pick(True, False):
            rows += 1
            x = b.concat(b.weight(1, 1, width), x)
    x = b.op("Add", x, b.weight(1, rows, width))
    return layers(b, x, heads, b.pick(True, False), b.pick(True, False))


def picture_to_picture(b: Builder) -> Tensor:
    side, width = b.pick(64, 96, 128, 160, 224, 256, 320), b.pick(16, 24, 32, 48, 64, 96)
    x = first = b.act(b.conv(b.input(1, 3, side, side), width, b.pick(3, 3, 5)))
    for _ in range(b.pick(1, 2, 3)):
        x = b.act(b.conv(x, width, 3), b.pick("Relu", "Relu", "LeakyRelu"))
    if b.pick(True, False):
        x = b.op("Add", x, first)
    if side <= 160 and b.pick(True, False):
        return b.op("DepthToSpace", b.conv(x, 12, 3), blocksize=2, mode="CRD")
    return b.conv(x, 3, 3)


def decoder(b: Builder) -> Tensor:
    x = b.features()
    if x.shape[2] % 2:
        x = b.act(b.conv(b.input(1, 32, 48, 48), x.shape[1] // 4))
    y, how = b.act(b.conv(b.pool("MaxPool", x, 2, 2), x.shape[1], 3)), b.pick(0, 1, 2)
    none, width = Tensor("", ()), x.shape[1]
    if how == 0:
        y = b.op("ConvTranspose", y, b.weight(width, width, 2, 2), to=x.shape, strides=[2, 2])
    else:
        y = b.op(
            "Resize",
            y,
            none,
            b.number([1, 1, 2, 2]),
            to=x.shape,
            mode=("linear", "nearest")[how - 1],
        )
    y = b.conv(b.act(b.conv(b.concat(x, y), width, 3)), b.pick(1, 2, 19, 32))
    if b.pick(True, False):
        return b.op("Resize", y, none, b.number([1, 1, *[b.pick(2, 4, 8)] * 2]), mode="linear")
    return y


def sequence(b: Builder) -> Tensor:
    x, separable = b.input(1, b.pick(40, 64, 80), b.pick(100, 200, 256, 400, 1000)), b.pick(0, 0, 1)
    width, normed = b.pick(64, 128, 256, 384), b.pick(True, False)
    for _ in range(3):
        if separable:
            x = b.conv(b.conv(x, x.shape[1], b.pick(5, 15, 31), groups=x.shape[1]), width)
        else:
            stride, gap = b.pick((1, 1), (1, 1), (1, 2), (2, 1))
            x = b.conv(x, width, b.pick(1, 3, 3, 5), stride, gap=gap)
        x = b.act(x, b.pick("Relu", "Relu", "Gelu"))
        if normed:
            x = b.op("BatchNormalization", x, *(b.number([0.5] * width) for _ in range(4)))
    return b.classify(x) if b.pick(True, False) else b.conv(x, 32)


def perceptron(b: Builder) -> Tensor:
    x, act = (
        b.input(b.pick(1, 1, 8, 50, 128, 256, 600), b.pick(64, 256, 512)),
        b.pick("Relu", "Gelu"),
    )
    for _ in range(3):
        x = b.act(b.linear(x, b.pick(128, 384, 512, 1024, 2048)), act)
    return b.op("Softmax", b.linear(x, b.pick(10, 1000)))


def transformer(b: Builder) -> Tensor:
    rows = b.pick(16, 50, 64, 77, 128, 128, 145, 197, 256, 256, 300, 384, 512, 577, 1024)
    heads, size = b.pick(
        (3, 64), (4, 16), (4, 24), (4, 32), (4, 64), (6, 64), (8, 32), (8, 64), (10, 64)
    )
    batch = b.pick(1, 1, 1, 4) if rows <= 256 and heads <= 4 else 1
    first, joint = b.pick(True, False), b.pick(True, False)
    return layers(b, b.input(batch, rows, heads * size), heads, first, joint)


def long_transformer(b: Builder) -> Tensor:
    rows, heads = b.pick(400, 600, 785, 1000, 1024, 1200, 1370, 1600), b.pick(2, 3, 4, 6)
    return layers(b, b.input(1, rows, heads * 64), heads, True, b.pick(True, False))


def layers(b: Builder, x: Tensor, heads: int, first: bool, joint: bool) -> Tensor:
    """first puts each norm before its block, and joint makes one layer of the three projections."""
    batch, rows, width = x.shape
    size, act = width // heads, b.pick("Gelu", "Gelu", "Gelu", "GeluTanh", "Relu", "SiLU")
    mask = b.pick(None, None, (1, 1, 1, rows), (1, 1, rows, rows))
    hidden = b.input(*mask) if mask else None
    for _ in range(1 if rows * width > 40_000 else 2):
        y = b.norm(x) if first else x
        if joint:
            y = b.linear(y, 3 * width)
        parts = [
            b.slice(y, 2, i * width, (i + 1) * width) if joint else b.linear(y, width)
            for i in range(3)
        ]
        q, k, v = (b.reshape(part, batch, rows, heads, size) for part in parts)
        q, k, v = b.transpose(q, 0, 2, 1, 3), b.transpose(k, 0, 2, 3, 1), b.transpose(v, 0, 2, 1, 3)
        scores = b.op("Mul", b.op("MatMul", q, k), b.number(size**-0.5))
        weights = b.op("Softmax", b.op("Add", scores, hidden) if hidden else scores)
        y = b.reshape(b.transpose(b.op("MatMul", weights, v), 0, 2, 1, 3), batch, rows, width)
        x = b.op("Add", x, b.linear(y, width))
        x = x if first else b.norm(x)
        y = b.act(b.linear(b.norm(x) if first else x, 4 * width), act)
        x = b.op("Add", x, b.linear(y, width))
        x = x if first else b.norm(x)
    return x


# How many networks there are of each kind.
KINDS: dict[str, tuple[Callable[[Builder], Tensor], int]] = {
    "stem": (stem, 24),
    "residual": (alone(residual), 21),
    "inverted": (alone(inverted), 36),
    "grouped": (alone(grouped), 18),
    "branched": (alone(branched), 18),
    "shuffled": (alone(shuffled), 6),
    "large_kernel": (alone(large_kernel), 6),
    "backbone": (backbone, 72),
    "picture_to_picture": (picture_to_picture, 24),
    "decoder": (decoder, 30),
    "sequence": (sequence, 42),
    "perceptron": (perceptron, 24),
    "transformer": (transformer, 72),
    "long_transformer": (long_transformer, 15),
    "encoder": (encoder, 42),
}
PRECISIONS = ("keep", "w8a16", "w8a8")


def network(kind: str, number: int) -> Path:
    path = FOLDER / f"{kind}-{number}.onnx"
    if not path.exists():
        b = Builder(path.stem)
        output = helper.make_tensor_value_info(KINDS[kind][0](b).name, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(b.nodes, path.stem, b.inputs, [output], b.constants)
        FOLDER.mkdir(parents=True, exist_ok=True)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def networks() -> list[tuple[Path, str]]:
    """Each file, with the precision at which it is compiled."""
    return [
        (network(kind, number), PRECISIONS[number % len(PRECISIONS)])
        for kind, (_, count) in KINDS.items()
        for number in range(count)
    ]

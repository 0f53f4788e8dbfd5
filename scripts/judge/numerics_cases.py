"""Small ONNX models whose numbers are out of fp16's reach, each with an input that shows it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
LOWEST = float(np.finfo(np.float32).min)


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]
    exact: bool = False
    offloads: bool = True
    may_recompute: bool = False


def normal(*shape: int, scale: float = 1) -> np.ndarray:
    return (scale * RANDOM.standard_normal(shape)).astype(np.float32)


class Graph:
    """Builds a model node by node. An operand is a name, an array or a number."""

    def __init__(self, **inputs: np.ndarray) -> None:
        self.inputs = inputs
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, op: str, *operands: Any, results: int = 1, **attributes: Any) -> str:
        """Adds a node, and returns its last result."""
        outputs = [f"{op}_{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(
            helper.make_node(
                op,
                [self.name(x) for x in operands],
                outputs,
                f"{op}_{len(self.nodes)}",
                **attributes,
            )
        )
        return outputs[-1]

    def name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand, np.float32 if isinstance(operand, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def dense(self, x: str, width: int, out: int, scale: float = 1) -> str:
        return self("MatMul", x, normal(width, out, scale=scale / width**0.5))

    def mlp(self, x: str, width: int) -> str:
        return self.dense(
            self("Relu", self("Add", self.dense(x, width, 256), normal(256, scale=0.1))), 256, 64
        )

    def conv(self, x: str, channels: int, scale: float = 1) -> str:
        return self(
            "Conv",
            x,
            normal(channels, channels, 3, 3, scale=scale / (3 * channels**0.5)),
            pads=[1] * 4,
        )

    def case(self, name: str, *outputs: str, **traits: bool) -> Case:
        declared = [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for k, x in self.inputs.items()
        ]
        graph = helper.make_graph(
            self.nodes,
            "case",
            declared,
            [onnx.ValueInfoProto(name=y) for y in outputs],
            self.constants,
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11)
        return Case(name, onnx.shape_inference.infer_shapes(model), self.inputs, **traits)


def guards() -> Iterator[Case]:
    frames = normal(128, 400, scale=0.1)
    frames[::3] = 0
    for name, guard in {"Clip": 1e-10, "Add": 1e-9, "Max": 1e-20}.items():
        g = Graph(x=frames)
        spectrum = g.dense("x", 400, 400)
        mel = g("MatMul", g("Mul", spectrum, spectrum), np.abs(normal(400, 80, scale=0.01)))
        yield g.case(f"log spectrogram with {name}", g("Log", g(name, mel, guard)))
    g = Graph(x=normal(64, 256))
    q = g("Relu", "x")
    yield g.case("q / max(q, 1e-9)", g.mlp(g("Div", q, g("Max", q, 1e-9)), 256))
    g = Graph(x=frames)
    y = g.dense("x", 400, 256)
    yield g.case("unit rows, some of zeros", g("Div", y, g("Clip", g("ReduceL2", y, [-1]), 1e-12)))
    g = Graph(x=normal(2, 16, 256), attention_mask=np.array([[1] * 9 + [0] * 7, [0] * 16]))
    mask = g("Unsqueeze", g("Cast", "attention_mask", to=TensorProto.FLOAT), [-1])
    total = g("ReduceSum", g("Mul", g.dense("x", 256, 256), mask), [1])
    yield g.case(
        "mean pooling of no token", g("Div", total, g("Clip", g("ReduceSum", mask, [1]), 1e-9))
    )
    g = Graph(x=normal(64, 256, scale=8))
    yield g.case(
        "log of a softmax plus 1e-12",
        g("Log", g("Add", g("Softmax", g.dense("x", 256, 256)), 1e-12)),
    )


def constants() -> Iterator[Case]:
    for centre, spread in ((5e5, 1e5), (1013.0, 2.0)):
        g = Graph(x=centre + normal(64, 256, scale=spread))
        yield g.case(
            f"(x - {centre:g}) / {spread:g}", g.mlp(g("Div", g("Sub", "x", centre), spread), 256)
        )
    for second in (1.0, 1e4, 1e8):
        g = Graph(x=normal(64, 256, scale=1e3) + np.float32(1e4))
        hidden = g("Relu", g("MatMul", "x", normal(256, 256, scale=1e-8)))
        yield g.case(
            f"weights near 1e-8, then {second:g}",
            g.dense(hidden, 256, 64, second),
            may_recompute=True,
        )
    g = Graph(x=normal(64, 256))
    yield g.case(
        "a factor of 1e-7 between layers",
        g.dense(g("Mul", g("Relu", g.dense("x", 256, 256)), 1e-7), 256, 64, 1e7),
    )
    g = Graph(x=normal(64, 256), keep=RANDOM.random((64, 256)) < 0.5)
    yield g.case(
        "masked logits as a result", g("Where", "keep", g.dense("x", 256, 256), float("-inf"))
    )
    g = Graph(x=normal(1, 32, 32, 32))
    padded = g("Pad", g.conv("x", 32), [0, 0, 1, 1, 0, 0, 1, 1], LOWEST)
    yield g.case("padding for a MaxPool", g.conv(g("MaxPool", padded, kernel_shape=[3, 3]), 32))


def spellings() -> Iterator[Case]:
    g = Graph(x=normal(1, 32, 32, 32, scale=5))
    y = g.conv("x", 32)
    yield g.case("Mish", g.conv(g("Mul", y, g("Tanh", g("Log", g("Add", g("Exp", y), 1.0)))), 32))
    forms = {
        "log-sum-exp": lambda g, y: g("Log", g("ReduceSum", g("Exp", y), [-1])),
        "ReduceLogSumExp": lambda g, y: g("ReduceLogSumExp", y, [-1]),
        "softmax": lambda g, y: g("Div", e := g("Exp", y), g("ReduceSum", e, [-1])),
        "log of a sigmoid": lambda g, y: g(
            "Log", g("Div", 1.0, g("Add", 1.0, g("Exp", g("Neg", y))))
        ),
        "log of a softmax": lambda g, y: g("Log", g("Softmax", y)),
    }
    for name, form in forms.items():
        g = Graph(x=normal(64, 256, scale=6))
        yield g.case(f"spelt {name}", form(g, g.dense("x", 256, 256)))
    g = Graph(x=normal(64, 256, scale=300))
    y = g.dense("x", 256, 256)
    yield g.case(
        "squares in a norm",
        g("Mul", y, g("Pow", g("Max", g("ReduceSum", g("Mul", y, y), [-1]), 1e-12), -0.5)),
    )


def masks() -> Iterator[Case]:
    length, pads = 32, 8
    real = np.arange(length) >= pads
    seen = (np.tril(np.ones((length, length), bool)) & real)[None, None]
    qkv = {name: normal(1, 4, length, 64) for name in "qkv"}

    def scores(g: Graph) -> str:
        return g("Mul", g("MatMul", "q", g("Transpose", "k", perm=[0, 1, 3, 2])), 0.125)

    g = Graph(**qkv, mask=seen)
    yield g.case("Attention with pads on the left", g("Attention", "q", "k", "v", "mask"))
    g = Graph(**qkv, mask=seen)
    weights = g("Softmax", g("Add", scores(g), g("Where", "mask", 0.0, float("-inf"))))
    yield g.case(
        "attention with a NaN guard",
        g("MatMul", g("Where", g("IsNaN", weights), 0.0, weights), "v"),
    )
    g = Graph(**qkv, mask=seen)
    weights = g("Softmax", g("Where", "mask", scores(g), float("-inf")))
    yield g.case("weights with a NaN guard", g("Where", g("IsNaN", weights), 0.0, weights))
    for fill in (-1e4, -1e9, LOWEST):
        g = Graph(**qkv, attention_mask=seen.astype(np.int64))
        added = g("Mul", g("Sub", 1.0, g("Cast", "attention_mask", to=TensorProto.FLOAT)), fill)
        yield g.case(
            f"rows hidden by adding {fill:.0e}",
            g("MatMul", g("Softmax", g("Add", scores(g), added)), "v"),
        )
        g = Graph(**qkv, mask=seen)
        yield g.case(
            f"rows hidden by choosing {fill:.0e}",
            g("MatMul", g("Softmax", g("Where", "mask", scores(g), fill)), "v"),
        )
    g = Graph(**qkv, mask=np.where(seen, 0, LOWEST).astype(np.float32))
    yield g.case(
        "rows hidden by an input",
        g("MatMul", g("Softmax", g("Add", scores(g), "mask")), "v"),
        may_recompute=True,
    )
    for fill in (LOWEST, -np.inf):
        causal = np.triu(np.full((length, length), fill, np.float32), 1)
        g = Graph(**qkv, mask=causal)
        yield g.case(
            f"Attention under an input of {fill:.0e}", g("Attention", "q", "k", "v", "mask")
        )
        g = Graph(**qkv, mask=np.where(seen, 0, fill).astype(np.float32))
        yield g.case(
            f"Attention with pads in an input of {fill:.0e}",
            g("Attention", "q", "k", "v", "mask"),
            may_recompute=True,
        )
    g = Graph(**qkv, mask=np.where(real, 0, LOWEST).astype(np.float32))
    causal = np.triu(np.full((length, length), -np.inf, np.float32), 1)
    yield g.case(
        "rows hidden by an input and a constant",
        g("MatMul", g("Softmax", g("Add", g("Add", scores(g), causal), "mask")), "v"),
    )


def whole_numbers() -> Iterator[Case]:
    scores = np.linspace(-3, 0, 24000, dtype=np.float32)[None]
    scores[0, [23999, 8079, 2399]] = 9, 8, 7
    g = Graph(x=scores)
    index = g("Cast", g("TopK", "x", [3], results=2), to=TensorProto.FLOAT)
    box = g("Floor", g("Div", index, 80.0))
    yield g.case(
        "box and class of an index",
        box,
        g("Sub", index, g("Mul", box, 80.0)),
        exact=True,
        offloads=False,
    )
    g = Graph(ids=RANDOM.integers(0, 99000, 64))
    rows = g("Gather", normal(1000, 256), g("Div", g("Mul", "ids", 100000), 10**7))
    yield g.case("int64 past 32 bits", g.mlp(rows, 256))
    g = Graph(ids=RANDOM.integers(0, 99000, 64))
    yield g.case("ids that only index", g.mlp(g("Gather", normal(99000, 16), "ids"), 16))
    g = Graph(positions=np.arange(4000, 4064), x=normal(64, 32))
    angles = g(
        "Mul",
        g("Unsqueeze", g("Cast", "positions", to=TensorProto.FLOAT), [-1]),
        1e4 ** -np.linspace(0, 1, 32, dtype=np.float32),
    )
    yield g.case("sines of positions", g.mlp(g("Add", "x", g("Sin", angles)), 32))
    g = Graph(x=RANDOM.integers(-32768, 32767, (64, 256)).astype(np.int16))
    sound = g("Div", g("Cast", "x", to=TensorProto.FLOAT), 32768.0)
    yield g.case(
        "samples there and back",
        g("Cast", g("Mul", sound, 32768.0), to=TensorProto.INT32),
        offloads=False,
    )


def envelopes() -> Iterator[Case]:
    for size in (4, 400):
        g = Graph(x=np.full((64, 1024), size, np.float32))
        hidden = g("Relu", g("MatMul", "x", np.ones((1024, 1024), np.float32)))
        yield g.case(
            f"sums of {size}",
            g("MatMul", hidden, np.full((1024, 64), 1e-4, np.float32)),
            may_recompute=size > 4,
        )
    g = Graph(**{name: normal(1, 4, 32, 64, scale=300) for name in "qkv"})
    yield g.case("scores that overflow", g("Attention", "q", "k", "v"), may_recompute=True)
    for op, scale in (
        ("LayerNormalization", 1.4e4),
        ("RMSNormalization", 1.4e4),
        ("LayerNormalization", 1e-6),
    ):
        g = Graph(x=normal(64, 256, scale=scale))
        yield g.case(
            f"{op} near {scale:g}",
            g.mlp(g(op, "x", np.ones(256, np.float32), epsilon=1e-12), 256),
            may_recompute=True,
        )
    for scale in (1e-9, 1e9):
        g = Graph(x=normal(64, 256, scale=scale))
        yield g.case(
            f"inputs near {scale:g}",
            g.dense(g("Relu", g.dense("x", 256, 256)), 256, 64),
            may_recompute=True,
        )


def cases() -> Iterator[Case]:
    for kind in (guards, constants, spellings, masks, whole_numbers, envelopes):
        yield from kind()

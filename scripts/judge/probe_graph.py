"""Builds one small random ONNX graph (float, integer or QDQ), with inputs and the right answer."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from validator import Feeds, run_on_cpu

T = TypeVar("T")
Attribute = (
    int
    | float
    | str
    | Sequence[int]
    | Sequence[float]
    | Sequence[str]
    | TensorProto
    | onnx.GraphProto
    | None
)
Encoding = tuple[float, int]

# A kind is the probe's data type; those starting with q are QDQ around a float op.
DTYPES = {
    "f32": "float32", "f16": "float16", "f64": "float64", "i32": "int32", "i64": "int64",
    "bool": "bool", "u8": "uint8", "i8": "int8", "u32": "uint32", "i16": "int16",
    "qu8": "uint8", "qs8": "int8", "qu16": "uint16", "qs16": "int16",
}  # fmt: skip

# Constants repeat one short sequence, so that the recorded probes compress well.
POOL = np.random.default_rng(0).permutation(61) / 60


@dataclass
class Probe:
    """A model with its inputs and ONNX Runtime's CPU result."""

    name: str
    kind: str
    model: onnx.ModelProto
    feeds: Feeds
    want: list[np.ndarray]


def encoding(values: np.ndarray, dtype: str) -> Encoding:
    limits = np.iinfo(dtype)
    low, high = min(float(values.min()), 0), max(float(values.max()), 1e-3)
    scale = (high - low) / (limits.max - limits.min)
    return scale, limits.min + round(-low / scale)


class Graph:
    """The graph under construction, and the random choices that shape it."""

    def __init__(self, rng: random.Random, kind: str, fixed_rank: int | None = None) -> None:
        self.rng = rng
        self.fixed_rank = fixed_rank
        self.kind = kind
        self.quantized = kind.startswith("q")
        self.dtype = DTYPES[kind]
        self.opset = 21
        self.integer_ends = self.quantized and self.chance(0.15)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.feeds: Feeds = {}
        self.encodings: list[Encoding] = []
        self.keeps_encoding = False  # the result takes the first input's encoding
        self.per_channel = False  # the weight has a scale for each channel
        self.static = True  # the result's shape does not depend on the data

    def chance(self, p: float) -> bool:
        return self.rng.random() < p

    def pick(self, *choices: T) -> T:
        return self.rng.choice(choices)

    def rank(self, least: int = 0) -> int:
        return self.fixed_rank or max(least, self.pick(0, 1, 2, 2, 3, 3, 4, 4, 4, 5, 5, 5, 6, 6))

    def shape(self, rank: int | None = None, least: int = 0) -> list[int]:
        rank = self.rank(least) if rank is None else rank
        while True:
            dims = [self.pick(1, 1, 2, 2, 3, 3, 4, 4, 5, 8, 8, 16, 33) for _ in range(rank)]
            if math.prod(dims) <= 2048:
                return dims

    def broadcast(self, shape: list[int]) -> list[int]:
        """A shape that broadcasts to the given one."""
        if self.chance(0.5):
            return shape
        return [d if self.chance(0.6) else 1 for d in shape[self.rng.randint(0, len(shape)) :]]

    def axis(self, shape: Sequence[int]) -> int:
        return -1 if self.chance(0.3) else self.rng.randrange(-len(shape), len(shape))

    def typed(
        self, unit: np.ndarray, low: float, high: float, dtype: str | None = None
    ) -> np.ndarray:
        """Spreads numbers in [0, 1] over a range, as values that fp16 holds exactly."""
        dtype = dtype or ("float32" if self.quantized else self.dtype)
        if dtype == "bool":
            return np.asarray(unit > 0.5)
        if dtype.startswith("float"):
            return np.asarray(low + unit * (high - low)).astype(np.float16).astype(dtype)
        low = math.ceil(max(low, 0) if dtype.startswith("u") else low)
        return np.asarray(np.round(low + unit * (high - low))).astype(dtype)

    def feed(self, values: np.ndarray) -> str:
        name = f"x{len(self.feeds)}"
        self.feeds[name] = values
        return name

    def random(self, shape: Sequence[int]) -> np.ndarray:
        """Distinct numbers in (0, 1), shuffled."""
        count = math.prod(shape)
        order = np.random.default_rng(self.rng.getrandbits(32)).permutation(count)
        return ((order + 0.7) / max(count, 1)).reshape(shape)

    def input(
        self, shape: Sequence[int], low: float = -3, high: float = 3, dtype: str | None = None
    ) -> str:
        """A run-time operand of the probe's kind; dtype overrides the stored type."""
        if not self.quantized or dtype == "bool":
            return self.feed(self.typed(self.random(shape), low, high, dtype))
        values, dtype = self.typed(self.random(shape), low, high), dtype or self.dtype
        self.encodings.append(code := encoding(np.array([low, high]), dtype))
        parameters = self.parameters(code, dtype)
        if self.integer_ends:
            codes = self.feed(quantize(values, code, dtype))
        else:
            codes = self.node("QuantizeLinear", self.feed(values), *parameters)
        return self.node("DequantizeLinear", codes, *parameters)

    def constant(self, values: np.ndarray | Sequence[float] | float, dtype: str = "int64") -> str:
        name = f"c{len(self.constants)}"
        array = values if isinstance(values, np.ndarray) else np.array(values, dtype)
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def scalar(self, value: float) -> str:
        """A constant of the op's own element type, never quantized."""
        return self.constant(value, "float32" if self.quantized else self.dtype)

    def weight(
        self, shape: Sequence[int], low: float = -1, high: float = 1, dtype: str | None = None
    ) -> str:
        """A constant operand of the probe's kind."""
        values = self.typed(np.resize(POOL, shape), low, high)
        if not self.quantized:
            return self.constant(values)
        dtype = dtype or self.dtype
        self.encodings.append(code := encoding(np.array([low, high]), dtype))
        return self.node(
            "DequantizeLinear",
            self.constant(quantize(values, code, dtype)),
            *self.parameters(code, dtype),
        )

    def operand(
        self, shape: Sequence[int], low: float = -3, high: float = 3, constant: float = 0.4
    ) -> str:
        return (
            self.weight(shape, low, high) if self.chance(constant) else self.input(shape, low, high)
        )

    def filter(self, shape: Sequence[int], axis: int) -> str:
        """The weight of a product: when quantized, of any width, per tensor or per channel."""
        if not self.quantized:
            return self.weight(shape) if self.chance(0.9) else self.input(shape, -1, 1)
        form = self.pick(
            "uint8",
            "int8",
            "int8",
            "channel",
            "channel",
            "channel",
            "int4",
            "uint16",
            "int16",
            "input",
        )
        if form == "input":
            return self.input(shape, -1, 1, self.pick("uint8", self.dtype))
        if form not in ("channel", "int4"):
            return self.weight(shape, self.pick(-1, -1, -0.5), 1, form)
        top = 7 if form == "int4" else 127
        axis = axis if self.chance(0.9) else self.rng.randrange(len(shape))
        stored = helper.tensor_dtype_to_np_dtype(
            TensorProto.INT4 if form == "int4" else TensorProto.INT8
        )
        codes = np.round((np.resize(POOL, shape) * 2 - 1) * top).astype(np.int8).astype(stored)
        self.encodings.append((1 / top, 0))
        self.per_channel = True
        scales, zeros = np.full(shape[axis], 1 / top, np.float32), np.zeros(shape[axis], stored)
        return self.node("DequantizeLinear", *map(self.constant, (codes, scales, zeros)), axis=axis)

    def bias(self, shape: Sequence[int]) -> str:
        """When quantized, int32 at the product of the first two operands' scales."""
        if not self.quantized:
            return self.weight(shape)
        code = (self.encodings[0][0] * self.encodings[1][0], 0)
        codes = quantize(np.resize(POOL, shape) - 0.5, code, "int32")
        if self.per_channel and shape and self.chance(0.9):
            each = np.full(shape[-1], code[0], np.float32), np.zeros(shape[-1], np.int32)
            return self.node(
                "DequantizeLinear", *map(self.constant, (codes, *each)), axis=len(shape) - 1
            )
        return self.node("DequantizeLinear", self.constant(codes), *self.parameters(code, "int32"))

    def indices(self, shape: Sequence[int], size: int, distinct: bool = False) -> str:
        """Constant or run-time positions below size, sometimes counted from the end."""
        unit = self.random(shape)
        values = np.asarray(
            np.argsort(unit, axis=None).reshape(shape) % size if distinct else unit * size
        )
        values = values.astype(self.pick("int64", "int64", "int32"))
        if self.chance(0.2):
            values = np.asarray(values - size).astype(values.dtype)
        return self.constant(values) if self.chance(0.5) else self.feed(values)

    def setting(self, values: Sequence[int] | int) -> str:
        """An integer input that the HTP wants constant; now and then it is not."""
        if self.chance(0.04):
            self.static = False
            return self.feed(np.array(values, np.int64))
        return self.constant(values)

    def parameters(self, code: Encoding, dtype: str) -> list[str]:
        return [self.constant(code[0], "float32"), self.constant(code[1], dtype)]

    def node(self, op: str, *inputs: str, **attributes: Attribute) -> str:
        return self.nodes_out(op, 1, *inputs, **attributes)[0]

    def nodes_out(self, op: str, count: int, *inputs: str, **attributes: Attribute) -> list[str]:
        """Adds a node with several results. "ms.Name" is an op of the com.microsoft domain."""
        name = f"n{len(self.nodes)}"
        outputs = [f"{name}_{i}" for i in range(count)]
        domain = "com.microsoft" if op.startswith("ms.") else None
        self.nodes.append(
            helper.make_node(
                op.removeprefix("ms."), inputs, outputs, name, None, domain, None, **attributes
            )
        )
        return outputs

    def model(self, outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        inputs = [value_info(name, values) for name, values in self.feeds.items()]
        graph = helper.make_graph(self.nodes, "probe", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        if any(n.domain for n in self.nodes):
            opsets.append(helper.make_opsetid("com.microsoft", 1))
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def evaluate(self, names: list[str]) -> list[np.ndarray]:
        model = self.model([helper.make_empty_tensor_value_info(n) for n in names])
        results = run_on_cpu(with_unsigned_weights(model).SerializeToString(), self.feeds)
        if not all(
            np.isfinite(r).all() and (r.size == 0 or np.abs(r.astype(float)).max() < 6e4)
            for r in results
            if r.dtype.kind == "f"
        ):
            raise ValueError("the result is outside fp16's range")
        return results

    def quantize_result(self, name: str, values: np.ndarray) -> str:
        if values.dtype != np.float32:
            return name
        keep = self.keeps_encoding and self.chance(0.85)
        parameters = self.parameters(
            self.encodings[0] if keep else encoding(values, self.dtype), self.dtype
        )
        codes = self.node("QuantizeLinear", name, *parameters)
        return codes if self.integer_ends else self.node("DequantizeLinear", codes, *parameters)

    def finish(self, name: str, results: list[str]) -> Probe:
        """Raises if ONNX Runtime's CPU provider cannot run the graph."""
        want = self.evaluate(results)
        if self.quantized:
            results = [self.quantize_result(n, v) for n, v in zip(results, want, strict=True)]
            want = self.evaluate(results)
        outputs = [value_info(n, v, self.static) for n, v in zip(results, want, strict=True)]
        return Probe(name, self.kind, self.model(outputs), self.feeds, want)


def with_unsigned_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Stores the int8 weights of products with uint8 data as the same numbers in uint8.

    On x86 without VNNI, ONNX Runtime's sums of uint8 times int8 saturate at 16 bits.
    """
    constants = {t.name: t for t in model.graph.initializer}
    for n in model.graph.node:
        if n.op_type == "MatMulInteger":
            weight_and_zero = n.input[1], n.input[3]
        elif (
            n.op_type.startswith("QLinear") and constants[n.input[2]].data_type == TensorProto.UINT8
        ):
            weight_and_zero = n.input[3], n.input[5]
        else:
            continue
        for name in weight_and_zero:
            shifted = numpy_helper.to_array(constants[name]).astype(int) + 128
            constants[name].CopyFrom(numpy_helper.from_array(np.array(shifted, np.uint8), name))
    return model


def quantize(values: np.ndarray, code: Encoding, dtype: str) -> np.ndarray:
    limits = np.iinfo(dtype)
    return np.asarray(
        np.clip(np.round(values.astype(float) / code[0]) + code[1], limits.min, limits.max)
    ).astype(dtype)


def value_info(name: str, values: np.ndarray, static: bool = True) -> onnx.ValueInfoProto:
    shape = values.shape if static else [None] * values.ndim
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), shape)

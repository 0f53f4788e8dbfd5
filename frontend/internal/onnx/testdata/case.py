"""How a case is written: a graph in ONNX's text syntax, and an array for each free name."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


@dataclass
class Case:
    name: str
    body: str
    arrays: dict[str, np.ndarray]
    opset: int
    tolerance: float  # as a fraction of an output's largest value
    functions: str


CASES: list[Case] = []
generator = np.random.default_rng(0)


def case(
    name: str,
    body: str,
    opset: int = 21,
    tolerance: float = 1e-5,
    functions: str = "",
    /,
    **arrays: object,
) -> None:
    """Python's own numbers become float32 and int64."""
    typed = {key: np.asarray(value) for key, value in arrays.items()}
    for key, value in arrays.items():
        if not isinstance(value, np.ndarray) and typed[key].dtype == np.float64:
            typed[key] = typed[key].astype(np.float32)
    CASES.append(Case(name, body, typed, opset, tolerance, functions))


def f(*shape: int) -> np.ndarray:
    """Floats in (-2, 2), with few enough digits to compress well."""
    return np.asarray((generator.integers(-128, 128, shape) + 0.5) / 64, dtype=np.float32)


def positive(*shape: int) -> np.ndarray:
    return np.asarray(np.abs(f(*shape)) + 0.25, dtype=np.float32)


def codes(dtype: DTypeLike, *shape: int) -> np.ndarray:
    """Bytes small enough that no x86 kernel of ONNX Runtime saturates on pairs of them."""
    low = -63 if dtype == np.int8 else 0
    return np.asarray(generator.integers(low, low + 127, shape), dtype=dtype)


def i32(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, dtype=np.int32)


def u8(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, dtype=np.uint8)


def i8(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, dtype=np.int8)

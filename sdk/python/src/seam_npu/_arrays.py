"""NumPy's arrays as the library's tensors."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _library
from ._errors import SeamError

# By seam_dtype. NumPy has no bfloat16 (16), so that passes as its bits.
_NAMES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2"}
_NAMES |= {11: "f8", 12: "u4", 13: "u8", 16: "u2"}


@dataclass(frozen=True)
class Port:
    """An input or an output. A length that varies is None, as is a shape whose rank varies."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None


def port_of(tensor: _library.Tensor) -> Port:
    shape = tuple(None if n < 0 else n for n in tensor.shape[: max(tensor.rank, 0)])
    name = _library.decode(tensor.name)
    return Port(name, np.dtype(_NAMES[tensor.dtype]), None if tensor.rank < 0 else shape)


def fit(value: ArrayLike, port: Port) -> NDArray[Any]:
    """Converts floats to floats and integers to integers, as the command does, if they fit."""
    array, wanted = np.asarray(value), port.dtype
    if array.ndim > _library.MAX_RANK:
        raise SeamError(f"input {port.name!r} has {array.ndim} axes, and the limit is 8")
    if array.dtype != wanted:
        if array.dtype.kind.replace("u", "i") != wanted.kind.replace("u", "i"):
            raise SeamError(
                f"input {port.name!r} holds {array.dtype}, but the model takes {wanted}: "
                f"convert it with astype({wanted.name!r})"
            )
        with np.errstate(over="ignore"):
            fitted = array.astype(wanted)
        lost = np.isinf(fitted) & np.isfinite(array) if wanted.kind == "f" else fitted != array
        if lost.any():
            raise SeamError(
                f"input {port.name!r} has {array[lost][0]}, which does not fit {wanted}"
            )
        array = fitted
    return np.require(array, requirements=["C_CONTIGUOUS", "ALIGNED"])


def room_for(port: Port, given: NDArray[Any] | None) -> NDArray[Any] | None:
    """Returns the array to compute an output in, or None if only the run can tell its size."""
    if given is None:
        lengths = [n for n in port.shape or () if n is not None]
        return np.empty(lengths, port.dtype) if tuple(lengths) == port.shape else None
    if not isinstance(given, np.ndarray) or given.dtype != port.dtype or not given.flags.carray:
        raise SeamError(f"out[{port.name!r}] must be a writable, contiguous array of {port.dtype}")
    return given


def point(tensor: _library.Tensor, array: NDArray[Any]) -> None:
    tensor.data, tensor.bytes = array.ctypes.data, array.nbytes


def result(tensor: _library.Tensor, port: Port, room: NDArray[Any] | None) -> NDArray[Any]:
    shape = tuple(tensor.shape[: tensor.rank])
    if room is None:
        room = np.empty(shape, port.dtype)
        ctypes.memmove(room.ctypes.data, tensor.data, room.nbytes)
    if room.shape == shape:
        return room
    return room.reshape(-1)[: np.prod(shape, dtype=int)].reshape(shape)

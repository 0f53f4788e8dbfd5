"""Writes samples from any iterable to the files that the command reads, one sample at a time."""

import functools
import itertools
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _command
from ._command import Option, Source
from ._errors import SeamError

# As the command has it.
DEFAULT_SAMPLES = 512

Sample = ArrayLike | Mapping[str, ArrayLike] | tuple[ArrayLike, ...]
Data = Source | Mapping[str, ArrayLike] | Iterable[Sample] | Iterable[str]


@contextmanager
def spooled(
    data: Data | None, source: Source, options: Mapping[str, Option]
) -> Iterator[Source | None]:
    """Yields a path that has the data. A path, or None, stands for itself."""
    if data is None or isinstance(data, str | os.PathLike):
        yield data
        return
    limit = options.get("samples") or DEFAULT_SAMPLES
    if not isinstance(limit, int) or limit < 1:
        raise SeamError(f"`samples` is {limit!r}, and must be a whole number above 0")

    shaping = {name: options.get(name) for name in ("dim", "set", "state")}

    @functools.cache
    def inputs() -> list[dict[str, Any]]:
        return list(_command.run("inspect", source, shaping)["inputs"])

    with tempfile.TemporaryDirectory(prefix="seam-") as temporary:
        folder = Path(temporary) / "samples"
        folder.mkdir()
        if isinstance(data, np.ndarray | Mapping):  # a stack, which the command cuts
            _save(folder / "stack.npz", data if isinstance(data, Mapping) else {"arr_0": data})
        else:
            _spool(_choose(data, limit), folder, inputs)
        if not any(folder.iterdir()):
            raise SeamError(
                "the data has no samples: give at least one, or a generator not yet used"
            )
        yield folder


def _spool(
    samples: Iterable[tuple[int, Any]], folder: Path, inputs: Callable[[], list[dict[str, Any]]]
) -> None:
    for index, sample in samples:
        if isinstance(sample, str):
            with open(folder / "text.txt", "a", encoding="utf-8") as text:
                print(sample, file=text)
        else:
            _save(folder / f"{index:012}.npz", _named(sample, index, inputs()))


def _choose(data: Any, limit: int) -> Iterator[tuple[int, Any]]:
    """Yields up to limit samples with their places: spread over the data if it has a length."""
    try:
        total = len(data)
    except TypeError:  # it may have no end
        rest = iter(data)
        yield from enumerate(itertools.islice(rest, limit))
        total = limit + sum(1 for _ in itertools.islice(rest, 1))
    else:
        count = min(total, limit)
        chosen = {i * total // count for i in range(count)}
        if isinstance(data, Sequence) or not isinstance(data, Iterable):  # as PyTorch's data sets
            yield from ((index, data[index]) for index in sorted(chosen))
        else:
            yield from (pair for pair in enumerate(data) if pair[0] in chosen)
    if total > limit:
        _command.log.warning("only %d items of the data are used; `samples` sets how many", limit)


def _named(sample: Any, index: int, inputs: list[dict[str, Any]]) -> dict[str, Any]:
    """Names a sample's arrays, and gives one that lacks the batch's axis that axis."""
    names = [port["name"] for port in inputs]
    if not isinstance(sample, Mapping):
        several = isinstance(sample, tuple) or (
            isinstance(sample, list)
            and any(np.ndim(item) and hasattr(item, "shape") for item in sample)
        )
        arrays = sample if several else [sample]
        if len(arrays) != len(names):
            raise SeamError(
                f"sample {index} has {len(arrays)} arrays, but the model takes {names}: "
                "give an array for each input, in a dict or a tuple, and leave any label out"
            )
        sample = dict(zip(names, arrays, strict=True))
    if missing := [name for name in names if name not in sample]:
        raise SeamError(f"sample {index} has no array for {missing}; it has {list(sample)}")
    named = {}
    for port in inputs:
        array = np.asarray(sample[port["name"]])
        named[port["name"]] = array[None] if array.ndim == len(port["shape"] or ()) - 1 else array
    return named


def _save(path: Path, arrays: Mapping[str, Any]) -> None:
    """numpy.savez, which cannot take every name."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            array = np.asarray(value)
            if array.dtype.kind not in "biuf":
                raise SeamError(f"{name!r} of the data holds {array.dtype}, not numbers")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)

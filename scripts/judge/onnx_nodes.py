"""ONNX's own backend tests, through `seam run` on the reference and the native engine.

The figure that counts is that of the node tests whose inputs and outputs are all NumPy tensors of
numbers. The node tests in narrower types, and the package's small whole models, run as well.
Every failure must be listed with its reason in onnx_nodes_failures.txt, and nothing else may be.
Arguments, if any, are patterns that choose tests by name.
"""

import fnmatch
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from common import Scoreboard, seam, seam_binary
from onnx import TensorProto, numpy_helper

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
FAILURES = Path(__file__).with_name("onnx_nodes_failures.txt")
ENGINES = ("reference", "native")
REQUIRED = 1390

NOT_NUMBERS = {
    TensorProto.UNDEFINED,
    TensorProto.STRING,
    TensorProto.COMPLEX64,
    TensorProto.COMPLEX128,
}
NUMPY_TYPES = set(range(TensorProto.FLOAT, TensorProto.UINT64 + 1)) - NOT_NUMBERS


@dataclass
class Case:
    folder: Path
    inputs: list[str]
    types: set[int]

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def counts(self) -> bool:
        return self.folder.parent.name == "node" and self.types <= NUMPY_TYPES


def read_case(folder: Path) -> Case:
    graph = onnx.load(folder / "model.onnx").graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value.name for value in graph.input if value.name not in weights]
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return Case(folder, inputs, types)


def difference(expected: Path, actual: Path) -> str | None:
    tensor = onnx.load_tensor(expected)
    want, got = numpy_helper.to_array(tensor), np.load(actual)
    if tensor.data_type not in NUMPY_TYPES:  # seam widens what .npy cannot hold
        want = want.astype(got.dtype)
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{got.dtype}{list(got.shape)}, want {want.dtype}{list(want.shape)}"
    wrong = np.count_nonzero(~np.isclose(got, want, rtol=1e-3, atol=1e-7, equal_nan=True))
    return f"{wrong} of {want.size} elements differ" if wrong else None


def fault(case: Case, engine: str) -> str | None:
    """What is wrong with the engine's result, or None."""
    data = case.folder / "test_data_set_0"
    flags = [f"--input={name}={data}/input_{i}.pb" for i, name in enumerate(case.inputs)]
    with tempfile.TemporaryDirectory() as out:
        try:
            seam("run", case.folder / "model.onnx", "--engine", engine, "--output-dir", out, *flags)
        except RuntimeError as error:
            return str(error).split("\n", 1)[1].strip()
        for expected in sorted(data.glob("output_*.pb")):
            if found := difference(expected, Path(out) / f"{expected.stem}.npy"):
                return f"{expected.stem}: {found}"
    return None


def listed_failures() -> dict[str, bool]:
    """The names on the indented lines, and whether each may pass by chance."""
    lines = [line.split() for line in FAILURES.read_text().splitlines() if line.startswith(" ")]
    return {words[0]: words[-1] == "?" for words in lines}


def main(patterns: list[str]) -> None:
    folders = [folder for suite in SUITES for folder in sorted((DATA / suite).iterdir())]
    chosen = [
        f for f in folders if not patterns or any(fnmatch.fnmatch(f.name, p) for p in patterns)
    ]
    cases = [case for case in map(read_case, chosen) if not case.types & NOT_NUMBERS]
    listed, board = listed_failures(), Scoreboard()
    seam_binary()
    for engine in ENGINES:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            faults = list(pool.map(fault, cases, [engine] * len(cases)))
        faults = [
            "a matter of chance" if listed.get(c.name) else f
            for c, f in zip(cases, faults, strict=True)
        ]
        for case, found in zip(cases, faults, strict=True):
            if (found is not None) != (case.name in listed):
                board.holds(f"{engine}: {case.name}", False, found or "passes, but is listed")
        counted = [found is None for case, found in zip(cases, faults, strict=True) if case.counts]
        others = faults.count(None) - sum(counted)
        print(f"{engine}: {others} of {len(cases) - len(counted)} further tests pass")
        what = f"{engine}: passed of {len(counted)} node tests"
        board.at_least(what, sum(counted), 0 if patterns else REQUIRED)
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:])

"""Fits the weights of the HTP's cost model to the times that Qualcomm's compiler simulates.

The graphs are Seam's exports of the random networks of cost_graphs.py, of the networks on which its
rewrites were chosen, and of some language models' layers. With --write, this rewrites the
weights; run estimates.py --write after it. cost_held_out.py scores the result.
The first run takes about 10 minutes, and the simulations are then cached.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cost_graphs
import numpy as np
import tiny_models
from common import ROOT, go_binary
from cost_fit import SIMULATED, simulated

sys.path.insert(0, str(ROOT / "scripts/bench"))
from npu_language import shape
from npu_network_set import TUNED, exported
from npu_simulation import simulate

WEIGHTS = ROOT / "backends/htp/cost/weights.json"
FORMATS = ("fp16", "int16", "int8", "int4")

# What a count of each term's kernels is taken to cost before the fit, in nanoseconds.
PRIOR_NS = {"dram": 0.022, "matrix": 9e-5, "depthwise": 4e-3, "step": 300.0, "row": 30.0, "": 0.05}
FORMAT_PRIOR = {"fp16": 1.5, "int16": 1.0, "int8": 0.5, "int4": 0.8}
# The spreads of logarithms: of a time, of a kernel's cost, of one that only multiplies, and of one
# format's beside the others.
NOISE, KERNEL_SPREAD, MATRIX_SPREAD, FORMAT_SPREAD = 0.12, 1.5, 0.5, 0.5
ROUNDS, DAMPING, LONGEST_STEP = 40, 0.6, 0.6

LAYERS = [  # with a precision and a context
    (shape("llama", 512, 1408, (8, 8, 64)), "w8a16", 1024),
    (shape("llama", 896, 4864, (14, 2, 64)), "w4a16", 2048),
    (shape("qwen3", 768, 2048, (6, 3, 128)), "w4a16", 4096),
    (shape("llama", 1536, 4096, (12, 2, 128)), "w4a16", 512),
    (shape("llama", 960, 2560, (15, 5, 64)), "w4a16", 4096),
    (shape("gemma3_text", 640, 2048, (4, 1, 256), sliding_window=256), "w4a16", 1024),
    (shape("llama", 768, 2048, (12, 4, 64)), "keep", 2048),
    (shape("qwen3", 512, 1536, (4, 2, 128)), "keep", 512),
]
VOCABULARY = 8192


@dataclass
class Sample:
    """One HTP region."""

    name: str
    micros: float
    stretches: list[list[dict[str, Any]]]


def requests() -> Iterator[dict[str, Any]]:
    for path, precision in cost_graphs.networks():
        yield {"Path": str(path), "Precision": precision}
    for name, case in TUNED.items():
        for precision in ("keep", case.precision):
            yield {"Path": str(exported(name)), "Precision": precision}
    for number, (family, precision, context) in enumerate(LAYERS):
        folder = cost_graphs.FOLDER / f"layer-{number}"
        if not (folder / "tokenizer.json").exists():
            size = tiny_models.Size(family.config["hidden_size"], VOCABULARY, "bfloat16")
            tiny_models.save_decoder(family, size, folder)
            tiny_models.save_tokenizer(folder)
        entries = ["prefill", "decode"]
        yield {"Path": str(folder), "Precision": precision, "Context": context, "Entries": entries}


def ask(request: dict[str, Any]) -> list[dict[str, Any]]:
    line = json.dumps(request | {"Target": SIMULATED})
    answer = subprocess.check_output([go_binary("htpwork")], input=line, text=True)
    return list(json.loads(answer) or [])


def samples(request: dict[str, Any]) -> Iterator[Sample]:
    """The request's regions, but for those of which the simulation leaves out much."""
    with tempfile.TemporaryDirectory() as folder:
        for region in ask(request | {"Exports": f"{folder}/region"}):
            name = f"{Path(request['Path']).stem} {request['Precision']} {region['Entry']}"
            try:
                cost = simulate(Path(region["Export"]).read_bytes())
            except Exception as error:  # ONNX Runtime's errors have no common base
                print(f"Qualcomm's compiler refuses {name}: {error}", file=sys.stderr)
                continue
            if not cost["cpu_nodes"] and cost["us"] >= 10:
                yield Sample(name, cost["us"], region["Stretches"])


class Model:
    """The logarithm of a kernel's cost is its own parameter plus one for the format."""

    def __init__(self, data: list[Sample]) -> None:
        counts = [c for sample in data for stretch in sample.stretches for c in stretch]
        self.terms = {c["Kernel"]: c["Term"] for c in counts}
        computes = {c["Kernel"]: int(c["Unit"] != "DMA") for c in counts}
        self.kernels = sorted(computes)
        self.columns = [(k, f) for k in self.kernels for f in FORMATS]
        self.sides = np.eye(2)[[computes[k] for k, _ in self.columns]]
        owners = [i for i, sample in enumerate(data) for _ in sample.stretches]
        self.owners = np.eye(len(data))[:, owners]
        self.counts = np.zeros((len(owners), len(self.columns)))
        index = {column: i for i, column in enumerate(self.columns)}
        for row, stretch in enumerate(s for sample in data for s in sample.stretches):
            for c in stretch:
                self.counts[row, index[c["Kernel"], c["Format"]]] = c["Count"]
        self.micros = np.array([sample.micros for sample in data])
        matrix = [self.term(k, "fp16").startswith("matrix") for k in self.kernels]
        own = np.diag(np.where(matrix, MATRIX_SPREAD, KERNEL_SPREAD))
        self.uses = np.hstack([own.repeat(len(FORMATS), 0), np.eye(len(index)) * FORMAT_SPREAD])
        self.prior = np.log([self.prior_ns(*column) / 1000 for column in self.columns])

    def term(self, kernel: str, form: str) -> str:
        term = str(self.terms[kernel])
        return f"matrix_{form}" if term.startswith("matrix") else term

    def prior_ns(self, kernel: str, form: str) -> float:
        if "rows of a" in kernel:
            return PRIOR_NS["row"]
        family = self.term(kernel, form).split("_")[0]
        wide = 2.5 if (family, form) == ("matrix", "fp16") else 1
        return PRIOR_NS.get(family, PRIOR_NS[""]) * FORMAT_PRIOR[form] * wide

    def costs(self, x: np.ndarray) -> np.ndarray:
        """Microseconds for each count of each column."""
        return np.exp(self.prior + self.uses @ x)

    def parts(self, x: np.ndarray) -> np.ndarray:
        """Each sample's time by column, as package cost divides it."""
        work = self.counts * self.costs(x)
        busy = work @ self.sides
        length = np.maximum(np.linalg.norm(busy, axis=1, keepdims=True), 1e-9)
        return self.owners @ (work * (busy / length @ self.sides.T))

    def errors(self, x: np.ndarray) -> np.ndarray:
        return np.log(self.parts(x).sum(axis=1) / self.micros)

    def fit(self, trust: np.ndarray) -> np.ndarray:
        """The most probable parameters, by Gauss-Newton steps in which large errors count less."""
        x = np.zeros(self.uses.shape[1])
        for _ in range(ROUNDS):
            parts, errors = self.parts(x), self.errors(x)
            slopes = parts / parts.sum(axis=1, keepdims=True) @ self.uses
            weighted = slopes.T * trust / NOISE**2 / np.hypot(1, errors / NOISE)
            step = DAMPING * np.linalg.solve(
                weighted @ slopes + np.eye(len(x)), weighted @ errors + x
            )
            x -= np.clip(step, -LONGEST_STEP, LONGEST_STEP)
        return x


def write(model: Model, x: np.ndarray) -> None:
    """The simulated SoC's rates are round figures, which only set the unit of each term."""
    unit = simulated()
    weights: dict[str, dict[str, float]] = {kernel: {} for kernel in model.kernels}
    for (kernel, form), cost in zip(model.columns, model.costs(x), strict=True):
        weights[kernel][form] = float(f"{cost / unit[model.term(kernel, form)]:.3g}")
    lines = [f" {json.dumps(kernel)}: {json.dumps(row)}" for kernel, row in weights.items()]
    WEIGHTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def trust_in(data: list[Sample]) -> np.ndarray:
    """Real networks and layers count most, then whole random networks, then a few blocks."""
    trust = dict.fromkeys(cost_graphs.KINDS, 1.0) | {"backbone": 2.0, "encoder": 2.0}
    return np.array([trust.get(sample.name.split("-")[0], 3.0) for sample in data])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    data = [sample for request in requests() for sample in samples(request)]
    model = Model(data)
    x = model.fit(trust_in(data))
    median, p90 = np.percentile(np.abs(np.expm1(model.errors(x))), [50, 90])
    print(f"{len(data)} graphs of the fit: median error {median:.1%}, 90th percentile {p90:.1%}")
    if args.write:
        write(model, x)


if __name__ == "__main__":
    main()

"""Published device measurements, and what `seam estimate` says of each."""

import csv
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import seam_json
from shapes import shaped

# Microseconds for one unit of each term of the cost model.
Costs = dict[str, float]
# The units of each term on one path through a schedule.
Work = dict[str, float]

# Seam assumes these times, and a target file cannot change them.
FIXED = ("bind", "cpu_op")
ANSWER_TOKENS = 128
CONTEXT = 4096


@dataclass(frozen=True)
class Row:
    """One published figure."""

    model: str
    precision: str
    runtime: str
    soc: str
    prompt_tokens: str
    metric: str
    value: str

    @property
    def on_cpu(self) -> bool:
        return self.runtime.endswith("-cpu")

    @property
    def kind(self) -> str:
        """The class of figures that shares one statement of error."""
        if self.metric == "latency_ms":
            return self.precision
        if self.on_cpu:
            return "cpu decode" if self.metric == "decode_tok_s" else "cpu prefill"
        return "w4a16 decode" if self.metric == "decode_tok_s" else "w4a16 first token"

    @property
    def micros(self) -> float:
        """The published time of one run, of the prompt, or of one token."""
        if self.metric.endswith("_ms"):
            return 1000 * float(self.value)
        tokens = 1 if self.metric == "decode_tok_s" else int(self.prompt_tokens)
        return 1e6 * tokens / float(self.value)

    def flags(self) -> tuple[str, ...]:
        """What makes Seam compile the model as it was measured."""
        if self.on_cpu:
            prompt, context = self.prompt_tokens, str(int(self.prompt_tokens) + ANSWER_TOKENS)
            return (
                "--on-cpu",
                "*",
                "--context",
                context,
                "--chunk",
                prompt,
                "--prompt-tokens",
                prompt,
            )
        flags: tuple[str, ...] = (
            "--placement",
            "max",
            "--precision",
            "keep" if self.precision == "float" else self.precision,
        )
        if self.prompt_tokens:
            flags += ("--without", "first-token")  # which only Seam runs apart
            return (*flags, "--context", str(CONTEXT), "--prompt-tokens", self.prompt_tokens)
        return flags


def rows() -> list[Row]:
    lines = Path(__file__).with_suffix(".csv").read_text().splitlines()
    return [
        Row(**fields)
        for fields in csv.DictReader(line for line in lines if not line.startswith("#"))
    ]


def rates_of(costs: Costs) -> dict[str, object]:
    """Costs in the form of a target file's rates."""

    def short(x: float) -> float:
        return float(f"{x:.4g}")

    per_ns = {
        term: short(1e-3 / us)
        for term, us in sorted(costs.items())
        if term not in ("call", "step", *FIXED)
    }
    return {"call_us": short(costs["call"]), "step_us": short(costs["step"]), "per_ns": per_ns}


class Estimator:
    """Runs `seam estimate` with given costs, once for the rows that share a command."""

    def __init__(self) -> None:
        self.reports: dict[tuple[str, ...], Any] = {}

    def __call__(self, row: Row, costs: Costs) -> tuple[float, Work]:
        """Seam's figure for the row, and the work on its critical path."""
        target = json.dumps({"id": "fit", "like": row.soc, "rates": rates_of(costs)})
        key = (row.model, target, *row.flags())
        if key not in self.reports:
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder) / "target.json"
                file.write_text(target)
                self.reports[key] = seam_json(
                    "estimate", shaped(row.model), "--target", file, *row.flags()
                )
        report = self.reports[key]
        entry = report
        if row.metric != "latency_ms":
            name = report["decode_entry" if row.metric == "decode_tok_s" else "prefill_entry"]
            entry = next(e for e in report["entries"] if e["name"] == name)
        return report[row.metric], {
            term: us / costs[term] for term, us in entry["critical_path_us"].items()
        }

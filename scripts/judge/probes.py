"""Holds `seam check` and `seam export` to Qualcomm's validator and emulator, on seeded probes.

    probes.py [--seed N] [--count N] [--only OP ...]   judge the binary
    probes.py --record                                 rewrite the answers that the Go tests read

The table was written from the grid and seeds up to 210. Any later seed is a fair test.
"""

import argparse
import contextlib
import functools
import gzip
import itertools
import threading
from collections import Counter
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from common import ROOT, Scoreboard, scratch, seam_binary, seam_json
from probe_graph import Probe
from probe_set import HAZARDS, error, grid, outcome, probes
from validator import Answer, Validator

SOCS = ("sm8650", "qcm6490")
# Where those two differ, these two tell the effect of the architecture from that of fp16.
OTHER_SOCS = ("sm8635", "sm8450")
# These families have rules that few probes meet, so more of them are recorded.
RARE_RULES = [
    "Cast",
    "Conv",
    "ConvTranspose",
    "ErfGelu",
    "GroupNormalization",
    "LayerNormalization",
    "ReduceMin",
    "Resize",
]
VIEW = "host.view"
RECORD = ROOT / "partition" / "capability" / "testdata" / "probes.gz"


def as_written(validator: Validator, probe: Probe, soc: str) -> str:
    return outcome(probe, validator.ask(probe.model.SerializeToString(), soc, [probe.feeds]))


def record(validator: Validator) -> None:
    """Writes each probe as a line, "NAME KIND BYTES SOC=OUTCOME...", and then its model."""
    drawn = itertools.chain(
        grid(), probes(3, 2600), *(probes(seed, 660, RARE_RULES) for seed in (1, 3))
    )
    chosen = {probe.name: probe for probe in drawn}
    with gzip.GzipFile(RECORD, "wb", mtime=0) as out:
        for _, probe in sorted(chosen.items()):
            found = {soc: as_written(validator, probe, soc) for soc in SOCS}
            if probe.kind[0] != "f" and len(set(found.values())) > 1:
                found |= {soc: as_written(validator, probe, soc) for soc in OTHER_SOCS}
            model = probe.model.SerializeToString()
            answers = " ".join(f"{soc}={what}" for soc, what in found.items())
            out.write(f"{probe.name} {probe.kind} {len(model)} {answers}\n".encode() + model)


def is_blocker(node: Any) -> bool:
    return bool(node["device"] == "cpu" and node["rule"] != VIEW)


def wholly_on_htp(report: Any) -> bool:
    """One HTP region, and nothing beside it but views of the inputs and outputs."""
    regions = [region["device"] for region in report["regions"]]
    return regions.count("htp") == 1 and not any(map(is_blocker, report["nodes"]))


def has_view(report: Any) -> bool:
    return any(node["rule"] == VIEW for node in report["nodes"])


def run_export(validator: Validator, probe: Probe, path: Path, soc: str, report: Any) -> Answer:
    """Runs Seam's export with fallback off. Arrays are reshaped only if the report has views."""
    exported = path.with_suffix(".qnn.onnx")
    try:
        ends = seam_json("export", path, "--target", soc, "--placement", "max", "-o", exported)
    except RuntimeError as failure:
        return Answer("fails", str(failure).splitlines()[-1])
    if not has_view(report):
        return validator.ask(exported.read_bytes(), soc, [probe.feeds], fallback=False)
    feeds = {i["name"]: probe.feeds[i["name"]].reshape(i["shape"] or []) for i in ends["inputs"]}
    answer = validator.ask(exported.read_bytes(), soc, [feeds], fallback=False)
    for results in answer.outputs:
        for i, want in enumerate(probe.want):
            if results[i].ndim < want.ndim and results[i].size == want.size:
                results[i] = results[i].reshape(want.shape)
    return answer


@dataclass
class Finding:
    """One probe on one SoC: its outcome as written, Seam's two reports, and what its export did."""

    truth: str
    as_is: Any
    placed: Any
    export: Answer | None  # if Seam puts it wholly on the HTP


class Trial:
    """Counts what becomes of the probes on one SoC."""

    def __init__(self, soc: str) -> None:
        self.soc = soc
        self.counts: Counter[str] = Counter()

    def note(self, what: str, probe: Probe, detail: str) -> None:
        self.counts[what] += 1
        print(f"     {self.soc} {probe.name} {probe.kind}: {what} ({detail})", flush=True)

    def judge_as_is(self, probe: Probe, truth: str, report: Any) -> None:
        taken = all(node["supported"] for node in report["nodes"])
        warned = any(node.get("hazard") for node in report["nodes"])
        self.counts.update(["probes", truth])
        # A graph that fails to compile may have been refused in part first, which no answer shows.
        if taken == (truth == "refused") and truth != "fails":
            self.note("disagrees", probe, truth)
        if truth in HAZARDS and taken and not warned:
            self.note("not warned", probe, truth)
        self.counts["false alarm"] += truth == "right" and taken and warned

    def judge_export(self, probe: Probe, found: Finding) -> None:
        truth, report, answer, kept = found.truth, found.placed, found.export, False
        if answer:
            self.counts["promised"] += 1
            result = outcome(probe, answer)
            if not (kept := result == "right"):
                self.note(
                    "false promise",
                    probe,
                    f"{result} {answer.detail[:80] or error(probe, answer.outputs[0])}",
                )
        if probe.kind in ("f32", "f16") and truth != "right":
            self.counts.update({"troubled": 1, "rescued": kept})
            self.counts["rescued with a view"] += kept and has_view(report)
            if not kept and self.soc == SOCS[0]:
                self.note(
                    "not rescued",
                    probe,
                    next((n["rule"] for n in report["nodes"] if is_blocker(n)), "no work"),
                )

    def score(self, board: Scoreboard) -> None:
        c = self.counts
        print(f"{self.soc}: {dict(sorted(c.items()))}")
        hazards = sum(c[h] for h in HAZARDS)
        board.at_least(f"{self.soc} refusals", c["refused"] / c["probes"], 0.30)
        board.at_least(f"{self.soc} agreement", 1 - c["disagrees"] / c["probes"], 0.98)
        board.at_least(f"{self.soc} hazards warned of", 1 - c["not warned"] / max(hazards, 1), 0.90)
        board.at_most(f"{self.soc} false promises in {c['promised']}", c["false promise"], 0)
        if self.soc == SOCS[0]:  # without fp16, only quantization can rescue a float graph
            board.at_least(
                "rescued, of all float probes", c["rescued"] / max(c["troubled"], 1), 0.75
            )
            unviewed = (c["rescued"] - c["rescued with a view"]) / max(c["troubled"], 1)
            print(f"     rescued with every input and output in its own shape: {unviewed:.3f}")


def examine(probe: Probe) -> tuple[Probe, list[Finding]]:
    """Asks Seam and the validator about a probe, for each SoC."""
    validator, findings = validator_of(threading.get_ident()), []
    path = Path(scratch().name) / f"{threading.get_ident()}.onnx"
    targets = [f"--target={soc}" for soc in SOCS]
    path.unlink(missing_ok=True)
    path.write_bytes(probe.model.SerializeToString())
    as_is = seam_json("check", path, "--as-is", *targets)["targets"]
    placed = seam_json("check", path, "--placement", "max", *targets)["targets"]
    for soc, before, after in zip(SOCS, as_is, placed, strict=True):
        answer = run_export(validator, probe, path, soc, after) if wholly_on_htp(after) else None
        findings.append(Finding(as_written(validator, probe, soc), before, after, answer))
    return probe, findings


@functools.cache
def validator_of(_thread: int) -> Validator:
    return Validator()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=211)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--only", nargs="+", metavar="OP")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--record", action="store_true")
    args = parser.parse_args()
    if args.record:
        record(Validator())
        return
    trials = [Trial(soc) for soc in SOCS]
    # Both are made once, before the threads want them.
    scratch()
    seam_binary()
    # Ctrl-C gives the score so far.
    with contextlib.suppress(KeyboardInterrupt), ThreadPool(args.jobs) as pool:
        for probe, findings in pool.imap(examine, probes(args.seed, args.count, args.only)):
            for trial, found in zip(trials, findings, strict=True):
                trial.judge_as_is(probe, found.truth, found.as_is)
                trial.judge_export(probe, found)
    board = Scoreboard()
    for trial in trials:
        trial.score(board)
    board.finish()


if __name__ == "__main__":
    main()

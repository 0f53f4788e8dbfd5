"""Holds `check`, `export` and `--prepare` to Qualcomm's validator and emulator, on seeded probes.

    probes.py [--seed N] [--count N] [--only OP ...] [--socs SOC ...] [--prepare]   judge Seam
    probes.py --record   rewrite the answers that the Go tests read

The table was written from the grid, and seeds up to 210 and from 300 to 303. Others are fair tests.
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
from typing import Any

from common import ROOT, Scoreboard, go_binary, scratch
from probe_graph import Probe
from probe_seam import REPAIRS, Seam
from probe_set import HAZARDS, error, grid, outcome, probes
from validator import SOC_MODELS, Answer, Validator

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
RECORD = ROOT / "backends" / "htp" / "probes" / "probes.gz"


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


def run_export(
    validator: Validator, probe: Probe, soc: str, reply: Any, export: bytes | None
) -> Answer:
    """Runs Seam's export with fallback off. Arrays are reshaped only if the report has views."""
    if export is None:
        return Answer("fails", reply["error"])
    if not has_view(reply["placed"]):
        return validator.ask(export, soc, [probe.feeds], fallback=False)
    feeds = {i["name"]: probe.feeds[i["name"]].reshape(i["shape"] or []) for i in reply["tensors"]}
    answer = validator.ask(export, soc, [feeds], fallback=False)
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
    export: Answer | None = None  # if Seam puts it wholly on the HTP
    prepared: tuple[Any, Answer] | None = None  # the report and the run after --prepare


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

    def judge_prepared(self, probe: Probe, report: Any, answer: Answer) -> None:
        self.counts["prepared"] += 1
        if (result := outcome(probe, answer)) != "right":
            detail = answer.detail[:80] or (answer.outputs and error(probe, answer.outputs[0]))
            self.note("bad after --prepare", probe, f"{result} {detail}")
        repairs = [
            n["text"] for n in (report or {"notes": []})["notes"] if n.get("rule") in REPAIRS
        ]
        if repairs:
            self.note("repaired by --prepare", probe, repairs[0])

    def score(self, board: Scoreboard) -> None:
        c = self.counts
        print(f"{self.soc}: {dict(sorted(c.items()))}")
        hazards = sum(c[h] for h in HAZARDS)
        board.at_least(f"{self.soc} refusals", c["refused"] / c["probes"], 0.30)
        board.at_least(f"{self.soc} agreement", 1 - c["disagrees"] / c["probes"], 0.98)
        board.at_least(f"{self.soc} hazards warned of", 1 - c["not warned"] / max(hazards, 1), 0.90)
        board.at_most(f"{self.soc} false promises in {c['promised']}", c["false promise"], 0)
        print(f"     right, though warned of: {c['false alarm']} of {c['right']}")
        if c["prepared"]:
            board.at_most(
                f"{self.soc} bad in {c['prepared']} prepared", c["bad after --prepare"], 0
            )
        if self.soc == SOCS[0]:  # without fp16, only quantization can rescue a float graph
            board.at_least(
                "rescued, of all float probes", c["rescued"] / max(c["troubled"], 1), 0.75
            )
            unviewed = (c["rescued"] - c["rescued with a view"]) / max(c["troubled"], 1)
            print(f"     rescued with every input and output in its own shape: {unviewed:.3f}")


def examine(probe: Probe, soc: str, prepare: bool) -> Finding:
    """Asks Seam and the validator about a probe."""
    validator, seam = validator_of(threading.get_ident()), seam_of(threading.get_ident(), soc)
    reply, export = seam.check(probe)
    found = Finding(as_written(validator, probe, soc), reply["as_is"], reply["placed"])
    if wholly_on_htp(found.placed):
        found.export = run_export(validator, probe, soc, reply, export)
    if prepare and any(region["device"] == "htp" for region in found.placed["regions"]):
        found.prepared = seam.prepare(probe)
    return found


@functools.cache
def validator_of(_thread: int) -> Validator:
    return Validator()


@functools.cache
def seam_of(_thread: int, soc: str) -> Seam:
    return Seam(soc)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=211)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--only", nargs="+", metavar="OP")
    parser.add_argument("--socs", nargs="+", choices=SOC_MODELS, default=SOCS)
    parser.add_argument("--prepare", action="store_true", help="also judge compile --prepare")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--record", action="store_true")
    args = parser.parse_args()
    if args.record:
        record(Validator())
        return
    trials = [Trial(soc) for soc in args.socs]
    # Both are made once, before the threads want them.
    scratch()
    go_binary("prober")

    def examined(probe: Probe) -> tuple[Probe, list[Finding]]:
        return probe, [examine(probe, soc, args.prepare) for soc in args.socs]

    # Ctrl-C gives the score so far.
    with contextlib.suppress(KeyboardInterrupt), ThreadPool(args.jobs) as pool:
        for probe, findings in pool.imap(examined, probes(args.seed, args.count, args.only)):
            for trial, found in zip(trials, findings, strict=True):
                trial.judge_as_is(probe, found.truth, found.as_is)
                trial.judge_export(probe, found)
                if found.prepared:
                    trial.judge_prepared(probe, *found.prepared)
    board = Scoreboard()
    for trial in trials:
        trial.score(board)
    board.finish()


if __name__ == "__main__":
    main()

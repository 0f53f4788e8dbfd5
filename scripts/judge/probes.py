"""Holds `seam check` and `seam export` to Qualcomm's validator and emulator, on seeded probes.

    probes.py [--seed N] [--count N] [--only OP ...]   judge the binary
    probes.py --record                                 rewrite the answers that the Go tests read

The table was written from the grid and seeds 1 to 9. Any other seed is a fair test.
"""

import argparse
import contextlib
import gzip
import itertools
from collections import Counter
from pathlib import Path
from typing import Any

from common import ROOT, Scoreboard, scratch, seam, seam_json
from probe_graph import Probe
from probe_set import HAZARDS, error, grid, outcome, probes
from validator import Validator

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


def wholly_on_htp(report: Any) -> bool:
    return [region["device"] for region in report["regions"]] == ["htp"]


def has_rank_6_end(probe: Probe) -> bool:
    return any(array.ndim > 5 for array in [*probe.feeds.values(), *probe.want])


class Trial:
    """Counts what becomes of the probes on one SoC."""

    def __init__(self, validator: Validator, soc: str) -> None:
        self.validator = validator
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

    def judge_export(self, probe: Probe, path: Path, truth: str, report: Any) -> None:
        kept = False
        if wholly_on_htp(report):
            self.counts["promised"] += 1
            exported = path.with_suffix(".qnn.onnx")
            seam("export", path, "--target", self.soc, "--placement", "max", "-o", exported)
            answer = self.validator.ask(
                exported.read_bytes(), self.soc, [probe.feeds], fallback=False
            )
            result = outcome(probe, answer)
            if not (kept := result == "right"):
                self.note(
                    "false promise",
                    probe,
                    f"{result} {answer.detail[:80] or error(probe, answer.outputs[0])}",
                )
        if probe.kind in ("f32", "f16") and truth != "right":
            self.counts.update({"troubled": 1, "rescued": kept, "rank 6": has_rank_6_end(probe)})
            if has_rank_6_end(probe):
                moved = [node for node in report["nodes"] if node["op"].lower() != "reshape"]
                self.counts["rank 6, all but its reshapes"] += all(
                    node["device"] == "htp" for node in moved
                )
            elif not kept and self.soc == SOCS[0]:
                self.note(
                    "not rescued",
                    probe,
                    next((n["rule"] for n in report["nodes"] if n["device"] == "cpu"), ""),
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
            print(f"     rescued, of all float probes: {c['rescued'] / c['troubled']:.3f}")
            # No op of the HTP takes rank 6, so no export with such an input or output opens.
            board.at_least(
                "rescued, of those with ends of rank 5 or less",
                c["rescued"] / (c["troubled"] - c["rank 6"]),
                0.75,
            )


def try_probe(probe: Probe, trials: list[Trial]) -> None:
    path, targets = Path(scratch().name) / "probe.onnx", [f"--target={t.soc}" for t in trials]
    path.write_bytes(probe.model.SerializeToString())
    as_is = seam_json("check", path, "--as-is", *targets)["targets"]
    placed = seam_json("check", path, "--placement", "max", *targets)["targets"]
    for trial, before, after in zip(trials, as_is, placed, strict=True):
        truth = as_written(trial.validator, probe, trial.soc)
        trial.judge_as_is(probe, truth, before)
        trial.judge_export(probe, path, truth, after)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--only", nargs="+", metavar="OP")
    parser.add_argument("--record", action="store_true")
    args = parser.parse_args()
    validator = Validator()
    if args.record:
        record(validator)
        return
    trials = [Trial(validator, soc) for soc in SOCS]
    with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C gives the score so far
        for probe in probes(args.seed, args.count, args.only):
            try_probe(probe, trials)
    board = Scoreboard()
    for trial in trials:
        trial.score(board)
    board.finish()


if __name__ == "__main__":
    main()

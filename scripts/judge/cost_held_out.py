"""Scores `seam estimate` against Qualcomm's simulation, on models that cost_weights.py never saw.

Both figures come from one `seam estimate --simulate`. With --write, this also rewrites the errors
that `seam estimate` quotes for the simulated SoC.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import ROOT, Scoreboard, seam_json
from cost_fit import SIMULATED
from estimates import ERRORS

sys.path.insert(0, str(ROOT / "scripts/bench"))
from npu_language import CONTEXT, checkpoint
from npu_network_set import HELD_OUT, exported

LAYERS = ("llama-3.2-1b", "qwen3-0.6b", "gemma-3-1b", "smollm2-135m")


def cases() -> Iterator[tuple[str, str, Path, tuple[str | int, ...]]]:
    """The kind of each, its name, its file and its flags."""
    for name, case in HELD_OUT.items():
        yield "fp16", name, exported(name), ()
        yield "quantized", name, exported(name), ("--precision", case.precision)
    for name in LAYERS:
        whole = ("--context", f"{CONTEXT},{CONTEXT}")  # no shorter ones
        yield "language", name, checkpoint(name), ("--precision", "w4a16", *whole)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    write = parser.parse_args().write
    errors: dict[str, list[float]] = {}
    for kind, name, path, flags in cases():
        target = ("--target", SIMULATED, "--placement", "max")
        report = seam_json("estimate", path, *target, *flags, "--simulate")
        for entry in report.get("entries", [report]):
            ours, theirs = entry["device_ms"], entry["simulated_ms"]
            errors.setdefault(kind, []).append(abs(ours / theirs - 1))
            print(
                f"{name:14} {kind:10} {entry['name']:12} {ours:7.3f} ms for {theirs:7.3f}",
                flush=True,
            )
    every = [error for found in errors.values() for error in found]
    for kind, found in errors.items():
        print(kind, len(found), "graphs:", np.percentile(found, [50, 90]).round(3))
    median, p90 = np.percentile(every, [50, 90]).round(3).tolist()
    if write:
        row = {"median": median, "p90": p90, "rows": len(every), "socs": [SIMULATED]}
        kept = json.loads(ERRORS.read_text())
        ERRORS.write_text(json.dumps(kept | {"simulated": row}, indent=1) + "\n")
    board = Scoreboard()
    board.at_most("median error", median, 0.15)
    board.at_most("90th percentile of the error", p90, 0.35)
    board.finish()


if __name__ == "__main__":
    main()

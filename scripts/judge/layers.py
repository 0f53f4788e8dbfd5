"""Compares `native` with Qualcomm's emulator on real models, node by node and as a whole.

    layers.py [--socs SOC ...] [--precisions P ...] [--repeats N] [--worst N] [MODEL ...]

A node gets the same inputs on both, so its figure is its own. The whole model is held to ONNX
Runtime's CPU result for the source.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from common import Scoreboard, execute, go_binary, scratch, seam, sqnr_db
from layer_models import MAKERS, folder
from onnx_peer import run_on_seam
from validator import run_on_cpu

# One SoC for each of Hexagon v68, v69, v73, v75 and v79.
SOCS = ["qcm6490", "sm8450", "sm8550", "sm8650", "sm8750"]
WITHOUT_FP16 = ["qcm6490"]
# A node agrees if it is within this many dB, or within one step of its encoding.
NODE_DB = 40
# The emulator may lose this much more than native against the source, below ENOUGH_DB.
WHOLE_LOSS_DB = 6
ENOUGH_DB = 40


def nodes(artifact: Path, samples: Path, repeats: int) -> list[Any]:
    """The compared nodes, the worst first."""
    usage = execute(go_binary("layers"), f"-repeats={repeats}", artifact, samples)
    found = json.loads(usage.output) or []
    return sorted(found, key=lambda node: (0 < node["steps"] <= 1, node["db"]))


def judge(board: Scoreboard, name: str, soc: str, precision: str, args: Any) -> None:
    home, artifact = folder(name), Path(scratch().name) / "model.seam"
    flags: list[str | Path] = ["--target", soc, "--placement", "max"]
    if precision != "fp16":
        flags += ["--precision", precision, "--calibration", home / "calibration"]
    seam("compile", home / "model.onnx", *flags, "-o", artifact)
    what, found = f"{name} {precision} {soc}", nodes(artifact, home / "test", args.repeats)
    for node in found[: args.worst]:
        detail = node["error"] or f"{node['db']:.1f} dB, {node['steps']:.1f} steps"
        print(f"     {node['op']} {node['name']} {' '.join(node['types'])}: {detail}")
    agrees = bool(found) and (found[0]["db"] >= NODE_DB or 0 < found[0]["steps"] <= 1)
    board.holds(f"{what}: the worst of {len(found)} nodes", agrees, f"{found[0]['db']:.1f} dB")
    inputs = dict(np.load(min((home / "test").iterdir())))
    want = run_on_cpu(home / "model.onnx", inputs)[-1]
    native, emulated = (
        sqnr_db(want, run_on_seam(artifact, inputs, "--engine", engine, "--no-recompute")[-1])
        for engine in ("native", "qnn")
    )
    close = emulated >= min(native - WHOLE_LOSS_DB, ENOUGH_DB)
    board.holds(f"{what}: the whole", close, f"native {native:.1f} dB, emulator {emulated:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(MAKERS), metavar="MODEL")
    parser.add_argument("--socs", nargs="+", default=SOCS)
    parser.add_argument("--precisions", nargs="+", default=["fp16", "w8a16"])
    parser.add_argument("--repeats", type=int, default=2, help="nodes of one op and shape")
    parser.add_argument("--worst", type=int, default=1, help="nodes to list")
    args = parser.parse_args()
    board = Scoreboard()
    for name in args.names:
        for precision in args.precisions:
            for soc in args.socs:
                if precision != "fp16" or soc not in WITHOUT_FP16:
                    judge(board, name, soc, precision, args)
    board.finish()


if __name__ == "__main__":
    main()

"""Runs models that fp16 or 32-bit integers get wrong, on the native engine and on the emulator.

    numerics.py [WORD ...]

Each must give ONNX Runtime's result, with default flags and with `--placement max`. Those that
need no help from the envelope must not be recomputed, and must keep their layers on the HTP.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from common import Scoreboard, scratch, seam, seam_json, sqnr_db
from numerics_cases import Case, cases

LEAST_DB = 35


def expected(path: Path, case: Case) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return [
        np.asarray(t) for t in onnxruntime.InferenceSession(path, options).run(None, case.inputs)
    ]


def agreement(want: np.ndarray, got: np.ndarray, exact: bool) -> float:
    """The SQNR in dB. Where exactness is asked for, it is all or nothing."""
    if exact or want.dtype.kind != "f":
        return np.inf if np.array_equal(want, got) else -np.inf
    finite = np.isfinite(want)
    if not np.array_equal(want[~finite], got[~finite]) or not np.isfinite(got[finite]).all():
        return -np.inf
    return np.inf if np.array_equal(want, got) else sqnr_db(want[finite], got[finite])


def judge(board: Scoreboard, case: Case) -> None:
    folder = Path(scratch().name)
    source, artifact, inputs = folder / "model.onnx", folder / "model.seam", folder / "inputs.npz"
    onnx.save(case.model, source)
    np.savez(inputs, allow_pickle=False, **case.inputs)
    wanted = expected(source, case)
    for flags in ([], ["--placement", "max"]):
        seam("compile", source, "--target", "sm8650", "-o", artifact, *flags)
        regions = "+".join(
            r["device"] for r in seam_json("inspect", artifact)["entries"][0]["regions"]
        )
        for engine in ("native", "qnn") if "htp" in regions else ("native",):
            result = seam_json(
                "run",
                artifact,
                "--engine",
                engine,
                "--input",
                inputs,
                "--output-dir",
                folder / "out",
            )
            db = min(
                agreement(want, np.load(o["file"]), case.exact)
                for want, o in zip(wanted, result["outputs"], strict=True)
            )
            recomputed = "outside_envelope" in result
            offloaded = not flags or "htp" in regions or not case.offloads
            board.holds(
                f"{case.name}, {engine}{', max' if flags else ''}",
                db >= LEAST_DB and offloaded and (case.may_recompute or not recomputed),
                f"{db:.0f} dB, {regions}{', recomputed' if recomputed else ''}",
            )


def main() -> None:
    board = Scoreboard()
    for case in cases():
        if all(word in case.name for word in sys.argv[1:]):
            judge(board, case)
    board.finish()


if __name__ == "__main__":
    main()

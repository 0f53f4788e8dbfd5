"""Compiles two published models, and compares what their artifacts compute with ONNX Runtime."""

from pathlib import Path

import numpy as np
from common import Scoreboard, cosine, relative_error, scratch, seam, seam_json
from models import model, sample
from onnx_peer import run_on_peer, run_on_seam

MINILM = "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
DIMS = ["--dim", "batch_size=1", "--dim", "sequence_length=128"]

if __name__ == "__main__":
    board = Scoreboard()
    artifact = Path(scratch().name) / "m.seam"
    for name, source, flags in [("minilm", MINILM, DIMS), ("resnet18", str(model("resnet18")), [])]:
        inputs = dict(np.load(sample(name)))
        want = run_on_peer(model(name), inputs)[0]
        seam("compile", source, "--target", "cpu", *flags, "-o", artifact)
        got = run_on_seam(artifact, inputs)[0]
        board.at_most(f"{name}, cpu: error over the largest value", relative_error(want, got), 1e-4)
        seam("compile", source, "--target", "sm8650", *flags, "-o", artifact)
        regions = seam_json("inspect", artifact)["regions"]
        board.holds(f"{name}, sm8650: offloaded", any(r["device"] == "htp" for r in regions))
        board.at_least(
            f"{name}, sm8650: cosine", cosine(want, run_on_seam(artifact, inputs)[0]), 0.999
        )
    board.finish()

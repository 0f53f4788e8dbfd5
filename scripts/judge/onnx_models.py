"""Real ONNX models through `seam run`, against ONNX Runtime.

Arguments name the models (see models.py); the default is all of them. With named dimensions, a
model also runs from an artifact that leaves them open.
"""

import sys
import tempfile
from pathlib import Path

import models
import numpy as np
from common import Scoreboard, cosine, relative_error, seam
from onnx_peer import run_on_peer, run_on_seam

TOLERANCE = 1e-3
TIGHTER = {"minilm": 1e-4, "resnet18": 1e-4, "resnet18-dynamo": 1e-4}
LEAST_COSINE = {"minilm-quantized": 0.99}


def compare(
    board: Scoreboard, name: str, what: str, want: list[np.ndarray], got: list[np.ndarray]
) -> None:
    if [(t.dtype, t.shape) for t in want] != [(t.dtype, t.shape) for t in got]:
        board.holds(what, False, f"shapes {[t.shape for t in got]}, want {[t.shape for t in want]}")
    elif name in LEAST_COSINE:
        board.at_least(f"{what}: cosine", min(map(cosine, want, got)), LEAST_COSINE[name])
    else:
        error = np.max(list(map(relative_error, want, got)))
        board.at_most(f"{what}: error", error, TIGHTER.get(name, TOLERANCE))


def check(board: Scoreboard, name: str) -> None:
    model, inputs = models.model(name), dict(np.load(models.sample(name)))
    want = run_on_peer(model, inputs)
    compare(board, name, name, want, run_on_seam(model, inputs))
    if name in models.PUBLISHED:
        with tempfile.TemporaryDirectory() as folder:
            artifact = Path(folder) / "open.seam"
            seam("compile", model, "--target", "cpu", "-o", artifact)
            compare(board, name, f"{name}, open dimensions", want, run_on_seam(artifact, inputs))


def main(names: list[str]) -> None:
    board = Scoreboard()
    for name in names:
        try:
            check(board, name)
        except RuntimeError as error:
            board.holds(name, False, str(error))
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:] or models.NAMES)

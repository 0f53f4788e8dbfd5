"""Records what the frozen artifacts must compute: ONNX Runtime's outputs for the demo's network.

It also writes the calibration pictures of quantized.seam into the folder that it is given.
"""

import os
import sys
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime  # noqa: E402

HERE = Path(__file__).parent


def picture(discs: list[tuple[int, int]], square: tuple[int, int]) -> np.ndarray:
    rows, columns = np.mgrid[:128, :128]
    drawn = np.maximum(abs(rows - square[0]), abs(columns - square[1])) <= 6
    for row, column in discs:
        drawn |= np.hypot(rows - row, columns - column) <= 6
    return drawn.astype(np.float32)[None, None]


if __name__ == "__main__":
    for i in range(8):
        sample = picture([(20 + i, 30), (90, 70 + 3 * i)], (50, 100 - i))
        np.savez(Path(sys.argv[1]) / f"{i}.npz", picture=sample)
    session = onnxruntime.InferenceSession(HERE / "../../internal/demo/tinynet/tiny.onnx")
    shown = picture([(30, 100), (80, 40)], (104, 96))
    heat, centres = session.run(None, {"picture": shown})
    np.savez_compressed(HERE / "finder.npz", picture=shown, heat=heat, centres=centres)

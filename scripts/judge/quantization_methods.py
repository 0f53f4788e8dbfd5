"""Turns each accuracy method off in turn, on a model where it must make the result better.

Equalization leaves these networks alone, so a Go test tries it on one with uneven channels.
Name methods on the command line to judge only those.
"""

import functools
import sys
from pathlib import Path

from common import Scoreboard, scratch, seam, seam_json
from llamacpp import smollm2
from models import model
from quantization import flags
from quantization_data import folder, prose

# Each method's model, its precision, and the methods that are off on both sides.
TRIALS = {
    "mse": ("resnet18", "w8a8", ()),
    "bias": ("resnet18", "w8a8", ()),
    "gptq": ("resnet18", "w8a8", ()),
    "smooth": ("minilm", "w8a8", ()),
    "awq": ("smollm2", "w4", ("gptq",)),
    "rotate": ("smollm2", "w8a8", ("gptq",)),
    "first-token": ("smollm2", "w8a8", ("gptq",)),
}
WINDOWS = "--samples=4"


@functools.cache
def figure(name: str, precision: str, without: tuple[str, ...]) -> float:
    """A language model's KL, or another's SQNR in dB, on the test data."""
    artifact = Path(scratch().name) / "trial.seam"
    if name == "smollm2":
        source, calibration, test = smollm2(), prose("calibration"), prose("test")
        options, samples = [f"--precision={precision}", "--target=cpu"], [WINDOWS]
    else:
        source, calibration, test = model(name), folder(name, "calibration"), folder(name, "test")
        options, samples = flags(name, precision, "sm8650"), []
    options += [f"--without={method}" for method in without]
    seam("compile", source, *options, *samples, "--calibration", calibration, "-o", artifact)
    result = seam_json("verify", artifact, "--against", source, "--data", test, *samples)
    return float(result["kl"] if name == "smollm2" else result["outputs"][0]["sqnr_db"])


def main(methods: list[str]) -> None:
    board = Scoreboard()
    for method in methods:
        name, precision, off = TRIALS[method]
        used, unused = figure(name, precision, off), figure(name, precision, (*off, method))
        wins = used < unused if name == "smollm2" else used > unused
        detail = f"{used:.4g} with it, {unused:.4g} without"
        board.holds(f"{method} helps {name} at {precision}", wins, detail)
    board.finish()


if __name__ == "__main__":
    main(sys.argv[1:] or list(TRIALS))

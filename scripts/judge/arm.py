"""Runs the arm64 kernels under qemu-aarch64 on three CPUs: their tests, and an artifact from here.

python scripts/judge/arm.py [kernels] [artifact]
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import ROOT, Scoreboard, cosine, scratch, seam

# The highest level that each emulated CPU has.
CPUS = {"cortex-a53": "neon", "cortex-a76": "dotprod", "max": "i8mm"}
ARM = os.environ | {"GOOS": "linux", "GOARCH": "arm64"}


def check_kernels(board: Scoreboard) -> None:
    """The tests run every level that a CPU has. The lesser CPUs show that a level needs no more."""
    for cpu in CPUS:
        packages = ["..."] if cpu == "max" else ["internal/qgemm", "internal/gemm"]
        command = ["go", "test", "-exec", f"qemu-aarch64 -cpu {cpu}"]
        command += [f"./backends/cpu/{package}" for package in packages]
        board.holds(f"kernel tests on {cpu}", subprocess.call(command, cwd=ROOT, env=ARM) == 0)


def check_artifact(board: Scoreboard) -> None:
    folder = Path(scratch().name)
    artifact, binary, logits = folder / "tiny.seam", folder / "seam-arm64", folder / "logits.npy"
    # Without the loader of Qualcomm's runtime the binary is static, and needs no arm64 C library.
    build = ["go", "build", "-tags", "noqnn", "-o", str(binary), "./cmd/seam"]
    subprocess.run(build, cwd=ROOT, env=ARM, check=True)
    seam("compile", ROOT / "internal/demo/tinyllm/tiny.gguf", "--target", "cpu", "-o", artifact)
    run = ["run", str(artifact), "--prompt", "What is a seam?", "--logits", str(logits)]
    text = seam(*run)
    here = np.load(logits)
    for cpu, level in CPUS.items():
        command = ["qemu-aarch64", "-cpu", cpu, str(binary), *run]
        env = os.environ | {"SEAM_ISA": level}
        answer = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
        board.holds(f"the same answer on {cpu}", answer == text)
        if answer == text:
            board.at_least(f"cosine of the logits on {cpu}", cosine(here, np.load(logits)), 0.9999)


if __name__ == "__main__":
    checks, scores = {"kernels": check_kernels, "artifact": check_artifact}, Scoreboard()
    for name in sys.argv[1:] or checks:
        checks[name](scores)
    scores.finish()

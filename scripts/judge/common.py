"""What every check against an outside judge needs: the cache, the binary, the scores."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Must be set before ONNX Runtime is imported, here or in a child process.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("SEAM_CACHE", Path.home() / ".cache" / "seam"))
MODELS = CACHE / "models"


@functools.cache
def scratch() -> "tempfile.TemporaryDirectory[str]":
    """A folder that is removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="seam-judge-")


@functools.cache
def seam_binary() -> Path:
    """The binary named by SEAM_BINARY, or else a fresh build of this checkout."""
    if named := os.environ.get("SEAM_BINARY"):
        return Path(named)
    binary = Path(scratch().name) / "seam"
    subprocess.run(["go", "build", "-o", binary, "./cmd/seam"], cwd=ROOT, check=True)
    return binary


@functools.cache
def go_binary(name: str) -> Path:
    """The program in scripts/judge/NAME: the one named by SEAM_NAME, or else a fresh build."""
    if named := os.environ.get(f"SEAM_{name.upper()}"):
        return Path(named)
    binary = Path(scratch().name) / name
    subprocess.run(["go", "build", "-o", binary, f"./scripts/judge/{name}"], cwd=ROOT, check=True)
    return binary


@dataclass
class Usage:
    output: str
    errors: str
    seconds: float
    cpu_seconds: float
    peak_mib: float


def execute(*args: str | Path | int, env: dict[str, str] | None = None) -> Usage:
    """Runs a program; any failure raises. Its peak memory starts at this process's (Linux)."""
    with (
        tempfile.TemporaryFile("w+", errors="replace") as out,
        tempfile.TemporaryFile("w+", errors="replace") as err,
    ):
        start = time.perf_counter()
        words = [str(a) for a in args]
        child = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=os.environ | (env or {})
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if child.returncode != 0:
            raise RuntimeError(f"{' '.join(words)}: exit {child.returncode}\n{err.read()[-2000:]}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Usage(out.read(), err.read(), seconds, cpu_seconds, usage.ru_maxrss / 1024)


def seam(*args: str | Path | int) -> str:
    """Runs a seam command and returns its standard output; any failure raises."""
    words = [str(a) for a in args]
    done = subprocess.run([seam_binary(), *words], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"seam {' '.join(words)}: exit {done.returncode}\n{done.stderr}")
    return done.stdout


def seam_json(*args: str | Path | int) -> Any:
    return json.loads(seam(*args, "--json"))


def flat(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, dtype=np.float64).ravel()


def cosine(want: ArrayLike, got: ArrayLike) -> float:
    a, b = flat(want), flat(got)
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b)))


def sqnr_db(want: ArrayLike, got: ArrayLike) -> float:
    a, b = flat(want), flat(got)
    return float(10 * np.log10((a @ a) / max(float(np.sum((a - b) ** 2)), 1e-300)))


def relative_error(want: ArrayLike, got: ArrayLike) -> float:
    """The largest difference, as a fraction of the largest expected value."""
    a, b = flat(want), flat(got)
    return float(np.max(np.abs(a - b)) / max(float(np.max(np.abs(a))), 1e-300))


class Scoreboard:
    """Prints each figure beside its limit, and exits 1 at the end if one was missed."""

    def __init__(self) -> None:
        self.passed = 0
        self.failed = 0

    def holds(self, what: str, ok: bool, detail: str = "") -> None:
        print(f"{'ok  ' if ok else 'FAIL'} {what}{': ' + detail if detail else ''}", flush=True)
        self.passed += int(ok)
        self.failed += int(not ok)

    def at_least(self, what: str, figure: float, limit: float) -> None:
        self.holds(what, bool(figure >= limit), f"{figure:.7g} (at least {limit:g})")

    def at_most(self, what: str, figure: float, limit: float) -> None:
        self.holds(what, bool(figure <= limit), f"{figure:.7g} (at most {limit:g})")

    def finish(self) -> None:
        print(f"{self.passed} passed, {self.failed} failed")
        sys.exit(1 if self.failed or not self.passed else 0)

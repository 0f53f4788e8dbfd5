"""Repeats a measurement that other processes disturbed.

Spinning workers lose far more than the time that is taken from them, and each program by another
factor, so a disturbed ratio says nothing.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
PATIENCE = 600  # seconds


def foreign_seconds() -> float:
    """The CPU time of all but this process and its finished children, from an arbitrary start."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


@dataclass
class Guard:
    share: float  # of one CPU, that others may use

    @staticmethod
    def add_option(parser: argparse.ArgumentParser) -> None:
        text = "repeat a measurement during which others used more than this share of a CPU"
        parser.add_argument("--tolerate", type=float, default=0.05, help=text)

    def attempt(self, measure: Callable[[], T]) -> tuple[T, bool]:
        rounding = 3 / os.sysconf("SC_CLK_TCK")
        start, foreign = time.monotonic(), foreign_seconds()
        result = measure()
        allowed = self.share * (time.monotonic() - start) + rounding
        return result, foreign_seconds() - foreign <= allowed

    def undisturbed(self, measure: Callable[[], T]) -> T:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if self.attempt(lambda: time.sleep(0.2))[1]:
                result, quiet = self.attempt(measure)
                if quiet:
                    return result
        sys.exit("other processes keep the machine busy: stop them, or raise --tolerate")

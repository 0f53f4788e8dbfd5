"""Draws seeded probes, and sorts the validator's answer to each into one of five outcomes."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import probe_chains  # noqa: F401 - registers its families
import probe_layers  # noqa: F401
import probe_movement  # noqa: F401
import probe_quantized  # noqa: F401
from probe_families import FAMILIES
from probe_graph import Graph, Probe
from validator import Answer

HAZARDS = ("fails", "crash", "wrong")


def draw(op: str, label: str, kinds: dict[str, int], rank: int | None = None) -> Iterator[Probe]:
    """One probe, or none if no valid one turns up. Only the arguments and the family decide it."""
    rng = random.Random(label.replace(".", f" {op} "))
    for _ in range(12 if rank else 200):
        graph = Graph(rng, rng.choices(list(kinds), list(kinds.values()))[0], rank)
        with contextlib.suppress(Exception):  # an invalid graph, or one without a CPU kernel
            results = FAMILIES[op][0](graph, op)
            probe = graph.finish(
                f"{op}/{label}", [results] if isinstance(results, str) else results
            )
            break
    else:
        return
    yield probe


def grid(only: list[str] | None = None) -> Iterator[Probe]:
    """Every op in each of its kinds, at ranks 4 and 5: what the table's types and ranks rest on."""
    for op in only or [op for op in sorted(FAMILIES) if FAMILIES[op][2]]:
        for kind in sorted(FAMILIES[op][1].keys() - {"f16", "f64", "i16"}):
            for rank in (4, 5):
                yield from draw(op, f"{kind}.{rank}", {kind: 1}, rank)


def probes(seed: int, count: int, only: list[str] | None = None) -> Iterator[Probe]:
    """Goes round the families, each by its share, until count probes are drawn."""
    # A family without a share is drawn only if it is named.
    shares = {op: max(FAMILIES[op][2], int(bool(only))) for op in only or sorted(FAMILIES)}
    turn = [(op, i) for op, share in shares.items() for i in range(share)]
    random.Random(0).shuffle(turn)
    for n in range(count):
        op, i = turn[n % len(turn)]
        yield from draw(op, f"{seed}.{n // len(turn) * shares[op] + i}", FAMILIES[op][1])


def error(probe: Probe, got: list[np.ndarray]) -> float:
    """The largest difference over all outputs, as a fraction of the largest expected value."""
    worst = 0.0
    for want, have in zip(probe.want, got, strict=True):
        if want.shape != have.shape or want.dtype != have.dtype or not np.isfinite(have).all():
            return np.inf
        if want.size:
            a, b = want.astype(float), have.astype(float)
            largest = (
                np.iinfo(want.dtype).max
                if probe.kind[0] == "q" and want.dtype.kind in "iu" and want.itemsize < 4
                else np.abs(a).max()
            )
            worst = max(worst, float(np.abs(a - b).max() / max(largest, 0.05)))
    return worst


def outcome(probe: Probe, answer: Answer) -> str:
    """One of refused, fails (to compile), crash, wrong and right."""
    if answer.outcome != "ran":
        return answer.outcome
    return "right" if error(probe, answer.outputs[0]) <= 0.02 else "wrong"

"""Draws seeded probes, and sorts the validator's answer to each into one of five outcomes."""

import random
from collections.abc import Iterator

import numpy as np
import probe_layers  # noqa: F401 - registers its families
import probe_movement  # noqa: F401
from probe_families import FAMILIES
from probe_graph import Graph, Probe
from validator import Answer

HAZARDS = ("fails", "crash", "wrong")


def draw(seed: int, op: str, index: int) -> Probe:
    """One probe. It depends on nothing but these arguments and its family's function."""
    build, kinds, _ = FAMILIES[op]
    rng = random.Random(f"{seed} {op} {index}")
    for _ in range(200):
        graph = Graph(rng, rng.choices(list(kinds), list(kinds.values()))[0])
        try:
            results = build(graph, op)
            return graph.finish(f"{op}/{seed}.{index}", [results] if isinstance(results, str) else results)
        except Exception as error:  # noqa: BLE001 - an invalid graph, or one without a CPU kernel
            last = error
    raise RuntimeError(f"no valid probe for {op}") from last


def probes(seed: int, count: int, only: list[str] | None = None) -> Iterator[Probe]:
    """Goes round the families, each by its share, until count probes are drawn."""
    turn = [(op, i) for op in only or sorted(FAMILIES) for i in range(FAMILIES[op][2])]
    random.Random(0).shuffle(turn)
    for n in range(count):
        op, i = turn[n % len(turn)]
        yield draw(seed, op, n // len(turn) * FAMILIES[op][2] + i)


def error(probe: Probe, got: list[np.ndarray]) -> float:
    """The largest difference over all outputs, as a fraction of the largest expected value."""
    worst = 0.0
    for want, have in zip(probe.want, got, strict=True):
        if want.shape != have.shape or want.dtype != have.dtype or not np.isfinite(have).all():
            return np.inf
        if want.size:
            a, b = want.astype(float), have.astype(float)
            largest = np.iinfo(want.dtype).max if probe.kind[0] == "q" and want.dtype.kind in "iu" and want.itemsize < 4 else np.abs(a).max()
            worst = max(worst, float(np.abs(a - b).max() / max(largest, 0.05)))
    return worst


def outcome(probe: Probe, answer: Answer) -> str:
    """One of refused, fails (to compile), crash, wrong and right."""
    if answer.outcome != "ran":
        return answer.outcome
    return "right" if error(probe, answer.outputs[0]) <= 0.02 else "wrong"

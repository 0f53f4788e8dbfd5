"""Fits each SoC's scale to published figures.

A term's cost is a constant that all devices share, times one of an SoC's few factors. The HTP's
constants are held near those of the simulated SoC, and no weight within a term is changed. Nothing
is fitted per model. A time is convex in the costs, so a row is predicted by the longest of the
divisions that `seam estimate` has shown for it.
"""

import json

import numpy as np
from common import ROOT
from published import FIXED, Costs, Row, Work
from scipy.optimize import least_squares

RATES = ROOT / "partition/soc/data/rates.json"
# The weights are fitted at this SoC's rates. It is a v73 like the other, whose host it borrows.
SIMULATED, ALIKE = "sa8255", "sm8550"

# Priors are (value, spread of its logarithm). Speeds are per nanosecond on a Snapdragon 8 Elite.
Prior = tuple[float, float]

HOST_SPEEDS: dict[str, Prior] = {
    "hand_off": (8, 0.5),
    "cpu_dram": (45, 0.3),
    "cpu_elements": (4, 0.2),
    "cpu_float": (100, 0.5),
    "cpu_integer": (400, 0.3),
}
# Time beside a Snapdragon 8 Elite's.
SLOWNESS = {
    "sm8850": 0.8,
    "sc8480xp": 0.9,
    "sm8750": 1.0,
    "sm8650": 1.4,
    "sm8550": 1.9,
    "sc8380xp": 2.0,
    "sm8450": 3.0,
    "qcm6490": 6.0,
}
# Each factor's prior is this power of the SoC's slowness.
FACTORS = {"speed": 1.0, "memory": 0.5, "call": 0.7, "cpu_speed": 0.6, "cpu_memory": 0.4}
# How far a term's cost on all devices may be from its simulated cost, beyond those factors. Each
# SoC has its own memory. The published graphs are not Seam's, and differ most in long attention.
# Only Seam's DenseNet has depthwise layers, so its rows must not move that term.
DRIFT = 0.3
DRIFTS = {"dram": 1e-3, "depthwise": 0.05, "long_softmax": 1.0, "step": 0.7, "move": 0.7}
# The spread of a row's relative error, by metric; larger errors count less. A network's rows on
# several SoCs share most of their error, so each says little.
NOISE = {"latency_ms": 0.4, "ttft_ms": 0.3, "prefill_tok_s": 0.2, "decode_tok_s": 0.1}


def simulated() -> Costs:
    """What the HTP's terms cost on the simulated SoC."""
    rates = json.loads(RATES.read_text())[SIMULATED]
    speeds = {term: speed for term, speed in rates["per_ns"].items() if term not in HOST_SPEEDS}
    return {term: 1e-3 / speed for term, speed in speeds.items()} | {"step": rates["step_us"]}


def priors() -> dict[str, Prior]:
    """The parameters, each a time or a factor of one."""
    found = {term: (1e-3 / speed, spread) for term, (speed, spread) in HOST_SPEEDS.items()}
    found["call"] = (100, 0.3)
    for term, cost in simulated().items():
        found[term] = (cost / SLOWNESS[ALIKE] ** FACTORS[factor_of(term)], DRIFTS.get(term, DRIFT))
    for soc, slowness in SLOWNESS.items():
        for factor, power in FACTORS.items():
            anchor = soc == "sm8750" and factor.startswith(("call", "cpu"))
            found[f"{soc} {factor}"] = (slowness**power, 0.01 if anchor else 0.4)
    return found


def factor_of(term: str) -> str:
    usual = "cpu_speed" if term.startswith("cpu_") else "speed"
    return {"dram": "memory", "call": "call", "cpu_dram": "cpu_memory"}.get(term, usual)


def recipes(soc: str) -> dict[str, list[str]]:
    """For each term, the parameters whose product is its cost on the SoC."""
    found: dict[str, list[str]] = {term: [] for term in FIXED}
    for term in [*simulated(), *HOST_SPEEDS, "call"]:
        found[term] = [term, f"{soc} {factor_of(term)}"]
    return found


class Model:
    """The parameters as a vector of logarithms."""

    def __init__(self) -> None:
        prior = priors()
        self.mean = np.log([value for value, _ in prior.values()])
        self.spread = np.array([spread for _, spread in prior.values()])
        self.terms = list(recipes("sm8750"))
        self.uses = {
            soc: np.array([[name in recipe for name in prior] for recipe in recipes(soc).values()])
            for soc in SLOWNESS
        }

    def costs(self, x: np.ndarray, soc: str) -> Costs:
        return dict(zip(self.terms, np.exp(self.uses[soc] @ x).tolist(), strict=True))

    def fit(self, paths: dict[Row, list[Work]]) -> np.ndarray:
        """The most probable parameters, given rows and their critical paths."""
        most = max(len(found) for found in paths.values())
        work = np.zeros((len(paths), most, len(self.terms)))
        for i, found in enumerate(paths.values()):
            work[i, : len(found)] = [[path.get(t, 0) for t in self.terms] for path in found]
        uses = np.array([self.uses[row.soc] for row in paths], dtype=float)
        noise = np.array([NOISE[row.metric] for row in paths])
        published = np.array([row.micros for row in paths])

        def parts(x: np.ndarray) -> np.ndarray:
            times = work * np.exp(uses @ x)[:, None, :]
            return times[np.arange(len(paths)), times.sum(axis=2).argmax(axis=1)]

        def residuals(x: np.ndarray) -> np.ndarray:
            errors = parts(x).sum(axis=1) / published - 1
            return np.concatenate([errors / noise, (x - self.mean) / self.spread])

        def jacobian(x: np.ndarray) -> np.ndarray:
            errors = np.einsum("rt,rtp->rp", parts(x) / published[:, None], uses)
            return np.concatenate([errors / noise[:, None], np.diag(1 / self.spread)])

        return least_squares(residuals, self.mean, jacobian, loss="soft_l1", ftol=1e-5).x

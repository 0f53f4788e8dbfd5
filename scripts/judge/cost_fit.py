"""Fits the cost model's constants to published figures.

The cost of a term on an SoC is a constant that all SoCs share, times one of that SoC's few
factors. Nothing is fitted per model. A schedule lasts as long as its longest path, so a row is
predicted by the longest of the critical paths that `seam estimate` has shown for it.
"""

import numpy as np
from published import FIXED, Costs, Row, Work
from scipy.optimize import least_squares

# Priors are (value, spread of its logarithm). Speeds are per nanosecond on a Snapdragon 8 Elite.
Prior = tuple[float, float]

SPEEDS: dict[str, Prior] = {
    "dram": (62, 0.1),
    "hand_off": (8, 0.5),
    "matrix_fp16": (9700, 0.2),
    "matrix_int16": (16000, 0.3),
    "matrix_int8": (32000, 0.3),
    "matrix_int4": (24000, 0.3),
    "depthwise": (300, 0.3),
    "elementwise": (100, 0.3),
    "function": (30, 0.3),
    "long_softmax": (7, 0.3),
    "move": (50, 0.3),
    "norm": (20, 0.3),
    "pool": (100, 0.3),
    "rescale": (50, 0.3),
    "softmax": (20, 0.3),
    "transpose": (50, 0.3),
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
# The spread of a row's relative error, by metric; larger errors count less. A network's rows on
# several SoCs share most of their error, so each says little.
NOISE = {"latency_ms": 0.4, "ttft_ms": 0.3, "prefill_tok_s": 0.2, "decode_tok_s": 0.1}


def priors() -> dict[str, Prior]:
    """The parameters, each a time or a factor of one."""
    found = {term: (1e-3 / speed, spread) for term, (speed, spread) in SPEEDS.items()}
    found |= {"call": (100, 0.1), "step": (0.5, 0.3)}
    for soc, slowness in SLOWNESS.items():
        for factor, power in FACTORS.items():
            found[f"{soc} {factor}"] = (slowness**power, 0.01 if soc == "sm8750" else 0.4)
    return found


def recipes(soc: str) -> dict[str, list[str]]:
    """For each term, the parameters whose product is its cost on the SoC."""
    factor = {"dram": "memory", "call": "call", "cpu_dram": "cpu_memory"}
    found: dict[str, list[str]] = {term: [] for term in FIXED}
    for term in [*SPEEDS, "call", "step"]:
        usual = "cpu_speed" if term.startswith("cpu_") else "speed"
        found[term] = [term, f"{soc} {factor.get(term, usual)}"]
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

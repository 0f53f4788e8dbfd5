"""Fits each SoC's rates to published device measurements, and scores it with each model left out.

Every scored figure is what `seam estimate` prints for a target file that holds the rates fitted
without that model. With --write, this also rewrites the built-in rates, the errors that
`seam estimate` quotes, and the plot in the manual.
"""

import argparse
import json
from collections import defaultdict

import numpy as np
from common import ROOT, Scoreboard
from cost_fit import ALIKE, RATES, SIMULATED, SLOWNESS, Model, simulated
from published import Estimator, Row, Work, rates_of, rows

ERRORS = ROOT / "internal/tools/estimate/errors.json"
PLOT = ROOT / "docs/estimates.png"

# Critical paths move as the rates do, so they are gathered again after each fit.
ROUNDS = 2


def gather_paths(model: Model, estimate: Estimator, published: list[Row]) -> dict[Row, list[Work]]:
    """Rows share their paths if they share their spills: only QCM6490 has another VTCM."""
    alike = defaultdict(list)
    for row in published:
        alike[row.model, row.metric, row.soc == "qcm6490", row.flags()].append(row)
    paths: dict[Row, list[Work]] = {row: [] for row in published}
    x = model.mean
    for turn in range(ROUNDS):
        for group in alike.values():
            sample = sorted(group, key=lambda row: SLOWNESS[row.soc])[-turn % len(group)]
            _, work = estimate(sample, model.costs(x, sample.soc))
            for row in group:
                paths[row].append(work)
        x = model.fit(paths)
    return paths


def left_out(model: Model, estimate: Estimator, paths: dict[Row, list[Work]]) -> dict[Row, float]:
    figures = {}
    for name in sorted({row.model for row in paths}):
        x = model.fit({row: found for row, found in paths.items() if row.model != name})
        for row in paths:
            if row.model == name:
                figures[row], _ = estimate(row, model.costs(x, row.soc))
    return figures


def spread(figures: dict[Row, float]) -> tuple[float, float]:
    """The median and the 90th percentile of the relative error."""
    errors = [abs(figure / float(row.value) - 1) for row, figure in figures.items()]
    return float(np.median(errors)), float(np.percentile(errors, 90))


def by_kind(figures: dict[Row, float]) -> dict[str, dict[Row, float]]:
    kinds = sorted({row.kind for row in figures})
    return {kind: {r: f for r, f in figures.items() if r.kind == kind} for kind in kinds}


def summary(figures: dict[Row, float]) -> dict[str, object]:
    median, p90 = spread(figures)
    return {
        "median": round(median, 3),
        "p90": round(p90, 3),
        "rows": len(figures),
        "models": len({row.model for row in figures}),
        "socs": sorted({row.soc for row in figures}),
    }


def plot(kinds: dict[str, dict[Row, float]]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    panels = {
        "Latency (ms)": ["float", "w8a16", "w8a8"],
        "Time to first token (ms)": ["w4a16 first token"],
        "Decode (tokens/s)": ["w4a16 decode", "cpu decode"],
    }
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        values = [float(row.value) for name in names for row in kinds[name]]
        ends = np.array([min(values) / 1.6, max(values) * 1.6])
        axes.fill_between(ends, ends * 0.75, ends * 1.25, color="0.9", label="within 25%")
        for name in names:
            x, y = [float(row.value) for row in kinds[name]], list(kinds[name].values())
            axes.scatter(x, y, s=14, label=f"{name}: median {spread(kinds[name])[0]:.0%}")
        axes.set(title=title, xscale="log", yscale="log", xlim=ends, ylim=ends)
        axes.set(xlabel="published", ylabel="estimated, with the model left out")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(NullFormatter())
        axes.legend(loc="upper left", fontsize=9)
    figure.savefig(PLOT, dpi=90, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    write = parser.parse_args().write

    model, estimate = Model(), Estimator()
    paths = gather_paths(model, estimate, rows())
    figures = left_out(model, estimate, paths)
    kinds = by_kind(figures)
    for kind, found in kinds.items():
        print(kind, summary(found))
    if write:
        x = model.fit(paths)
        rates = {soc: rates_of(model.costs(x, soc)) for soc in sorted(SLOWNESS)}
        rates[SIMULATED] = rates_of(model.costs(x, ALIKE) | simulated())
        RATES.write_text(json.dumps(rates, indent=1, sort_keys=True) + "\n")
        errors = {kind: summary(found) for kind, found in kinds.items()}
        ERRORS.write_text(json.dumps(json.loads(ERRORS.read_text()) | errors, indent=1) + "\n")
        plot(kinds)

    board = Scoreboard()
    latencies = {row: f for row, f in figures.items() if row.metric == "latency_ms"}
    for name, found, limits in [
        ("latency", latencies, (0.22, 0.55)),
        ("float latency", kinds["float"], (0.18, 0.40)),
        ("w4a16 decode", kinds["w4a16 decode"], (0.10,)),
        ("w4a16 first token", kinds["w4a16 first token"], (0.30,)),
    ]:
        for what, error, limit in zip(
            ("median", "90th percentile"), spread(found), limits, strict=False
        ):
            board.at_most(f"{name}, {what} error", error, limit)
    board.finish()


if __name__ == "__main__":
    main()

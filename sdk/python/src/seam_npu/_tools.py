import html
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import _command, _samples
from ._command import Option, Source
from ._samples import Data

Report = dict[str, Any]


def _run(
    command: str, source: Source, options: dict[str, Option], flag: str, data: Data | None
) -> Report:
    """Runs a command that has a flag for samples."""
    with _samples.spooled(data, source, options) as path:
        return _command.run(command, source, options | {flag: path})


def check(
    source: Source,
    *,
    target: Source | Sequence[Source] | None = None,
    calibration: Data | None = None,
    **options: Option,
) -> Report:
    """Says what of a model runs on the NPU, what does not, and why.

    Raises GateError if a gate such as min_coverage is not met.
    """
    return _run("check", source, options | {"target": target}, "calibration", calibration)


def compile(
    source: Source,
    *,
    target: Source,
    output: Source,
    calibration: Data | None = None,
    **options: Option,
) -> Report:
    """Compiles a model into an artifact at output, and describes it.

    calibration is a path, as for the command, or any iterable of samples: each an array, a dict or
    a tuple with one for each input, or a text. Samples go to disk one at a time. At most `samples`
    are used, 512 by default: spread over an iterable that has a length, and else the first.

    Raises GateError if the quality floor cannot be met.
    """
    options |= {"target": target, "output": output}
    return _run("compile", source, options, "calibration", calibration)


def verify(
    artifact: Source, *, against: Source, data: Data | None = None, **options: Option
) -> Report:
    """Measures an artifact against its source on data, which is as compile's calibration.

    Raises GateError if a gate such as min_sqnr is not met.
    """
    return _run("verify", artifact, options | {"against": against}, "data", data)


def estimate(
    source: Source,
    *,
    target: Source | None = None,
    calibration: Data | None = None,
    **options: Option,
) -> Report:
    """Estimates a model's latency, memory and energy on a device."""
    return _run("estimate", source, options | {"target": target}, "calibration", calibration)


def inspect(source: Source, *, calibration: Data | None = None, **options: Option) -> Report:
    """Describes what is in an artifact or a model."""
    return _run("inspect", source, options, "calibration", calibration)


@dataclass(frozen=True)
class Page:
    """The page that draws a placed model. A notebook shows it."""

    html: str = field(repr=False)
    height: int = 600

    def save(self, path: Source) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        # The sandbox keeps the page and the notebook out of each other's scripts and styles.
        return (
            f'<div><iframe sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            f'style="width: 100%; height: {self.height:d}px; border: 0"></iframe></div>'
        )


def graph(
    source: Source,
    *,
    target: Source | None = None,
    calibration: Data | None = None,
    height: int = 600,
    **options: Option,
) -> Page:
    """Draws a placed model, with search, zoom and each node's details."""
    with tempfile.TemporaryDirectory(prefix="seam-") as folder:
        path = Path(folder) / "graph.html"
        _run(
            "graph",
            source,
            options | {"target": target, "output": path},
            "calibration",
            calibration,
        )
        return Page(path.read_text(encoding="utf-8"), height)

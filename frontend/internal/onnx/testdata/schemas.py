"""Writes schemas.txt: the attributes and inputs of every op, at each opset where they change.

A line is `op opset inputs | attributes`. An input ends in ? if it is optional. An attribute is
`name:kind`, with ! if it is required, and with `=default` if it has one. The standard's ops come
from onnx 1.24, and ONNX Runtime's own from onnxruntime 1.32.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx  # noqa: E402
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema  # noqa: E402

HERE = Path(__file__).parent
PAGE = HERE.parents[3] / "docs" / "reference" / "onnx-ops.md"


def supported() -> set[str]:
    """The names on the page, which the Go test holds to the importer's table."""
    sections = re.findall(r"^## (\S+) .*\n\n(.*)\.$", PAGE.read_text(), re.MULTILINE)
    return {qualified(domain, op) for domain, ops in sections for op in ops.split(", ")}


def qualified(domain: str, op: str) -> str:
    return op if domain in ("", "ai.onnx") else f"{domain}.{op}"


def spell_attribute(attribute: Any) -> str:
    default = getattr(attribute, "default_value", None)
    if default is None:
        default = onnx.AttributeProto.FromString(attribute._default_value)
    spelt = f"{attribute.name}:{attribute.type.name.lower()}{'!' * attribute.required}"
    if not default.type:
        return spelt
    value = onnx.helper.get_attribute_value(default)
    items = value if isinstance(value, list) else [value]
    return spelt + "=" + ",".join(v.decode() if isinstance(v, bytes) else f"{v:.9g}" for v in items)


def lines() -> Iterator[str]:
    schemas: dict[tuple[str, int], Any] = {
        (qualified(s.domain, s.name), s.since_version): s
        for s in (*get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history())
    }
    names, previous = supported(), None
    for (name, opset), schema in sorted(schemas.items()):
        inputs = [i.name + "?" * (i.option.name == "Optional") for i in schema.inputs]
        attributes = [spell_attribute(a) for _, a in sorted(schema.attributes.items())]
        if name in names and (name, inputs, attributes) != previous:
            yield " ".join([name, str(opset), *inputs, "|", *attributes]) + "\n"
        previous = (name, inputs, attributes)


(HERE / "schemas.txt").write_text("".join(lines()))

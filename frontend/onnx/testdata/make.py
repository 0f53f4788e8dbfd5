"""Writes cases.zip: small models, their inputs, and what ONNX Runtime computes from them.

Also writes unknown.onnx, whose ops nobody implements. Run with onnx 1.21 and onnxruntime 1.32.
The cases are in the two modules beside this one.
"""

import os
import re
import zipfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import microsoft_cases  # noqa: E402, F401
import numpy as np  # noqa: E402
import onnx  # noqa: E402
import onnxruntime  # noqa: E402
import standard_cases  # noqa: E402, F401
from case import CASES, Case  # noqa: E402
from onnx import helper, numpy_helper  # noqa: E402

DOMAINS = '"com.microsoft": 1, "ai.onnx.ml": 1, "local": 1'


def build(case: Case) -> onnx.ModelProto:
    """Names that start with y are outputs, and arrays with a capital's name are weights."""
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\d*\b", case.body)))
    header = f'<ir_version: 10, opset_import: ["": {case.opset}, {DOMAINS}]>'
    body = case.body.replace("ms.", "com.microsoft.").replace(";", "\n")
    model = onnx.parser.parse_model(f"{header} g () => ({outputs}) {{ {body} }} {case.functions}")
    for name, array in case.arrays.items():
        if name[0].isupper():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, kind, array.shape))
    return model


def files(case: Case) -> dict[str, bytes]:
    model = build(case)
    inputs = {value.name: case.arrays[value.name] for value in model.graph.input}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    helper.set_model_props(model, {"tolerance": str(case.tolerance)})
    found = {"model.onnx": model.SerializeToString()}
    for kind, arrays in (("input", list(inputs.values())), ("output", outputs)):
        for i, array in enumerate(arrays):
            found[f"{kind}_{i}.pb"] = numpy_helper.from_array(np.asarray(array)).SerializeToString()
    return found


with zipfile.ZipFile(Path(__file__).with_name("cases.zip"), "w") as archive:
    for each in CASES:
        for file, data in files(each).items():
            archive.writestr(zipfile.ZipInfo(f"{each.name}/{file}"), data, zipfile.ZIP_DEFLATED)

STEPS = "a = acme.Warp(x); b = Relu(a); c = acme.Warp(b); y = acme.Blend(b, c)"
unknown = build(Case("", STEPS, {"x": np.zeros((1, 4), np.float32)}, 21, 0, ""))
unknown.opset_import.append(helper.make_opsetid("acme", 1))
onnx.save(unknown, Path(__file__).with_name("unknown.onnx"))
